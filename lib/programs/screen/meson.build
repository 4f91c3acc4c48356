program = {
  'uses': ['base', 'ipc'],
  'libraries': [libseccomp, dependency('vterm')],
  'sources': files('drawing.c', 'main.c', 'modes.c'),
  'is_unsanitized': true,
}

layer = {
  'uses': ['base', 'config', 'ipc'],
  'libraries': [libseccomp],
  'sources': files('bwrap.c', 'enter.c', 'seccomp.c', 'view.c'),
}

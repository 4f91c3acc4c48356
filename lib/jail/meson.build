layer = {
  'uses': ['base', 'config', 'ipc', 'policy'],
  'libraries': [libseccomp],
  'sources': files('bwrap.c', 'enter.c', 'seccomp.c', 'view.c'),
}

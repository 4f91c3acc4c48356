layer = {
  'uses': ['base', 'config', 'ipc'],
  'sources': files('archive.c', 'audit.c', 'chain.c', 'read.c'),
}

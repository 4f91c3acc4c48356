program = {
  'uses': ['base', 'ipc', 'jail'],
  'sources': files('main.c', 'mount.c', 'rebuilt.c'),
  'borrows': common['nsenter'],
  'is_static': true,
}

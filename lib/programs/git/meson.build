program = {
  'uses': ['base', 'config', 'ipc', 'jail', 'workspace'],
  'sources': files('main.c'),
}

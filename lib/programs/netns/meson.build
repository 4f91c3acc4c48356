program = {
  'uses': ['base', 'ipc', 'jail'],
  'libraries': [dependency('libnl-route-3.0'), dependency('libnftables')],
  'sources': files('main.c', 'netns.c'),
  'borrows': common['nsenter'],
}

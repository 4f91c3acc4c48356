program = {
  'uses': ['api', 'audit', 'base', 'client', 'config', 'ipc', 'net', 'policy', 'proxy', 'state'],
  'sources': files('endpoint.c', 'gateway.c', 'http.c', 'main.c', 'stdio.c', 'upstream.c'),
}

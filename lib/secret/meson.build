layer = {
  'uses': ['base', 'config', 'ipc', 'plan', 'policy'],
  'sources': files(
    'grants.c', 'helper.c', 'jwt.c', 'secret.c', 'service.c', 'store.c', 'tokens.c', 'variables.c',
    'wipe.c',
  ),
}

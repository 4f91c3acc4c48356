program = {
  'uses': ['base', 'config', 'ipc', 'net', 'oci', 'policy', 'secret'],
  'libraries': [dependency('libsecret-1')],
  'sources': files(
    'keyring.c', 'main.c', 'oauth.c', 'post.c', 'search.c', 'settings.c', 'source.c', 'value.c',
    'vault.c',
  ),
  'borrows': common['wiping-heap'],
}

layer = {
  'uses': ['base', 'config'],
  'libraries': [curl, gnutls],
  'sources': files('authority.c', 'dial.c', 'fetch.c', 'port.c', 'roots.c', 'route.c'),
}

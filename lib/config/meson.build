layer = {
  'uses': ['base'],
  'libraries': [json_glib],
  'sources': files(
    'data.c', 'document-edit.c', 'document.c', 'json-tree.c', 'json.c', 'settings.c',
    'upstream-proxy.c',
  ),
  'generated': resources,
}

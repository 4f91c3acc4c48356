layer = {
  'uses': ['base', 'config', 'history', 'ipc'],
  'sources': files(
    'evidence.c', 'git-config.c', 'listing.c', 'marks.c', 'overlay.c', 'stage.c', 'store.c',
  ),
}

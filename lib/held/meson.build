layer = {
  'uses': ['base', 'config', 'history', 'ipc'],
  'sources': files(
    'evidence.c', 'git-config.c', 'listing.c', 'marks.c', 'overlay.c', 'seen.c', 'stage.c', 'store.c',
  ),
}

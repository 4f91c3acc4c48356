layer = {
  'uses': ['base', 'config', 'ipc', 'jail', 'policy'],
  'sources': files(
    'branch-sync.c', 'folder.c', 'git-hooks.c', 'git-tracked.c', 'git-user.c', 'git.c', 'hidden.c',
    'holds.c', 'matches.c', 'mounts.c', 'places.c', 'rebuild.c', 'repository.c', 'scan.c',
    'status.c', 'update.c', 'walk.c', 'watcher.c', 'worktree.c',
  ),
}

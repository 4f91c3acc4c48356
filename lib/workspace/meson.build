layer = {
  'uses': ['base', 'config', 'ipc', 'jail', 'policy'],
  'sources': files(
    'folder.c', 'git-config.c', 'git-hooks.c', 'git-index.c', 'git-user.c', 'hidden.c', 'matches.c',
    'mounts.c', 'protect.c', 'rebuild.c', 'repository.c', 'scan.c', 'status.c', 'update.c',
    'walk.c', 'watcher.c', 'worktree.c',
  ),
}

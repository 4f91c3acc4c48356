layer = {
  'uses': ['base', 'config', 'ipc', 'jail', 'policy'],
  'sources': files(
    'git-config.c', 'git-hooks.c', 'git-index.c', 'git-user.c', 'hidden.c', 'mounts.c', 'protect.c',
    'rebuild.c', 'repository.c', 'scan.c', 'status.c', 'update.c', 'walk.c', 'watcher.c',
    'worktree.c',
  ),
}

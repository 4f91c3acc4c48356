program = {
  'uses': ['base', 'ipc'],
  'sources': files(
    'actions.c', 'boot.c', 'broker.c', 'commands.c', 'disks.c', 'docker.c',
    'guest-folder-calls.c', 'guest-folders.c', 'identity.c', 'job-control.c', 'main.c', 'memory.c',
    'ports.c', 'probe.c', 'setup.c', 'share-tasks.c', 'share.c', 'spawn.c', 'transfer.c', 'trap.c',
    'user.c',
  ),
  'is_static': true,
}

program = {
  'uses': ['base', 'ipc'],
  'sources': files(
    'actions.c', 'boot.c', 'broker.c', 'commands.c', 'disks.c', 'docker.c', 'identity.c',
    'job-control.c', 'main.c', 'memory.c', 'ports.c', 'probe.c', 'setup.c', 'spawn.c', 'transfer.c',
    'user.c',
  ),
  'is_static': true,
}

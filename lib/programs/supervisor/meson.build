program = {
  'uses': [
    'audit', 'base', 'config', 'held', 'history', 'ipc', 'jail', 'net', 'oci', 'plan', 'policy',
    'proxy', 'secret', 'state', 'vm', 'workspace',
  ],
  'sources': files(
    'audience.c', 'clients.c', 'confine.c', 'disks.c', 'guest.c', 'heartbeat.c', 'helper.c',
    'idle.c', 'jail.c', 'launch-check.c', 'main.c', 'mcp.c', 'network.c', 'ports.c', 'spare.c',
    'ssh-agent.c', 'supervisor.c', 'tracing.c', 'vm.c',
    'commands/commands.c', 'commands/hooks.c', 'commands/jobs.c', 'commands/screen.c',
    'commands/viewers.c',
    'files/branch.c', 'files/files.c', 'files/keeper.c', 'files/masks.c', 'files/mounts.c',
    'files/share.c', 'files/summary.c',
  ),
  'borrows': common['wiping-heap'],
}

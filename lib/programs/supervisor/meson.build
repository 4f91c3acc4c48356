program = {
  'uses': [
    'audit', 'base', 'config', 'held', 'history', 'ipc', 'jail', 'net', 'oci', 'plan', 'policy',
    'proxy', 'secret', 'state', 'vm', 'workspace',
  ],
  'sources': files(
    'audience.c', 'branch.c', 'clients.c', 'commands.c', 'confine.c', 'disks.c', 'files.c',
    'guest.c', 'heartbeat.c', 'helper.c', 'hooks.c', 'idle.c', 'jail.c', 'jobs.c', 'keeper.c',
    'launch-check.c', 'main.c', 'masks.c', 'mcp.c', 'mounts.c', 'network.c', 'ports.c', 'screen.c',
    'share.c', 'spare.c', 'ssh-agent.c', 'summary.c', 'supervisor.c', 'tracing.c', 'viewers.c',
    'vm.c',
  ),
  'borrows': common['wiping-heap'],
}

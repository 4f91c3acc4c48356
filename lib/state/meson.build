layer = {
  'uses': [
    'audit', 'base', 'config', 'ipc', 'jail', 'net', 'oci', 'plan', 'policy', 'secret', 'vm',
    'workspace',
  ],
  'sources': files(
    'agent.c', 'boot-file.c', 'command.c', 'egress.c', 'env-file.c', 'environment.c', 'folder.c',
    'installed.c', 'job-file.c', 'kit-list.c', 'kit-reference.c', 'mcp-registry.c', 'name.c',
    'options-check.c', 'options.c', 'pool-file.c', 'record.c', 'rescued.c', 'restore.c',
    'spec-network.c', 'spec-ssh.c', 'spec.c', 'variables.c', 'volume.c',
  ),
}

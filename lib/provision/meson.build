layer = {
  'uses': [
    'base', 'client', 'config', 'ipc', 'kit', 'net', 'oci', 'plan', 'policy', 'secret', 'state',
    'vm', 'workspace',
  ],
  'sources': files(
    'agent-package.c', 'built-in.c', 'checkout.c', 'compose.c', 'consent.c', 'host-offer.c',
    'loader.c', 'npm.c', 'volumes.c',
  ),
}

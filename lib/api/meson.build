layer = {
  'uses': [
    'audit', 'base', 'client', 'config', 'held', 'history', 'ipc', 'jail', 'kit', 'net', 'oci',
    'plan', 'policy', 'provision', 'secret', 'state', 'vm', 'workspace',
  ],
  'sources': files(
    'diagnose/dependencies.c', 'diagnose/diagnose.c', 'diagnose/home.c', 'diagnose/kernel.c',
    'diagnose/report.c', 'diagnose/trials.c', 'exec/action.c', 'exec/copy.c', 'exec/exec.c',
    'exec/import-config.c', 'exec/jobs.c', 'exec/ssh-setup.c', 'history/changes.c',
    'history/diff.c', 'history/held.c', 'history/runs.c', 'history/selection.c', 'history/undo.c',
    'network/approvals.c', 'network/audit.c', 'network/check.c', 'network/edit.c', 'network/list.c',
    'network/mcp.c', 'network/ports.c', 'network/proxy.c', 'network/secrets.c',
    'network/subscription.c', 'sandbox/create.c', 'sandbox/explain.c', 'sandbox/fork.c',
    'sandbox/lifecycle.c', 'sandbox/listing.c', 'sandbox/measure.c', 'sandbox/mounts.c',
    'sandbox/pool.c', 'sandbox/prune.c', 'sandbox/recompose.c', 'sandbox/remove.c',
    'sandbox/snapshots.c', 'sandbox/start.c', 'sandbox/unsaved.c', 'store/builder.c',
    'store/images.c', 'store/kits.c', 'store/skills.c', 'store/storage.c', 'store/template.c',
    'store/volumes.c', 'verify/check.c', 'verify/files.c', 'verify/network.c', 'verify/verify.c',
  ),
}

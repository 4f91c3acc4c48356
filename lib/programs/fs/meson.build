# The fuzz target links these too.
file_server_sources = files(
  'control.c', 'server.c',
  'cache/barriers.c', 'cache/events.c', 'cache/leases.c', 'cache/revalidation.c', 'cache/tasks.c',
  'cache/watches.c',
  'requests/attributes.c', 'requests/callers.c', 'requests/content.c', 'requests/dispatch.c',
  'requests/keeper.c', 'requests/listing.c', 'requests/locks.c', 'requests/lookup.c',
  'requests/names.c', 'requests/open.c', 'requests/replay.c', 'requests/workers.c',
  'tree/git-index.c', 'tree/guest-folders.c', 'tree/held.c', 'tree/hidden.c', 'tree/host.c',
  'tree/loans.c', 'tree/lost.c', 'tree/nodes.c', 'tree/reach.c', 'tree/shared-files.c',
  'virtio/call.c', 'virtio/memory.c', 'virtio/ring.c', 'virtio/vhost.c',
)
program = {
  'uses': ['base', 'ipc', 'policy'],
  'libraries': [libseccomp, dependency('threads')],
  'sources': file_server_sources + files('confine.c', 'main.c'),
  'is_unsanitized': true,
}

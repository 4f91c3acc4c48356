# The fuzz target links these too.
file_server_sources = files(
  'attributes.c', 'barriers.c', 'call.c', 'content.c', 'control.c', 'dispatch.c', 'events.c',
  'git-index.c', 'guest-folders.c', 'host.c', 'leases.c', 'listing.c', 'loans.c', 'locks.c',
  'lookup.c', 'lost.c', 'marks.c', 'memory.c', 'names.c', 'nodes.c', 'open.c', 'reach.c',
  'replay.c', 'revalidation.c', 'ring.c', 'server.c', 'tasks.c', 'vhost.c', 'watches.c',
  'workers.c',
)
program = {
  'uses': ['base', 'ipc'],
  'libraries': [libseccomp, dependency('threads')],
  'sources': file_server_sources + files('confine.c', 'main.c'),
  'is_unsanitized': true,
}

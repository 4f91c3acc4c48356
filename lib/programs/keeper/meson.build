program = {
  'uses': ['base', 'config', 'held', 'history', 'ipc', 'jail', 'policy', 'workspace'],
  'libraries': [dependency('threads')],
  'sources': files(
    'covers.c', 'discovery.c', 'file-server.c', 'gate.c', 'keeper.c', 'main.c', 'moves.c',
    'notices.c', 'rename.c', 'runs.c', 'target.c',
    'broker/attributes.c', 'broker/broker.c', 'broker/caller.c', 'broker/listener.c',
    'broker/names.c', 'broker/open.c', 'broker/resolve.c', 'broker/sockets.c',
    'release/commits.c', 'release/git-files.c', 'release/lockers.c', 'release/release.c',
    'release/settings.c', 'release/tips.c',
  ),
}

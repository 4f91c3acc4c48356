layer = {
  'uses': ['base'],
  'sources': files(
    'channel.c', 'child.c', 'command-tag.c', 'duplex.c', 'git-thread.c', 'link.c', 'message.c',
    'mux.c', 'relay.c', 'socket.c', 'tree-extract.c', 'tree-stream.c', 'tree-walk.c',
  ),
}

layer = {
  'uses': ['base', 'config', 'ipc', 'state', 'vm'],
  'sources': files(
    'client.c', 'control.c', 'edit.c', 'event.c', 'handle.c', 'job-log.c', 'process.c', 'relay.c',
    'streams.c', 'watch.c',
  ),
}

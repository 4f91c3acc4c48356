layer = {
  'uses': ['base', 'config', 'ipc', 'jail', 'oci'],
  'sources': files(
    'accel.c', 'bootstrap.c', 'disk.c', 'domain.c', 'host-apt.c', 'kernel.c', 'machine.c',
    'share.c', 'stack.c',
  ),
}

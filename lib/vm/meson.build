layer = {
  'uses': ['base', 'config', 'ipc', 'jail', 'net', 'oci'],
  'sources': files(
    'accel.c', 'bootstrap.c', 'disk.c', 'domain.c', 'host-apt.c', 'host-cache.c', 'image-recipe.c',
    'kernel.c', 'kvm.c', 'machine.c', 'qemu.c', 'share.c', 'stack.c',
  ),
}

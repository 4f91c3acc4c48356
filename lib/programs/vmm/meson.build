program = {
  'uses': ['base', 'config', 'ipc'],
  'libraries': [dependency('libvirt'), dependency('libvirt-qemu')],
  'sources': files('layers.c', 'main.c'),
}

layer = {
  'uses': ['base', 'config', 'ipc', 'net'],
  'libraries': [libarchive],
  'sources': files(
    'compress.c', 'digest.c', 'draft.c', 'export.c', 'image.c', 'intake.c', 'layer.c', 'load.c',
    'login.c', 'pull.c', 'push.c', 'reference.c', 'registry.c', 'root.c', 'rootfs-write.c',
    'rootfs.c', 'store.c', 'tar-write.c', 'tar.c',
  ),
}

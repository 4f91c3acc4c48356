share_shim_sources = files('share-shim.c')

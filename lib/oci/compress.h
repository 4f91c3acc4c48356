/* Compressed streams, through libarchive. */
#pragma once

#include "base/wait.h"

/* Decompresses gzip, xz, zstd and others. Bytes after the compressed stream are not allowed. */
GBytes *sbx_decompress(const void *data, gsize size, gsize limit, GError **error);

/* With zstd, which is faster, or else with gzip, which every tool reads. */
gboolean sbx_compress_file(const char *from, const char *to, gboolean as_zstd, SbxWait wait,
                           GError **error);

/* Calls `consume` on each piece of a file. */
typedef gboolean (*SbxPieceFunc)(const guint8 *piece, gsize size, void *data, GError **error);
gboolean sbx_file_scan(const char *path, SbxPieceFunc consume, void *data, SbxWait wait,
                       GError **error);

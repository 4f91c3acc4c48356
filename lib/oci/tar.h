/* Tar files, read and written without touching the paths that they name. */
#pragma once

#include "oci/digest.h"
#include "oci/libarchive.h"

#define SBX_UNPACKED_MAX ((guint64)64 << 30)
#define SBX_ENTRIES_MAX 2000000

typedef struct SbxTarReader SbxTarReader;

typedef struct {
    ArchiveEntry *header;
    const char *path;     /* relative and clean; "" is the root */
    const char *hardlink; /* the same, or NULL */
    guint index;
    SbxTarReader *reader;
} SbxTarEntry;

typedef gboolean (*SbxTarFunc)(const SbxTarEntry *entry, void *data, GError **error);

/* The file may be compressed. A path with ".." is refused. `digest`, if given, gets that of the
 * decompressed bytes. */
gboolean sbx_tar_read(const char *path, SbxTarFunc visit, void *data, char **digest, SbxWait wait,
                      GError **error);

/* An entry's content. One over `limit` is SBX_ERROR_LIMIT. */
char *sbx_tar_entry_read(const SbxTarEntry *entry, gsize limit, GError **error);
gboolean sbx_tar_entry_save(const SbxTarEntry *entry, const char *path, GError **error);

/* The writer is in tar-write.c. Entries that it makes belong to root, and have no time. */
typedef struct SbxTarWriter SbxTarWriter;

SbxTarWriter *sbx_tar_writer_new(const char *path, SbxWait wait, GError **error);
gboolean sbx_tar_writer_finish(SbxTarWriter *writer, GError **error);
void sbx_tar_writer_free(SbxTarWriter *writer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxTarWriter, sbx_tar_writer_free)

ArchiveEntry *sbx_tar_header_new(const char *path, mode_t mode);
/* The copy has only what a root file system keeps. */
ArchiveEntry *sbx_tar_header_copy(ArchiveEntry *header, const char *path);

/* `source`, if given, has the content. */
gboolean sbx_tar_add(SbxTarWriter *writer, ArchiveEntry *header, const SbxTarEntry *source,
                     GError **error);
/* Content for the last header. */
gboolean sbx_tar_write(SbxTarWriter *writer, const void *piece, gsize size, GError **error);
gboolean sbx_tar_add_bytes(SbxTarWriter *writer, const char *name, const void *data, gssize size,
                           GError **error);
/* A file, a symlink, or a folder with all in it but ".git". It follows no symlink. */
gboolean sbx_tar_add_path(SbxTarWriter *writer, const char *name, const char *path, uid_t owner,
                          GError **error);

/* Only tar-write.c uses these. */
typedef gboolean (*SbxTarSinkFunc)(const void *piece, gsize size, void *data, GError **error);
gboolean sbx_tar_entry_copy(const SbxTarEntry *entry, SbxTarSinkFunc sink, void *data,
                            GError **error);

/* libarchive converts names by the thread's locale. In the C locale they stay the bytes they are.
 */
typedef struct {
    void *own;
    void *previous;
} SbxPlainLocale;
SbxPlainLocale sbx_plain_locale_enter(void);
void sbx_plain_locale_leave(SbxPlainLocale *locale);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SbxPlainLocale, sbx_plain_locale_leave)

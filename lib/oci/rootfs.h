/* What a stack of layers amounts to. Only names are kept in memory, and nothing is unpacked. */
#pragma once

#include "oci/image.h"
#include "oci/tar.h"

typedef struct SbxFileNode SbxFileNode;
struct SbxFileNode {
    SbxFileNode *parent;
    char *name;
    GHashTable *children; /* of what is or was a folder */
    mode_t type;          /* 0 once it has been removed */
    char *symlink;
    ArchiveEntry *header; /* of a folder, unless it is implied */
    guint64 content;      /* of any other: its layer and its place there. Hard links share one */
    guint layer;          /* the last that touched it, or anything below it */
    const char *owner;
    gboolean is_in_base;
};

typedef struct {
    SbxFileNode *root;
    GPtrArray *layers; /* their files */
    guint base;        /* how many of them make the base */
    const char *owner;
    gsize count;
    SbxWait wait;
} SbxRootfs;

SbxRootfs *sbx_rootfs_new(SbxWait wait);
void sbx_rootfs_free(SbxRootfs *rootfs);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxRootfs, sbx_rootfs_free)

/* Layers with different owners, which are borrowed, may share folders and nothing else. */
gboolean sbx_rootfs_add_layer(SbxRootfs *rootfs, const char *file, const char *owner,
                              GError **error);
SbxRootfs *sbx_rootfs_read(const SbxImage *image, const SbxStoreTask *job, GError **error);

/* Resolves a path as the guest would. The last symlink is followed only with `follows`. */
SbxFileNode *sbx_rootfs_find(const SbxRootfs *rootfs, const char *path, gboolean follows);
char *sbx_file_node_dup_path(const SbxFileNode *node);

/* This is in rootfs-write.c. It maps each node that is a file to its text. A node may be NULL. */
GHashTable *sbx_rootfs_read_texts(const SbxRootfs *rootfs, const GPtrArray *nodes, GError **error);

/* Writes what has changed since the base, with an overlay's whiteouts. */
gboolean sbx_rootfs_write(const SbxRootfs *rootfs, const char *tar, GError **error);
/* Makes the layers so far the base. */
void sbx_rootfs_mark_base(SbxRootfs *rootfs);

#define SBX_CONTENT(layer, index) ((guint64)(layer) << 32 | (index))

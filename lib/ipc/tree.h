/* A file, or a folder with all in it, on its way from a source to a sink. An entry has one name and
 * no path, and comes between its folder's beginning and end, so none can point outside the tree. */
#pragma once

#include <sys/stat.h>

#include "base/wait.h"

typedef struct {
    const char *name;
    guint32 mode; /* with the type */
    gint64 mtime;
    guint64 size;
    const char *target; /* of a symlink, or else "" */
    /* These fields are for a layer of an image. */
    guint32 uid;
    guint32 gid;
    guint64 device;
    guint64 inode;        /* of a file with several names, or else 0 */
    gboolean is_whole;    /* a folder that replaces the one below it */
    GVariant *attributes; /* "a(ayay)", or NULL */
} SbxTreeEntry;

/* Each entry is begun and ended. Between those come a file's bytes, or a folder's entries. */
typedef struct SbxTreeSink SbxTreeSink;
struct SbxTreeSink {
    gboolean (*begin)(SbxTreeSink *sink, const SbxTreeEntry *entry, GError **error);
    gboolean (*write)(SbxTreeSink *sink, const void *data, gsize size, GError **error);
    gboolean (*end)(SbxTreeSink *sink, GError **error);
    void (*free)(SbxTreeSink *sink);
};

static inline void sbx_tree_sink_free(SbxTreeSink *sink)
{
    sink->free(sink);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxTreeSink, sbx_tree_sink_free)

enum {
    SBX_TREE_DEPTH_MAX = 256
};

/* The walk is in tree-walk.c. It follows no symlink, and leaves out sockets. Except for a layer, it
 * also leaves out devices and pipes. */
typedef struct {
    SbxTreeSink *sink;
    SbxWait wait;
    /* May be NULL. Says whether to take an entry, by its path below the top. */
    gboolean (*takes)(const char *path, void *data);
    void *data;
    /* For the upper folder of an overlay, this is a descriptor of the merged view. Otherwise it is
     * 0. */
    int merged;
    /* May be NULL. Gets a line for the user about each thing that is left out for its kind. */
    void (*left_out)(const char *text, void *data);
} SbxTreeWalk;

gboolean sbx_tree_walk(const SbxTreeWalk *walk, int folder, const char *name, GError **error);

/* These are in tree-stream.c. They pass a tree as bytes on a borrowed descriptor, and fail if
 * nothing moves for `stall_ms`. The reader checks all that it reads. */
SbxTreeSink *sbx_tree_sender_new(int fd, SbxCancel *cancel, guint64 stall_ms);
gboolean sbx_tree_receive(int fd, SbxTreeSink *sink, SbxCancel *cancel, guint64 stall_ms,
                          GError **error);

/* This is in tree-extract.c. It makes files, folders and symlinks, the first under `name` in
 * `folder`, which it takes. It follows no symlink and writes into no file that exists. `owner` may
 * be -1. */
SbxTreeSink *sbx_tree_extractor_new(int folder, const char *name, uid_t owner, gid_t group);

/* Where cp would put `source` for that destination: returns the folder, and sets `name`. */
char *sbx_tree_choose_place(const char *source, const char *destination, char **name,
                            GError **error);

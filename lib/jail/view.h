/* The file view: a pure function from marked paths to an ordered list of mounts. The view keeps the
 * host's layout, so a rule on a path holds whichever share the path is reached through. */
#pragma once

#include "policy/marks.h"

typedef enum {
    SBX_VIEW_WRITABLE,
    SBX_VIEW_READ_ONLY,
    SBX_VIEW_HIDDEN, /* read-only, and empty unless it has a source */
    SBX_VIEW_SCRATCH,
    SBX_VIEW_ABSENT,
    /* These change nobody's access. */
    SBX_VIEW_LINK, /* a copy of the host's symlink */
    SBX_VIEW_DEVICE,
    SBX_VIEW_TERMINALS,
    /* A read-only folder of our own in place of the host's. It holds only entries of the next
     * three kinds, so the host cannot bring a hidden name back into it. */
    SBX_VIEW_REBUILT,
    SBX_VIEW_KEPT,      /* the host's file or folder */
    SBX_VIEW_KEPT_LINK, /* a copy of the host's symlink */
    SBX_VIEW_PLACE,     /* empty, for another mount or for entries of its own */
} SbxViewAccess;

typedef enum {
    /* It takes away access that the mount around it gives, so losing it would open something. */
    SBX_ENTRY_GUARDS = 1,
    /* The folder around it is not the host's, so its mount point has to be made. */
    SBX_ENTRY_NEEDS_PLACE = 2,
    /* A hidden file reads as empty, which upsets tools less than an error does. */
    SBX_ENTRY_QUIET = 4,
    SBX_ENTRY_FOLDER = 8, /* said only in a rebuilt folder */
    SBX_ENTRY_REPLACES = 16,
} SbxEntryFlags;

typedef struct {
    char *path;
    SbxViewAccess access;
    SbxEntryFlags flags;
    char *source; /* on the host, if that is not `path` */
} SbxViewEntry;

typedef struct {
    GPtrArray *entries; /* each folder directly before its contents */
    GHashTable *by_path;
} SbxView;

/* `marks` holds SbxMark pointers, and is sorted. */
SbxView *sbx_view_plan(GPtrArray *marks);
SbxView *sbx_view_new(void);
void sbx_view_free(SbxView *view);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxView, sbx_view_free)

void sbx_view_add(SbxView *view, const SbxViewEntry *entry);

/* A copy of the view, with rebuilt folders and their entries where they must be mounted. */
SbxView *sbx_view_merge(const SbxView *view, const SbxView *rebuilt);

/* Returns one of the first five values of SbxViewAccess. */
SbxViewAccess sbx_view_get_access(const SbxView *view, const char *path);

/* Encodes a view so that it can be handed to sbx-mount. */
GString *sbx_view_encode(const SbxView *view);
SbxView *sbx_view_decode(const char *bytes, gsize size);

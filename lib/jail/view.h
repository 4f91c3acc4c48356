/* The file view: a pure function from marked paths to an ordered list of mounts. The view keeps the
 * host's layout, so a rule on a path holds whichever share the path is reached through. */
#pragma once

#include <glib.h>

/* What is said of one canonical path, and so of all below it. Nothing is visible unless marked. */
typedef enum {
    SBX_MARK_SHOW, /* read-only, unless something allows more */
    SBX_MARK_SHARE,
    SBX_MARK_SHARE_WRITABLE,
    SBX_MARK_SHARE_READ_ONLY, /* only a writable share inside it is writable */
    SBX_MARK_ALLOW_WRITE,
    SBX_MARK_ALLOW_READ,
    SBX_MARK_LINK, /* a symlink that leads to something allowed */
    /* The marks from here on take access away. */
    SBX_MARK_SCRATCH, /* replaced by an empty, writable folder, unless it is allowed */
    SBX_MARK_DENY_WRITE,
    SBX_MARK_DENY_READ,
    SBX_MARK_PRIVATE, /* hidden, and nothing reopens it */
    SBX_MARK_PIN,     /* a symlink that leads to something denied */
} SbxMarkKind;

typedef enum {
    SBX_MARK_FROM_GLOB = 1,
    SBX_MARK_FROM_PROJECT = 2, /* it cannot reopen what others hide */
    SBX_MARK_BUILT_IN = 4,
} SbxMarkFlags;

typedef struct {
    char *path;
    SbxMarkKind kind;
    SbxMarkFlags flags;
} SbxMark;

typedef enum {
    SBX_VIEW_WRITABLE,
    SBX_VIEW_READ_ONLY,
    SBX_VIEW_HIDDEN, /* read-only, and empty unless it has a source */
    SBX_VIEW_SCRATCH,
    SBX_VIEW_ABSENT,
    /* These change nobody's access. */
    SBX_VIEW_LINK, /* a copy of the host's symlink */
    SBX_VIEW_PIN,  /* it cannot be renamed or removed */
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
} SbxEntryFlags;

typedef struct {
    char *path;
    SbxViewAccess access;
    SbxEntryFlags flags;
    char *source; /* on the host, if that is not `path` */
} SbxViewEntry;

typedef struct {
    GPtrArray *entries; /* each folder directly before its contents, and then the pins */
    GHashTable *by_path;
} SbxView;

/* `marks` holds SbxMark pointers, and is sorted. The folders between a writable mount and a guard
 * are pinned, so that renaming one gains nothing. */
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

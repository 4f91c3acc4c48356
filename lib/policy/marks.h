/* What a file rule says of a path, and how several such marks add up. The mounts of a jail
 * (jail/view.h) and the decision by name (policy/files.h) are both made from them. */
#pragma once

#include <glib.h>

/* A mark holds for all below its path too. Nothing is visible unless marked. */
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
    SBX_MARK_PIN,     /* It keeps its place: a share, or a symlink to something denied. */
    /* The marks from here on make no mount. */
    SBX_MARK_OWN,          /* The sandbox has something of its own there. */
    SBX_MARK_MASK,         /* A hidden file that reads as the file which the mark's label names. */
    SBX_MARK_WORKSPACE,    /* It is not held because of the names of the folders above it. */
    SBX_MARK_DEPENDENCIES, /* No built-in name is held in it. */
    SBX_MARK_EXECUTED,     /* The host executes it, so it is held. */
    SBX_MARK_UNPROTECT,
    SBX_MARK_HOLD, /* The user has chosen to hold it. */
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
    const char *label; /* how a message names its rule, or NULL */
} SbxMark;

/* What holds at a path, and is handed down to those below it. */
typedef struct {
    gboolean shown;
    gboolean granted;
    gboolean denied;
    gboolean in_read_only_share;
    gboolean hidden;
    gboolean hidden_by_project;
    gboolean is_private;
} SbxMarkState;

/* What the marks on one path say, which is not handed down. */
typedef struct {
    gboolean opened;
    gboolean opened_by_name[2];      /* by others, and by anyone */
    gboolean read_opened_by_name[2]; /* the same, counting only SBX_MARK_ALLOW_READ */
    gboolean scratch;
    gboolean link;
    gboolean pin;
    gboolean is_denied; /* so if it was a symlink once, it has also been none */
    gboolean loud;
} SbxMarksHere;

/* The marks on one path are applied in the order of their kinds. */
void sbx_mark_apply(SbxMarkState *state, SbxMarksHere *here, const SbxMark *mark);

gboolean sbx_mark_state_is_hidden(const SbxMarkState *state);
gboolean sbx_mark_state_is_writable(const SbxMarkState *state);

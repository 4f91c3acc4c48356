/* The names under which editors and git keep a copy of a file beside it. No I/O. */
#pragma once

#include <glib.h>

typedef enum {
    SBX_COPY_BACKUP, /* or a swap file */
    SBX_COPY_DRAFT,  /* It will be renamed to the original. */
    SBX_COPY_LOCK,   /* It is git's draft, or else a file of its own such as Gemfile.lock. */
} SbxCopyKind;

/* Returns the paths that `path` may be a copy of, or NULL. */
char **sbx_list_originals(const char *path, SbxCopyKind *kind);

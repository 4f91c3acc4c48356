/* The decision on a path, with the facts that it needs from the host. */
#pragma once

#include "programs/keeper/keeper.h"

/* It borrows the path. */
typedef struct {
    const char *path;
    SbxFileVerdict verdict;
    gboolean is_held;
    /* These fields are NULL outside all roots. */
    SbxHolds *holds;
    const char *relative;
} SbxTarget;

/* Finds the root alone, and decides nothing. */
SbxTarget sbx_target_locate(const char *path);
SbxTarget sbx_target_decide(const char *path, SbxFileUse use);

/* The use that puts something of that mode at a path. */
SbxFileUse sbx_use_to_place(mode_t mode);
/* The mode of what the sandbox sees there, or 0. */
mode_t sbx_target_get_mode(const SbxTarget *target);

static inline SbxSite sbx_target_get_site(const SbxTarget *target)
{
    return (SbxSite){target->holds->root, FALSE, target->relative};
}

/* Whether the sandbox may change it, be it for real or in private. */
static inline gboolean sbx_target_is_writable(const SbxTarget *target)
{
    return target->verdict.effect == SBX_FILE_PASS || target->verdict.effect == SBX_FILE_HOLD;
}

/* Until it is called with NULL, decisions take the folder `from` to be at `to` already. */
void sbx_targets_assume_move(const char *from, const char *to);

/* Returns the first folder above a held path that the host lacks, unless it is held itself. */
char *sbx_target_find_missing_folder(const SbxHolds *holds, const char *relative);

/* Changes to held files, and their way to the host. The caller holds the lock. Each change is kept
 * in the history, and announced. A function that returns an int returns 0 or an errno value. */
#pragma once

#include "held/store.h"
#include "history/recorder.h"

typedef struct {
    SbxHolds *holds;
    SbxRecorder *recorder; /* or NULL */
    gboolean is_chosen;    /* for the base of what is held from now on */
} SbxOverlay;

/* The mode of what a sandbox sees at the path, or 0. This one needs no lock. */
mode_t sbx_overlay_get_mode(const SbxHolds *holds, const char *path);
/* Lists what a sandbox sees in a folder, as sbx_list_beneath() does. */
GArray *sbx_overlay_list(const SbxHolds *holds, const char *path, gboolean is_deep);

/* Makes sure that the path has a private copy, which the caller is about to change. */
int sbx_overlay_copy_up(const SbxOverlay *overlay, const char *path);
/* Puts a version there, in the place of whatever the sandbox saw. */
int sbx_overlay_put(const SbxOverlay *overlay, const char *path, const SbxVersion *version);
int sbx_overlay_remove(const SbxOverlay *overlay, const char *path);

/* Moves what the sandbox sees at `from` to the held path `to`. Unless `is_held`, the host loses
 * `from`. */
int sbx_overlay_move(const SbxOverlay *overlay, const char *from, gboolean is_held, const char *to);
/* The host's folder is being renamed, and its held files go along. */
int sbx_overlay_follow_folder(const SbxOverlay *overlay, const char *from, const char *to);

/* Forgets what is held at or below the path. */
int sbx_overlay_discard(const SbxOverlay *overlay, const char *path);
/* The same, and also the held folders above it that this leaves empty. */
int sbx_overlay_discard_with_folders(const SbxOverlay *overlay, const char *path);
/* Gives the host one held file, removal or empty folder. */
int sbx_overlay_apply(const SbxOverlay *overlay, const char *path);
/* The same for a path that is no longer held, so a program that has it open may go on writing. */
int sbx_overlay_let_go(const SbxOverlay *overlay, const char *path);
/* Gives the host a version that has been checked, and leaves the private copy as it is. */
int sbx_overlay_write_host(const SbxOverlay *overlay, const char *path, const SbxVersion *version);

/* Reaches files below a folder that a sandbox can write. No symlink is followed, and no mode that
 * the sandbox has set is an obstacle. A path is relative, and "" is the folder itself. All of these
 * set errno on failure. */
#pragma once

#include <fcntl.h>
#include <glib.h>
#include <sys/stat.h>

/* This one does not get past modes. */
int sbx_open_beneath(int root, const char *path, int flags);

/* A name in an open folder. The permissions that were lent to reach it last until it is closed. */
typedef struct {
    int folder;
    const char *name; /* points into the path */
    GArray *loans;
} SbxPlace;

#define SBX_NO_PLACE ((SbxPlace){-1})

gboolean sbx_place_open(SbxPlace *place, int root, const char *path, gboolean to_change);
void sbx_place_close(SbxPlace *place);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SbxPlace, sbx_place_close)

/* Lends the owner permissions on the entry itself. Returns whether it lacked any. */
gboolean sbx_place_lend(SbxPlace *place, mode_t bits);
/* Opens the regular file or the folder that is there, and never a pipe or a device. */
int sbx_place_read(SbxPlace *place);

/* What is absent, or below something that is no folder, has a mode of 0 and is no failure. */
gboolean sbx_stat_beneath(int root, const char *path, struct stat *info);

/* Makes the missing folders above the path. */
gboolean sbx_make_parents_beneath(int root, const char *path, mode_t mode);

typedef struct {
    char *path; /* from the root */
    mode_t type;
} SbxFound;

/* Lists a folder's entries as SbxFound, or with `is_deep` all below it, each folder before its
 * contents. What is no folder has none. */
GArray *sbx_list_beneath(int root, const char *path, gboolean is_deep);

/* Removes a file, or a folder with all that is in it. */
gboolean sbx_remove_beneath(int root, const char *path);

/* These work on relative paths. */
char *sbx_relative_join(const char *folder, const char *name);
char *sbx_relative_dup_folder(const char *path);
const char *sbx_relative_get_name(const char *path);
/* Returns what follows `base` and its slash, or NULL if the path is not at or below it. */
const char *sbx_relative_strip(const char *path, const char *base);

/* Whether a lookup in the folder may find a name in another spelling. */
gboolean sbx_folder_may_ignore_case(int folder);

/* The paths that a user shares with a sandbox. */
#pragma once

#include <glib.h>

typedef struct {
    char *host;   /* canonical */
    char *target; /* where it appears in the sandbox */
    gboolean read_only;
} SbxMount;

/* An array of SbxMount pointers. */
GPtrArray *sbx_mounts_new(void);
void sbx_mounts_add(GPtrArray *mounts, const char *host, const char *target, gboolean read_only);
/* Sorts by target, so that each share comes before those inside it. */
void sbx_mounts_sort(GPtrArray *mounts);
/* Compares the first `most` of each. */
gboolean sbx_mounts_equal(const GPtrArray *first, const GPtrArray *second, guint most);

gboolean sbx_mounts_check(const GPtrArray *mounts, const char *const *private_folders,
                          GError **error);

/* Where a path of the host appears inside. */
char *sbx_mounts_translate(const GPtrArray *mounts, const char *path);

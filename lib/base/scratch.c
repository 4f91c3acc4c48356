#include "base/scratch.h"

#include <stdio.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"

#define PREFIX ".scratch-"

enum {
    MAKE_TRIES = 10
};

static char *fresh_path(const char *parent)
{
    return g_strdup_printf("%s/" PREFIX "%08x%08x", parent, g_random_int(), g_random_int());
}

void sbx_scratch_sweep(const char *parent)
{
    g_auto(GStrv) names = sbx_dir_list(parent, NULL);
    for (char **name = names; name && *name; name++) {
        if (!g_str_has_prefix(*name, PREFIX))
            continue;
        g_autofree char *path = g_build_filename(parent, *name, NULL);
        sbx_autofd int lock = sbx_lock_try(path);
        if (lock >= 0)
            sbx_tree_remove(path, NULL);
    }
}

SbxScratch *sbx_scratch_new(const char *parent, GError **error)
{
    sbx_scratch_sweep(parent);
    /* Another program's sweep can take the folder before it is locked. */
    for (int i = 0; i < MAKE_TRIES; i++) {
        g_autofree char *path = fresh_path(parent);
        if (!sbx_dir_make(path, 0700, error))
            return NULL;
        sbx_autofd int lock = sbx_lock_try(path);
        if (lock < 0 || access(path, F_OK) < 0) {
            rmdir(path);
            continue;
        }
        SbxScratch *scratch = g_new(SbxScratch, 1);
        *scratch = (SbxScratch){g_steal_pointer(&path), g_steal_fd(&lock)};
        return scratch;
    }
    sbx_error_set(error, SBX_ERROR_FAILED, "cannot lock a new folder in %s", parent);
    return NULL;
}

char *sbx_scratch_path(const SbxScratch *scratch, const char *name)
{
    return g_build_filename(scratch->path, name, NULL);
}

void sbx_scratch_free(SbxScratch *scratch)
{
    sbx_tree_remove(scratch->path, NULL);
    sbx_fd_close(&scratch->lock);
    g_free(scratch->path);
    g_free(scratch);
}

gboolean sbx_scratch_discard(const char *path, GError **error)
{
    g_autofree char *parent = g_path_get_dirname(path);
    g_autofree char *doomed = fresh_path(parent);
    /* A full disk may have no room for the new name. */
    return sbx_tree_remove(rename(path, doomed) == 0 ? doomed : path, error);
}

/* A root is a folder of the host that sandboxes write in. */
#pragma once

#include "history/version.h"

typedef struct SbxWorkRoot SbxWorkRoot;
struct SbxWorkRoot {
    char *path; /* where it was when it was opened */
    char *key;  /* stays the same when the folder is moved */
    int fd;
    int private_fd; /* the folder of its held files (held/store.h), or -1 */
    /* Reads a version as if nothing were staged (held/stage.h). It is NULL if nothing can be. */
    gboolean (*read_unstaged)(const SbxWorkRoot *root, const char *path, SbxVersion *version);
    /* Whether it is a root only for a writable file in it, as the home folder can be. It may be
     * NULL. */
    gboolean (*is_read_only)(const SbxWorkRoot *root);
};

/* A path in a root, or among the root's held files. */
typedef struct {
    SbxWorkRoot *root;
    gboolean is_private;
    const char *path;
} SbxSite;

/* Returns NULL and sets errno unless a folder is there, reached through no symlink. */
SbxWorkRoot *sbx_work_root_open(const char *path);
void sbx_work_root_free(SbxWorkRoot *root);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxWorkRoot, sbx_work_root_free)

/* An array that owns SbxWorkRoot pointers. */
GPtrArray *sbx_work_roots_new(void);
SbxWorkRoot *sbx_work_roots_find(const GPtrArray *roots, const char *key);

static inline int sbx_site_get_fd(const SbxSite *site)
{
    return site->is_private ? site->root->private_fd : site->root->fd;
}

/* The path that the user knows it by. */
char *sbx_site_dup_path(const SbxSite *site);
guint sbx_site_hash(const void *site);
gboolean sbx_sites_equal(const void *first, const void *second);

/* The length of the start of `path` that names a git folder, or 0 if it is in none. */
gsize sbx_measure_git_folder(const char *path, gboolean is_folder);

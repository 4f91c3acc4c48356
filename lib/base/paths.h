/* Where things are kept, and where programs are found. */
#pragma once

#include <glib.h>

/* All absolute and free of symlinks. They need not exist yet. */
typedef struct {
    char *config; /* settings */
    char *state;  /* sandboxes */
    char *store;  /* images and kernels */
    /* What no sandbox may see: these three, and the default folders even when they are unused. */
    GPtrArray *private_folders;
} SbxPaths;

/* NULL or "" stands for the variable, or else the default. */
SbxPaths *sbx_paths_new(const char *home, const char *store, GError **error);

/* For handing the same paths to another of our programs, as arguments. */
void sbx_paths_to_arguments(const SbxPaths *paths, GPtrArray *arguments);
SbxPaths *sbx_paths_from_arguments(const char *const *arguments);

void sbx_paths_free(SbxPaths *paths);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxPaths, sbx_paths_free)

/* $HOME, or else the account's folder, free of symlinks. */
char *sbx_find_user_home(void);

/* The folders where host programs are looked up. The caller's PATH is not used: a project's own
 * bin folder is often on it, and a sandbox can write there. */
#define SBX_SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* A host program, which Debian has in `package`. The error says how to install it. */
char *sbx_find_program(const char *name, const char *package, GError **error);

/* The helpers that only VMs need, which are packaged apart. */
#define SBX_VM_HELPERS "sbx-vmm sbx-fs"

/* Returns the path of one of our own helpers, such as sbx-supervisor. */
char *sbx_find_helper(const char *name, GError **error);

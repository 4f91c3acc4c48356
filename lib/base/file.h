/* Files and folders on the host. */
#pragma once

#include <sys/types.h>

#include "base/wait.h"

/* The bytes are followed by a NUL. A missing file is SBX_ERROR_NOT_FOUND, and one over `limit`
 * bytes is SBX_ERROR_LIMIT. */
char *sbx_file_read(const char *path, gsize limit, gsize *size, GError **error);

/* Reads a whole file, and passes it through sbx_text_decode(). */
char *sbx_file_read_text(const char *path, gsize limit, GError **error);

/* For a path that a sandbox controls: NULL unless it is a readable file, so it never blocks. */
char *sbx_file_read_regular(const char *path, gsize limit, gsize *size);

/* After a crash the file is the old one or the new one, whole. A `size` of -1 means a string. */
gboolean sbx_file_replace(const char *path, const void *data, gssize size, mode_t mode,
                          GError **error);

/* Writes without waiting for the disk, for what a crash makes worthless anyway. */
gboolean sbx_file_write(const char *path, const void *data, gssize size, mode_t mode,
                        GError **error);

/* Flushes the files directly in a folder. */
gboolean sbx_dir_flush(const char *path, GError **error);

/* Flushes a finished file or folder, and gives it its lasting name. */
gboolean sbx_file_commit(const char *from, const char *to, GError **error);

gboolean sbx_dir_make(const char *path, mode_t mode, GError **error);

/* The names in a folder, sorted. None if it is missing. */
char **sbx_dir_list(const char *path, GError **error);

/* Follows no symlink, and is stopped by no mode or depth. A missing path is no error. */
gboolean sbx_tree_remove(const char *path, GError **error);

/* The bytes that a file, or all below a folder, takes on disk. */
guint64 sbx_tree_measure(const char *path);

/* Opens a file or folder and locks it until the descriptor is closed. */
int sbx_lock_take(const char *path, SbxWait wait, GError **error);

/* Takes a lock that others may share. */
int sbx_lock_share(const char *path, SbxWait wait, GError **error);

/* An exclusive one without waiting: -1 if it is held or missing. */
int sbx_lock_try(const char *path);

char *sbx_path_join(const char *folder, const char *name);
/* Whether `path` is `base` or lies below it. Both are canonical. */
gboolean sbx_path_is_within(const char *path, const char *base);

/* Orders paths so that nothing comes between a folder and its contents. */
int sbx_path_compare(const char *one, const char *other);

/* The value for `path`, or else for the nearest folder above it that has one. */
void *sbx_path_find_above(GHashTable *by_path, const char *path);

/* An O_PATH descriptor, reached through no symlink. It may be a symlink's own. Sets errno. */
int sbx_path_open(const char *path);

/* Whether it is in /proc or /dev, which every sandbox has its own of. /dev/shm is not. */
gboolean sbx_path_is_kernels(const char *path);

/* This also counts /sys, and /dev/shm itself. */
gboolean sbx_path_is_kernel_file(const char *path);
/* Absolute, with the symlinks resolved in as much of it as exists. */
char *sbx_path_resolve(const char *path);

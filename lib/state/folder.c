#include "state/folder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "audit/archive.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/scratch.h"
#include "base/text.h"
#include "secret/helper.h"
#include "secret/store.h"
#include "state/name.h"
#include "state/rescued.h"

char *sbx_folder_path(const SbxPaths *paths, const char *name)
{
    return g_build_filename(paths->state, "sandboxes", name, NULL);
}

char *sbx_folder_audit_path(const SbxPaths *paths, const char *name, gboolean is_shared)
{
    return is_shared ? g_build_filename(paths->state, "audit", name, NULL)
                     : g_build_filename(paths->state, "sandboxes", name, "audit", NULL);
}

gboolean sbx_folder_ensure_layout(const char *folder, GError **error)
{
    static const char *const folders[] = {SBX_FOLDER_RUN, SBX_FOLDER_LOGS};
    static const char *const files[] = {SBX_FILE_RUN_LOCK, SBX_FILE_USED};
    for (gsize i = 0; i < G_N_ELEMENTS(folders); i++) {
        g_autofree char *path = g_build_filename(folder, folders[i], NULL);
        if (!sbx_dir_make(path, 0700, error))
            return FALSE;
    }
    for (gsize i = 0; i < G_N_ELEMENTS(files); i++) {
        g_autofree char *path = g_build_filename(folder, files[i], NULL);
        if (mknod(path, S_IFREG | 0600, 0) < 0 && errno != EEXIST)
            return sbx_fail_errno(error, "cannot make %s", path);
    }
    return TRUE;
}

static void keep_audit(const SbxPaths *paths, const char *folder)
{
    g_autofree char *name = g_path_get_basename(folder);
    g_autofree char *audit = sbx_folder_audit_path(paths, name, FALSE);
    if (sbx_audit_archive(paths, audit, name) || (errno != ENOSPC && errno != EDQUOT))
        return;
    /* A full disk has room for the record's new name once the rest is gone. */
    g_auto(GStrv) entries = sbx_dir_list(folder, NULL);
    for (char **entry = entries; entry && *entry; entry++) {
        g_autofree char *path = g_build_filename(folder, *entry, NULL);
        if (!g_str_equal(path, audit))
            sbx_tree_remove(path, NULL);
    }
    sbx_audit_archive(paths, audit, name);
}

gboolean sbx_folder_discard(const SbxPaths *paths, const char *folder, GError **error)
{
    sbx_secret_helper_forget(paths, folder);
    keep_audit(paths, folder);
    return sbx_scratch_discard(folder, error);
}

char *sbx_folder_set_aside(const SbxPaths *paths, const char *folder, GError **error)
{
    g_autofree char *name = g_path_get_basename(folder);
    g_autofree char *audit = sbx_folder_audit_path(paths, name, FALSE);
    g_autofree char *store = sbx_secret_store_path(paths, folder);
    sbx_secret_helper_forget(paths, folder);
    sbx_audit_archive(paths, audit, name);
    return sbx_tree_remove(store, error) ? sbx_rescued_add_sandbox(paths, folder, error) : NULL;
}

static gboolean remove_if_ownerless(const SbxPaths *paths, const char *folder)
{
    g_autofree char *path = g_build_filename(folder, SBX_FILE_OWNER, NULL);
    sbx_autofd int owner = sbx_lock_try(path);
    sbx_autofd int lock = owner < 0 ? -1 : sbx_lock_try(folder);
    struct stat locked;
    struct stat current;
    /* The name may have passed to a new sandbox between the two locks. */
    return lock >= 0 && fstat(owner, &locked) == 0 && stat(path, &current) == 0 &&
           locked.st_ino == current.st_ino && sbx_folder_get_supervisor(folder) == 0 &&
           sbx_folder_discard(paths, folder, NULL);
}

char **sbx_folder_list(const SbxPaths *paths, GError **error)
{
    g_autofree char *parent = sbx_folder_path(paths, NULL);
    sbx_scratch_sweep(parent);
    g_auto(GStrv) entries = sbx_dir_list(parent, error);
    if (!entries)
        return NULL;
    GPtrArray *names = sbx_strings_new();
    for (char **entry = entries; *entry; entry++) {
        g_autofree char *folder = g_build_filename(parent, *entry, NULL);
        if (sbx_name_check(*entry, NULL) && g_file_test(folder, G_FILE_TEST_IS_DIR) &&
            !remove_if_ownerless(paths, folder))
            sbx_strings_add(names, *entry, NULL);
    }
    return (char **)g_ptr_array_free(names, FALSE);
}

pid_t sbx_folder_get_supervisor(const char *folder)
{
    g_autofree char *path = g_build_filename(folder, SBX_FILE_RUN_LOCK, NULL);
    sbx_autofd int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    if (fd < 0 || fcntl(fd, F_GETLK, &lock) < 0 || lock.l_type == F_UNLCK)
        return 0;
    return lock.l_pid > 0 ? lock.l_pid : -1;
}

int sbx_folder_take_run_lock(const char *folder, GError **error)
{
    g_autofree char *path = g_build_filename(folder, SBX_FILE_RUN_LOCK, NULL);
    sbx_autofd int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd >= 0 && fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0)
        return g_steal_fd(&fd);
    sbx_error_set_errno(error, "cannot lock %s", path);
    return -1;
}

gboolean sbx_folder_has_clone(const char *folder)
{
    g_autofree char *path = g_build_filename(folder, SBX_FILE_CLONED, NULL);
    return access(path, F_OK) == 0;
}

void sbx_folder_mark_used(const char *folder)
{
    g_autofree char *path = g_build_filename(folder, SBX_FILE_USED, NULL);
    utimensat(AT_FDCWD, path, NULL, 0);
}

void sbx_folder_set_last_use(const char *folder, gint64 time)
{
    g_autofree char *path = g_build_filename(folder, SBX_FILE_USED, NULL);
    struct timespec stamp = {time / G_USEC_PER_SEC, time % G_USEC_PER_SEC * 1000};
    utimensat(AT_FDCWD, path, (struct timespec[]){stamp, stamp}, 0);
}

gint64 sbx_folder_get_last_use(const char *folder)
{
    g_autofree char *path = g_build_filename(folder, SBX_FILE_USED, NULL);
    struct stat info = {0};
    if (stat(path, &info) < 0)
        stat(folder, &info);
    return info.st_mtim.tv_sec * G_USEC_PER_SEC + info.st_mtim.tv_nsec / 1000;
}

#include "programs/fs/tree/held.h"

#include <sys/inotify.h>

#include "base/beneath.h"
#include "base/file.h"
#include "base/reader.h"
#include "ipc/file-change.h"
#include "programs/fs/cache/watches.h"

typedef struct {
    char *path;
    int files;
    guint64 mount;
    int log;
    int watch;
    off_t log_read;
} Root;

static GArray *roots;
static guint32 generation = 1;

static void clear_root(void *data)
{
    Root *root = data;
    g_free(root->path);
    sbx_fd_close(&root->files);
    sbx_fd_close(&root->log);
}

gboolean sbx_fs_held_set_roots(const char *const *pairs)
{
    g_clear_pointer(&roots, g_array_unref);
    roots = g_array_new(FALSE, FALSE, sizeof(Root));
    g_array_set_clear_func(roots, clear_root);
    sbx_fs_held_note_change();
    for (; pairs[0] && pairs[1]; pairs += 2) {
        g_autofree char *files = g_build_filename(SBX_HELD_IN_JAIL, pairs[1], SBX_HELD_FILES, NULL);
        g_autofree char *log = g_build_filename(SBX_HELD_IN_JAIL, pairs[1], SBX_HELD_LOG, NULL);
        Root root = {g_strdup(pairs[0]), open(files, O_PATH | O_CLOEXEC),
                     .log = open(log, O_RDONLY | O_CLOEXEC),
                     .watch = inotify_add_watch(sbx_fs_watches_get_fd(), log, IN_MODIFY)};
        struct statx info = {0};
        gboolean is_open = root.log >= 0 && sbx_fs_examine(root.files, &info);
        root.mount = info.stx_mnt_id;
        root.log_read = lseek(root.log, 0, SEEK_END);
        g_array_append_val(roots, root);
        if (!is_open)
            return FALSE;
    }
    return TRUE;
}

static const Root *find_root(const char *path)
{
    const Root *found = NULL;
    for (guint i = 0; i < roots->len; i++) {
        const Root *root = &g_array_index(roots, Root, i);
        if (sbx_path_is_within(path, root->path) &&
            (!found || strlen(root->path) > strlen(found->path)))
            found = root;
    }
    return found;
}

int sbx_fs_held_open_folder(SbxFsNode *folder)
{
    if (!roots || folder->unheld_at == generation)
        return -1;
    g_autofree char *path = sbx_fs_name_dup_path(folder, "");
    const Root *root = *path == '/' ? find_root(path) : NULL;
    g_auto(GStrv) names = g_strsplit(root ? sbx_relative_strip(path, root->path) : "", "/", -1);
    int fd = root ? fcntl(root->files, F_DUPFD_CLOEXEC, 0) : -1;
    for (char **name = names; fd >= 0 && *name && **name; name++) {
        sbx_autofd int outer = fd;
        fd = openat(outer, *name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    }
    /* Without the watch, nothing would tell that it has changed. */
    if (fd < 0 && *path == '/' && (!root || root->watch > 0))
        folder->unheld_at = generation;
    return fd;
}

gboolean sbx_fs_held_is_removal(int folder, const char *name)
{
    char target[sizeof SBX_HELD_REMOVED + 1] = "";
    return readlinkat(folder, name, target, sizeof target - 1) > 0 &&
           g_str_equal(target, SBX_HELD_REMOVED);
}

gboolean sbx_fs_is_private_copy(const struct statx *info)
{
    for (guint i = 0; roots && i < roots->len; i++)
        if (g_array_index(roots, Root, i).mount == info->stx_mnt_id)
            return TRUE;
    return FALSE;
}

void sbx_fs_held_note_change(void)
{
    generation++;
}

static void read_log(Root *root, void (*on_path)(const char *path))
{
    gsize size = (gsize)MAX(lseek(root->log, 0, SEEK_END) - root->log_read, 0);
    g_autofree guint8 *bytes = g_malloc(size + 1);
    SbxReader reader = {bytes, (gsize)MAX(pread(root->log, bytes, size, root->log_read), 0)};
    sbx_fs_held_note_change();
    for (const char *relative = NULL; sbx_reader_take_text(&reader, &relative) == 0;) {
        g_autofree char *path = sbx_relative_join(root->path, relative);
        on_path(path);
    }
    root->log_read += reader.next - bytes;
}

gboolean sbx_fs_held_read_log(int watch, void (*on_path)(const char *path))
{
    gboolean is_log = FALSE;
    for (guint i = 0; roots && i < roots->len; i++) {
        Root *root = &g_array_index(roots, Root, i);
        /* An event for lost events has no watch. */
        if (root->watch == watch || watch < 0)
            read_log(root, on_path);
        is_log |= watch > 0 && root->watch == watch;
    }
    return is_log;
}

#include "held/store.h"

#include <stdio.h>
#include <sys/file.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "history/journal.h"
#include "ipc/file-change.h"

enum {
    BASE_CONTENT_MAX = 1 << 20
};

SbxHolds *sbx_holds_new(const SbxHistory *history, SbxWorkRoot *root)
{
    SbxHolds *holds = g_new(SbxHolds, 1);
    *holds = (SbxHolds){
        history, root, g_build_filename(history->folder, SBX_HISTORY_HELD, root->key, NULL), -1, -1,
        -1,      -1};
    sbx_holds_exist(holds);
    return holds;
}

void sbx_holds_free(SbxHolds *holds)
{
    g_free(holds->folder);
    sbx_fd_close(&holds->fd);
    sbx_fd_close(&holds->in_use);
    sbx_fd_close(&holds->log);
    sbx_fd_close(&holds->stage);
    g_free(holds);
}

gboolean sbx_holds_exist(SbxHolds *holds)
{
    if (holds->fd >= 0)
        return TRUE;
    sbx_autofd int fd = open(holds->folder, O_PATH | O_CLOEXEC);
    sbx_autofd int in_use = fd < 0 ? -1 : openat(fd, SBX_HISTORY_FILE_ROOT, O_RDWR | O_CLOEXEC);
    sbx_autofd int log = in_use < 0 ? -1 : openat(fd, SBX_HELD_LOG, O_RDWR | O_APPEND | O_CLOEXEC);
    if (log < 0)
        return FALSE;
    /* Only those who have the store open read the log, and only from where they began. */
    gboolean is_alone = flock(in_use, LOCK_EX | LOCK_NB) == 0;
    gsize length = strlen(holds->root->path);
    if (is_alone && (ftruncate(log, 0) < 0 || pwrite(in_use, holds->root->path, length, 0) < 0 ||
                     ftruncate(in_use, (off_t)length) < 0))
        errno = 0;
    if (flock(in_use, LOCK_SH) < 0 ||
        (holds->root->private_fd = openat(fd, SBX_HELD_FILES, O_PATH | O_CLOEXEC)) < 0)
        return FALSE;
    holds->log_read = (guint64)MAX(lseek(log, 0, SEEK_END), 0);
    holds->fd = g_steal_fd(&fd);
    holds->in_use = g_steal_fd(&in_use);
    holds->log = g_steal_fd(&log);
    return TRUE;
}

gboolean sbx_holds_make(SbxHolds *holds)
{
    static const char *const folders[] = {SBX_HELD_FILES, "bases", "marks", "staged"};
    static const char *const files[] = {SBX_HISTORY_FILE_ROOT, SBX_HELD_LOG};
    if (sbx_holds_exist(holds))
        return TRUE;
    g_autofree char *name = g_build_filename(SBX_HISTORY_HELD, holds->root->key, NULL);
    g_autofree char *folder = sbx_history_make(holds->history, name);
    sbx_autofd int fd = folder ? open(folder, O_PATH | O_CLOEXEC) : -1;
    gboolean is_made = fd >= 0;
    for (gsize i = 0; is_made && i < G_N_ELEMENTS(folders); i++)
        is_made = mkdirat(fd, folders[i], 0700) == 0 || errno == EEXIST;
    for (gsize i = 0; is_made && i < G_N_ELEMENTS(files); i++)
        is_made = mknodat(fd, files[i], S_IFREG | 0600, 0) == 0 || errno == EEXIST;
    return is_made && sbx_holds_exist(holds);
}

gboolean sbx_holds_lock(SbxHolds *holds, SbxWait wait, GError **error)
{
    if (!sbx_holds_make(holds))
        return sbx_fail_errno(error, "cannot make %s", holds->folder);
    while (flock(holds->log, LOCK_EX | LOCK_NB) < 0) {
        if (!sbx_errno_is_transient())
            return sbx_fail_errno(error, "cannot lock %s", holds->folder);
        if (!sbx_wait_briefly(wait, error)) {
            errno = EBUSY;
            return sbx_fail_prefix(error, "waiting for the held files of %s", holds->root->path);
        }
    }
    return TRUE;
}

void sbx_holds_unlock(SbxHolds *holds)
{
    int saved = errno;
    flock(holds->log, LOCK_UN);
    errno = saved;
}

void sbx_holds_announce(const SbxHolds *holds, const char *path)
{
    int saved = errno;
    sbx_fd_write_all(holds->log, path, strlen(path) + 1);
    errno = saved;
}

GPtrArray *sbx_holds_take_news(SbxHolds *holds)
{
    off_t end = holds->fd < 0 ? 0 : lseek(holds->log, 0, SEEK_END);
    if (end <= (off_t)holds->log_read)
        return NULL;
    gsize size = (guint64)end - holds->log_read;
    g_autofree guint8 *bytes = g_malloc(size);
    SbxReader reader = {bytes,
                        (gsize)MAX(pread(holds->log, bytes, size, (off_t)holds->log_read), 0)};
    GPtrArray *paths = sbx_strings_new();
    for (const char *path = NULL; sbx_reader_take_text(&reader, &path) == 0;)
        sbx_strings_add(paths, path, NULL);
    holds->log_read += (guint64)(reader.next - bytes);
    return paths;
}

SbxPrivateKind sbx_holds_look(const SbxHolds *holds, const char *path, struct stat *info)
{
    struct stat own;
    info = info ? info : &own;
    *info = (struct stat){0};
    if (holds->fd < 0)
        return SBX_PRIVATE_NONE;
    sbx_autofd int fd = sbx_open_beneath(holds->root->private_fd, path, O_PATH);
    if (fd < 0 && (errno == ELOOP || errno == ENOTDIR))
        return SBX_PRIVATE_REMOVED;
    if (fd < 0 ? errno != EACCES || !sbx_stat_beneath(holds->root->private_fd, path, info)
               : fstat(fd, info) < 0)
        return SBX_PRIVATE_NONE;
    char target[sizeof SBX_HELD_REMOVED + 1] = "";
    if (S_ISLNK(info->st_mode) && readlinkat(fd, "", target, sizeof target - 1) > 0 &&
        g_str_equal(target, SBX_HELD_REMOVED)) {
        info->st_mode = 0;
        return SBX_PRIVATE_REMOVED;
    }
    return !info->st_mode           ? SBX_PRIVATE_NONE
           : S_ISDIR(info->st_mode) ? SBX_PRIVATE_FOLDER
                                    : SBX_PRIVATE_FILE;
}

char *sbx_holds_name_file(const char *folder, const char *path)
{
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, path, -1);
    return g_strdup_printf("%s/%.32s", folder, digest);
}

void sbx_base_clear(SbxBase *base)
{
    sbx_version_clear(&base->version);
}

/* A base is a journal of two records. The second has what is known of the private copy. */
gboolean sbx_holds_read_base(const SbxHolds *holds, const char *path, SbxBase *base)
{
    g_autofree char *name = sbx_holds_name_file("bases", path);
    g_autofree char *file = g_build_filename(holds->folder, name, NULL);
    gsize size = 0;
    gsize offset = 0;
    char *text = sbx_file_read_regular(file, (gsize)2 * BASE_CONTENT_MAX, &size);
    g_autoptr(GBytes) bytes = g_bytes_new_take(text, text ? size : 0);
    g_auto(SbxVersion) copy = SBX_NO_VERSION;
    SbxJournalRecord record;
    *base = SBX_NO_BASE;
    if (!text || !sbx_journal_parse(bytes, &offset, "", &record, &base->version) ||
        !sbx_journal_parse(bytes, &offset, "", &record, &copy))
        return FALSE;
    base->is_chosen = record.root != 0;
    base->judged = record.stamp.ctime;
    return TRUE;
}

gboolean sbx_holds_write_base(const SbxHolds *holds, const char *path, const SbxBase *base)
{
    const SbxVersion *version = &base->version;
    g_autofree char *name = sbx_holds_name_file("bases", path);
    g_autoptr(GBytes) content = sbx_version_load(version, BASE_CONTENT_MAX);
    sbx_autofd int fd =
        openat(holds->fd, "bases/draft", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    guint64 end = 0;
    return fd >= 0 &&
           sbx_journal_append(fd, &end,
                              &(SbxJournalRecord){SBX_RECORD_BEFORE, .path = path,
                                                  .stamp = version->stamp, .bytes = content,
                                                  .attributes = version->attributes}) &&
           sbx_journal_append(fd, &end,
                              &(SbxJournalRecord){SBX_RECORD_AFTER, .root = base->is_chosen != 0,
                                                  .path = "", .stamp.ctime = base->judged}) &&
           renameat(holds->fd, "bases/draft", holds->fd, name) == 0;
}

static gboolean is_empty(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_autoptr(GDir) entries = g_dir_open(path, 0, NULL);
    return !entries || !g_dir_read_name(entries);
}

static gboolean is_abandoned(const SbxHistory *history, const char *folder, const char *file)
{
    struct stat info;
    g_autofree char *path = sbx_file_read(file, PATH_MAX, NULL, NULL);
    g_autoptr(SbxWorkRoot) root = path ? sbx_work_root_open(path) : NULL;
    gboolean is_old = stat(file, &info) == 0 &&
                      g_get_real_time() - (gint64)info.st_mtime * G_USEC_PER_SEC > history->max_age;
    /* An undo can bring held files back for as long as their runs last, and needs their bases. */
    if (is_empty(folder, SBX_HELD_FILES))
        return is_empty(folder, "staged") && (is_old || is_empty(folder, "bases"));
    return is_old && !(root && g_str_has_suffix(folder, root->key));
}

guint64 sbx_holds_prune(const SbxHistory *history, gboolean is_dry_run)
{
    guint64 freed = 0;
    g_autofree char *parent = g_build_filename(history->folder, SBX_HISTORY_HELD, NULL);
    g_auto(GStrv) names = sbx_dir_list(parent, NULL);
    for (char **name = names; name && *name; name++) {
        g_autofree char *folder = g_build_filename(parent, *name, NULL);
        g_autofree char *file = g_build_filename(folder, SBX_HISTORY_FILE_ROOT, NULL);
        sbx_autofd int lock = sbx_lock_try(file);
        if (lock < 0 || !is_abandoned(history, folder, file))
            continue;
        freed += sbx_tree_measure(folder);
        if (!is_dry_run)
            sbx_tree_remove(folder, NULL);
    }
    return freed;
}

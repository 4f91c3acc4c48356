#include "history/store.h"

#include <stdio.h>
#include <sys/file.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/loan.h"
#include "history/root.h"
#include "history/version.h"

#define FILE_FORMAT "history.json"
#define FILE_TRIMMED "trimmed"

enum {
    FORMAT_VERSION = 1,
    TRIM_INTERVAL_S = 600,
    BLOCK_SIZE = 512,
};

typedef struct {
    guint id;
    gint64 time;
    guint64 size;
} Measured;

static char *dup_key(const char *path)
{
    g_autoptr(SbxWorkRoot) root = path ? sbx_work_root_open(path) : NULL;
    return root ? g_steal_pointer(&root->key) : NULL;
}

static gboolean write_format(const SbxHistory *history, GError **error)
{
    g_autofree char *path = g_build_filename(history->folder, FILE_FORMAT, NULL);
    g_autofree char *key = dup_key(history->folder);
    g_autoptr(JsonObject) file = json_object_new();
    json_object_set_int_member(file, "version", FORMAT_VERSION);
    json_object_set_string_member(file, "key", key);
    return sbx_json_write(path, file, 0600, error);
}

static void rekey_run(const SbxHistory *history, guint id)
{
    g_autofree char *folder = sbx_history_dup_run_folder(history, id);
    g_autofree char *path = g_build_filename(folder, SBX_HISTORY_FILE_RUN, NULL);
    g_autoptr(JsonObject) file = sbx_json_read(path, NULL);
    for (guint i = 0; i < sbx_json_count(file, "roots"); i++) {
        JsonObject *root = sbx_json_object_at(file, "roots", i);
        g_autofree char *place = g_uri_unescape_string(sbx_json_get_string(root, "path"), NULL);
        g_autofree char *key = dup_key(place);
        if (key)
            json_object_set_string_member(root, "key", key);
    }
    if (file)
        sbx_json_write(path, file, 0600, NULL);
}

static void rekey_all(const SbxHistory *history)
{
    g_autoptr(GArray) ids = sbx_history_list_ids(history);
    for (guint i = 0; i < ids->len; i++)
        rekey_run(history, g_array_index(ids, guint, i));
    g_autofree char *held = g_build_filename(history->folder, SBX_HISTORY_HELD, NULL);
    g_auto(GStrv) names = sbx_dir_list(held, NULL);
    for (char **name = names; name && *name; name++) {
        g_autofree char *old = g_build_filename(held, *name, NULL);
        g_autofree char *file = g_build_filename(old, SBX_HISTORY_FILE_ROOT, NULL);
        g_autofree char *place = sbx_file_read(file, PATH_MAX, NULL, NULL);
        g_autofree char *key = dup_key(place);
        g_autofree char *new = g_build_filename(held, key ? key : *name, NULL);
        (void)rename(old, new);
    }
}

SbxHistory *sbx_history_open(const char *state, guint64 max_size_mib, guint64 max_age_ms,
                             GError **error)
{
    g_autoptr(SbxHistory) history = g_new(SbxHistory, 1);
    *history = (SbxHistory){g_build_filename(state, "history", NULL), max_size_mib << 20,
                            (gint64)max_age_ms * 1000};
    g_autofree char *ledger = g_build_filename(state, "loans", NULL);
    sbx_loans_use_ledger(ledger);
    g_autofree char *path = g_build_filename(history->folder, FILE_FORMAT, NULL);
    if (access(path, F_OK) < 0)
        return g_steal_pointer(&history);
    g_autoptr(JsonObject) file = sbx_json_read_versioned(path, FORMAT_VERSION, error);
    g_autofree char *key = dup_key(history->folder);
    if (!file || g_strcmp0(key, sbx_json_get_string(file, "key")) == 0)
        return file ? g_steal_pointer(&history) : NULL;
    rekey_all(history);
    return write_format(history, error) ? g_steal_pointer(&history) : NULL;
}

SbxHistory *sbx_history_open_with(const SbxPaths *paths, const SbxSettings *settings,
                                  GError **error)
{
    return sbx_history_open(paths->state,
                            sbx_settings_get_number(settings, SBX_SETTING_HISTORY_SIZE),
                            sbx_settings_get_number(settings, SBX_SETTING_HISTORY_AGE), error);
}

void sbx_history_free(SbxHistory *history)
{
    g_free(history->folder);
    g_free(history);
}

char *sbx_history_make(const SbxHistory *history, const char *name)
{
    g_autofree char *format = g_build_filename(history->folder, FILE_FORMAT, NULL);
    g_autofree char *path = g_build_filename(history->folder, name, NULL);
    if (g_mkdir_with_parents(path, 0700) < 0)
        return NULL;
    if (access(format, F_OK) == 0 || write_format(history, NULL))
        return g_steal_pointer(&path);
    errno = ENOSPC;
    return NULL;
}

char *sbx_history_dup_run_folder(const SbxHistory *history, guint id)
{
    return g_strdup_printf("%s/" SBX_HISTORY_RUNS "/%u", history->folder, id);
}

GArray *sbx_history_list_ids(const SbxHistory *history)
{
    GArray *ids = g_array_new(FALSE, FALSE, sizeof(guint));
    g_autofree char *folder = g_build_filename(history->folder, SBX_HISTORY_RUNS, NULL);
    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
    guint64 id = 0;
    for (const char *name = NULL; entries && (name = g_dir_read_name(entries));)
        if (g_ascii_string_to_unsigned(name, 10, 1, G_MAXINT32, &id, NULL))
            g_array_append_vals(ids, &(guint){(guint)id}, 1);
    return ids;
}

gboolean sbx_history_is_recording(const char *run_folder)
{
    g_autofree char *path = g_build_filename(run_folder, SBX_HISTORY_FILE_JOURNAL, NULL);
    sbx_autofd int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) < 0;
}

/* Without its first file a run is no run, so a kill leaves no part of one. */
void sbx_history_remove_run(const char *run_folder)
{
    g_autofree char *path = g_build_filename(run_folder, SBX_HISTORY_FILE_RUN, NULL);
    unlink(path);
    sbx_tree_remove(run_folder, NULL);
}

/* An object that several runs have is counted in equal parts. */
static Measured measure_run(const SbxHistory *history, guint id)
{
    Measured run = {id};
    g_autofree char *folder = sbx_history_dup_run_folder(history, id);
    sbx_autofd int fd = open(folder, O_PATH | O_CLOEXEC);
    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
    struct stat info;
    if (fstat(fd, &info) == 0)
        run = (Measured){id, sbx_stamp_from(&info).mtime, (guint64)info.st_blocks * BLOCK_SIZE};
    for (const char *name = NULL; entries && (name = g_dir_read_name(entries));) {
        if (fstatat(fd, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        run.size += (guint64)info.st_blocks * BLOCK_SIZE / MAX(info.st_nlink - 1, 1);
        if (g_str_equal(name, SBX_HISTORY_FILE_JOURNAL))
            run.time = sbx_stamp_from(&info).mtime;
    }
    return run;
}

static int compare_ages(const void *first, const void *second)
{
    const Measured *one = first;
    const Measured *other = second;
    return one->time != other->time ? (one->time < other->time ? -1 : 1)
                                    : (int)one->id - (int)other->id;
}

static GArray *measure_runs(const SbxHistory *history, guint64 *total)
{
    g_autoptr(GArray) ids = sbx_history_list_ids(history);
    GArray *runs = g_array_new(FALSE, FALSE, sizeof(Measured));
    for (guint i = 0; i < ids->len; i++) {
        Measured run = measure_run(history, g_array_index(ids, guint, i));
        *total += run.size;
        g_array_append_val(runs, run);
    }
    g_array_sort(runs, compare_ages);
    return runs;
}

static void remove_unused_objects(const SbxHistory *history)
{
    g_autofree char *folder = g_build_filename(history->folder, SBX_HISTORY_OBJECTS, NULL);
    sbx_autofd int fd = open(folder, O_PATH | O_CLOEXEC);
    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
    struct stat info;
    for (const char *name = NULL; entries && (name = g_dir_read_name(entries));)
        if (fstatat(fd, name, &info, AT_SYMLINK_NOFOLLOW) == 0 && info.st_nlink == 1)
            unlinkat(fd, name, 0);
}

guint64 sbx_history_trim(const SbxHistory *history, gboolean is_dry_run)
{
    guint64 total = 0;
    guint64 freed = 0;
    g_autoptr(GArray) runs = measure_runs(history, &total);
    gint64 oldest = g_get_real_time() - history->max_age;
    for (guint i = 0; i < runs->len; i++) {
        const Measured *run = &g_array_index(runs, Measured, i);
        /* The latest run was allowed all of the room, and what counts here is a little more. */
        if (run->time / 1000 >= oldest &&
            (total - freed <= history->max_size || i + 1 == runs->len))
            break;
        g_autofree char *folder = sbx_history_dup_run_folder(history, run->id);
        if (sbx_history_is_recording(folder))
            continue;
        freed += run->size;
        if (!is_dry_run)
            sbx_history_remove_run(folder);
    }
    g_autofree char *mark = g_build_filename(history->folder, FILE_TRIMMED, NULL);
    if (!is_dry_run) {
        remove_unused_objects(history);
        sbx_file_write(mark, "", 0, 0600, NULL);
    }
    return freed;
}

void sbx_history_trim_if_due(const SbxHistory *history)
{
    struct stat info;
    g_autofree char *mark = g_build_filename(history->folder, FILE_TRIMMED, NULL);
    if (stat(mark, &info) < 0 || ABS(time(NULL) - info.st_mtime) > TRIM_INTERVAL_S)
        sbx_history_trim(history, FALSE);
}

guint64 sbx_history_measure(const SbxHistory *history)
{
    g_autofree char *held = g_build_filename(history->folder, SBX_HISTORY_HELD, NULL);
    guint64 total = sbx_tree_measure(held);
    g_array_unref(measure_runs(history, &total));
    return total;
}

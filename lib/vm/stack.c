#include "vm/stack.h"

#include <sys/stat.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "vm/disk.h"

#define FILE_NAME "disks.json"
#define SUFFIX ".qcow2"

enum {
    FORMAT_VERSION = 1
};

static const char *const disks[] = {SBX_STACK_ROOT, SBX_STACK_DOCKER, NULL};

static char *dup_path(const SbxStacks *stacks, const char *name)
{
    return g_build_filename(stacks->folder, name, NULL);
}

/* The snapshots' sets, and then the live one. */
static GPtrArray *list_sets(const SbxStacks *stacks)
{
    GPtrArray *sets = g_ptr_array_new();
    for (guint i = 0; i < sbx_json_count(stacks->file, "snapshots"); i++)
        g_ptr_array_add(
            sets, sbx_json_get_object(sbx_json_object_at(stacks->file, "snapshots", i), "disks"));
    g_ptr_array_add(sets, stacks->live);
    return sets;
}

static gboolean is_sound(JsonObject *set)
{
    for (const char *const *disk = disks; *disk; disk++)
        for (guint i = 0; i < sbx_json_count(set, *disk); i++) {
            const char *name = sbx_json_string_at(set, *disk, i);
            if (!name || i >= SBX_LAYERS_MAX || !sbx_text_matches(name, "[a-z0-9-]+\\" SUFFIX))
                return FALSE;
        }
    return sbx_json_count(set, SBX_STACK_ROOT) > 0;
}

static void assume_single_files(SbxStacks *stacks)
{
    stacks->file = json_object_new();
    json_object_set_int_member(stacks->file, "version", FORMAT_VERSION);
    stacks->live = sbx_json_add_object(stacks->file, "live");
    for (const char *const *disk = disks; *disk; disk++) {
        g_autofree char *name = g_strconcat(*disk, SUFFIX, NULL);
        g_autofree char *path = dup_path(stacks, name);
        if (disk == disks || access(path, F_OK) == 0)
            sbx_json_set_strings(stacks->live, *disk, (const char *[]){name, NULL});
    }
}

SbxStacks *sbx_stacks_load(const char *folder, GError **error)
{
    g_autoptr(SbxStacks) stacks = g_memdup2(&(SbxStacks){g_strdup(folder)}, sizeof *stacks);
    g_autofree char *path = dup_path(stacks, FILE_NAME);
    stacks->is_stored = access(path, F_OK) == 0;
    if (!stacks->is_stored) {
        assume_single_files(stacks);
        return g_steal_pointer(&stacks);
    }
    if (!(stacks->file = sbx_json_read_versioned(path, FORMAT_VERSION, error)))
        return NULL;
    stacks->live = sbx_json_get_object(stacks->file, "live");
    g_autoptr(GPtrArray) sets = list_sets(stacks);
    for (guint i = 0; i < sets->len; i++)
        if (!is_sound(sets->pdata[i])) {
            sbx_error_set(error, SBX_ERROR_FAILED, "%s has a missing or malformed field", path);
            return NULL;
        }
    return g_steal_pointer(&stacks);
}

void sbx_stacks_free(SbxStacks *stacks)
{
    g_free(stacks->folder);
    g_clear_pointer(&stacks->file, json_object_unref);
    g_free(stacks);
}

static gboolean is_named(const GPtrArray *sets, const char *name)
{
    for (guint i = 0; i < sets->len; i++)
        for (const char *const *disk = disks; *disk; disk++)
            if (sbx_json_lists(sets->pdata[i], *disk, name))
                return TRUE;
    return FALSE;
}

gboolean sbx_stacks_save(SbxStacks *stacks, GError **error)
{
    g_autofree char *path = dup_path(stacks, FILE_NAME);
    if (!sbx_json_write(path, stacks->file, 0600, error))
        return FALSE;
    stacks->is_stored = TRUE;
    g_autoptr(GPtrArray) sets = list_sets(stacks);
    g_auto(GStrv) names = sbx_dir_list(stacks->folder, NULL);
    for (char **name = names; name && *name; name++) {
        g_autofree char *layer = dup_path(stacks, *name);
        if (g_str_has_suffix(*name, SUFFIX) && !is_named(sets, *name))
            unlink(layer);
    }
    return TRUE;
}

GPtrArray *sbx_stacks_list_files(const SbxStacks *stacks, JsonObject *set, const char *disk)
{
    GPtrArray *files = sbx_strings_new();
    for (guint i = 0; i < sbx_json_count(set, disk); i++)
        g_ptr_array_add(files, dup_path(stacks, sbx_json_string_at(set, disk, i)));
    return files;
}

gboolean sbx_stacks_wait_released(const SbxStacks *stacks, SbxWait wait, GError **error)
{
    for (const char *const *disk = disks; *disk; disk++) {
        g_autoptr(GPtrArray) files = sbx_stacks_list_files(stacks, stacks->live, *disk);
        if (!sbx_disk_wait_released(files, wait, error))
            return FALSE;
    }
    return TRUE;
}

static char *new_name(const char *disk)
{
    g_autofree char *mark = g_uuid_string_random();
    return g_strdup_printf("%s-%.13s" SUFFIX, disk, mark);
}

gboolean sbx_stacks_renew(SbxStacks *stacks, const char *disk, guint64 size_mib, SbxWait wait,
                          GError **error)
{
    g_autofree char *name = stacks->is_stored ? new_name(disk) : g_strconcat(disk, SUFFIX, NULL);
    g_autofree char *path = dup_path(stacks, name);
    g_autofree char *draft = g_strconcat(path, ".new", NULL);
    sbx_json_set_strings(stacks->live, disk, (const char *[]){name, NULL});
    return sbx_disk_create(draft, size_mib, wait, error) && sbx_file_commit(draft, path, error) &&
           (!stacks->is_stored || sbx_stacks_save(stacks, error));
}

gboolean sbx_stacks_build_on(SbxStacks *stacks, JsonObject *set, SbxWait wait, GError **error)
{
    JsonObject *live = sbx_json_copy(set);
    json_object_set_object_member(stacks->file, "live", live);
    stacks->live = live;
    for (const char *const *disk = disks; *disk; disk++) {
        guint depth = sbx_json_count(live, *disk);
        if (depth == 0)
            continue;
        g_autofree char *below = dup_path(stacks, sbx_json_string_at(live, *disk, depth - 1));
        g_autofree char *name = new_name(*disk);
        g_autofree char *path = dup_path(stacks, name);
        if (depth >= SBX_LAYERS_MAX)
            return sbx_fail(error, SBX_ERROR_LIMIT,
                            "a disk has reached the limit of %d layers; remove snapshots or forks, "
                            "and stop the sandbox so that their layers are merged",
                            SBX_LAYERS_MAX);
        if (!sbx_disk_create_layer(path, below, wait, error))
            return FALSE;
        json_array_add_string_element(sbx_json_ensure_array(live, *disk), name);
    }
    return TRUE;
}

JsonObject *sbx_stacks_cover(SbxStacks *stacks, gboolean is_in_use, SbxWait wait, GError **error)
{
    g_autoptr(JsonObject) set = sbx_json_copy(stacks->live);
    for (const char *const *disk = disks; !is_in_use && *disk; disk++) {
        g_autoptr(GPtrArray) files = sbx_stacks_list_files(stacks, set, *disk);
        const char *top = files->len > 0 ? files->pdata[files->len - 1] : NULL;
        if (files->len > 1 && sbx_disk_layer_is_empty(top))
            json_array_remove_element(sbx_json_ensure_array(set, *disk), files->len - 1);
        else if (top && !sbx_file_commit(top, top, error))
            return NULL;
    }
    return sbx_stacks_build_on(stacks, set, wait, error) && sbx_stacks_save(stacks, error)
               ? g_steal_pointer(&set)
               : NULL;
}

gboolean sbx_stacks_borrow(SbxStacks *stacks, const SbxStacks *source, JsonObject *set,
                           GError **error)
{
    const char *name = NULL;
    for (const char *const *disk = disks; *disk; disk++)
        for (guint i = 0; (name = sbx_json_string_at(set, *disk, i)); i++) {
            g_autofree char *from = dup_path(source, name);
            g_autofree char *to = dup_path(stacks, name);
            if (link(from, to) < 0)
                return sbx_fail_errno(error, "cannot link to %s", from);
        }
    return TRUE;
}

static gboolean is_shared(const char *path)
{
    struct stat info;
    return stat(path, &info) < 0 || info.st_nlink > 1;
}

/* Whether every set that has the layer at `level` of `set` also has the same one above it. */
static gboolean is_always_covered(const GPtrArray *sets, JsonObject *set, const char *disk,
                                  guint level)
{
    for (guint i = 0; i < sets->len; i++)
        if (sbx_json_lists(sets->pdata[i], disk, sbx_json_string_at(set, disk, level)) &&
            !sbx_json_lists(sets->pdata[i], disk, sbx_json_string_at(set, disk, level + 1)))
            return FALSE;
    return TRUE;
}

static gboolean merge_in(SbxStacks *stacks, const GPtrArray *sets, JsonObject *set,
                         const char *disk, SbxWait wait, GError **error)
{
    for (guint level = 0; level + 1 < sbx_json_count(set, disk);) {
        g_autoptr(GPtrArray) files = sbx_stacks_list_files(stacks, set, disk);
        if (!is_always_covered(sets, set, disk, level) || is_shared(files->pdata[level]) ||
            is_shared(files->pdata[level + 1])) {
            level++;
            continue;
        }
        g_ptr_array_set_size(files, (int)level + 2);
        if (!sbx_disk_layer_is_empty(files->pdata[level + 1]) &&
            !sbx_disk_merge_top(files, wait, error))
            return FALSE;
        g_autofree char *upper = g_strdup(sbx_json_string_at(set, disk, level + 1));
        /* A layer is at the same level in every set that has it. */
        for (guint i = 0; i < sets->len; i++)
            if (sbx_json_lists(sets->pdata[i], disk, upper))
                json_array_remove_element(sbx_json_ensure_array(sets->pdata[i], disk), level + 1);
        if (!sbx_stacks_save(stacks, error))
            return FALSE;
    }
    return TRUE;
}

gboolean sbx_stacks_merge(SbxStacks *stacks, SbxWait wait, GError **error)
{
    g_autoptr(GPtrArray) sets = list_sets(stacks);
    for (guint i = 0; i < sets->len; i++)
        for (const char *const *disk = disks; *disk; disk++)
            if (!merge_in(stacks, sets, sets->pdata[i], *disk, wait, error))
                return FALSE;
    return TRUE;
}

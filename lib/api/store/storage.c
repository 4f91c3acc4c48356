/* What takes room, and collecting what nothing needs. */
#include <string.h>

#include "api/store/builder.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/scratch.h"
#include "held/store.h"
#include "oci/root.h"
#include "provision/loader.h"
#include "state/rescued.h"
#include "vm/bootstrap.h"
#include "vm/kernel.h"

enum {
    SEIZE_MS = 3000
};

/* `needed` is a set of digests' digits, whatever they name. */
static void need(GHashTable *needed, const char *digest)
{
    if (sbx_digest_is_valid(digest))
        g_hash_table_add(needed, g_strdup(sbx_digest_get_hex(digest)));
}

static void need_image(GHashTable *needed, const char *store, const char *digest)
{
    g_autoptr(SbxImage) image = sbx_image_load(store, digest, NULL);
    need(needed, digest);
    if (!image)
        return;
    need(needed, sbx_json_get_string(sbx_json_get_object(image->manifest, "config"), "digest"));
    need(needed, sbx_json_get_string(image->annotations, SBX_KERNEL_ANNOTATION));
    for (guint i = 0; i < sbx_image_count_layers(image); i++)
        need(needed, sbx_image_get_layer(image, i));
    g_autoptr(GPtrArray) keys = sbx_root_list_keys(image);
    for (guint i = 0; i < keys->len; i++)
        need(needed, keys->pdata[i]);
}

static void need_images(GHashTable *needed, const char *store, JsonObject *digests)
{
    g_autoptr(GList) names = digests ? json_object_get_members(digests) : NULL;
    for (GList *name = names; name; name = name->next)
        need_image(needed, store, sbx_json_get_string(digests, name->data));
}

static void need_records(GHashTable *needed, const char *store, const GPtrArray *records)
{
    for (guint i = 0; records && i < records->len; i++) {
        const SbxRecord *record = records->pdata[i];
        need_image(needed, store, record->image);
        need_images(needed, store, sbx_json_get_object(record->kits, "digests"));
        g_autofree char *kernel = sbx_kernel_find_newest(store, record->kernel);
        need(needed, kernel);
        for (guint j = 0; record->disks && j < record->disks->len; j++)
            need(needed, record->disks->pdata[j]);
    }
}

static gboolean need_home(GHashTable *needed, const char *store, const char *state, GError **error)
{
    g_autoptr(GPtrArray) records = sbx_records_load(state, TRUE, error);
    need_records(needed, store, records);
    g_autofree char *rescued = g_build_filename(state, SBX_FOLDER_RESCUED, NULL);
    g_autoptr(GPtrArray) set_aside = sbx_records_load(rescued, FALSE, NULL);
    need_records(needed, store, set_aside);
    return records != NULL;
}

static GHashTable *find_needed(const SbxPaths *paths, GError **error)
{
    g_autoptr(GHashTable) needed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(JsonObject) names = sbx_store_list_names(paths->store, error);
    g_autofree char *folder = g_build_filename(paths->store, SBX_STORE_HOMES, NULL);
    g_auto(GStrv) homes = names ? sbx_dir_list(folder, error) : NULL;
    if (!homes || !need_home(needed, paths->store, paths->state, error))
        return NULL;
    need_images(needed, paths->store, names);
    for (char **home = homes; *home; home++) {
        g_autofree char *state = g_build_filename(folder, *home, NULL);
        if (!need_home(needed, paths->store, state, error))
            return NULL;
    }
    return g_steal_pointer(&needed);
}

static gboolean is_needed(GHashTable *needed, const char *part, const char *name, const char *path)
{
    if (g_str_equal(part, SBX_STORE_HOMES))
        return access(path, F_OK) == 0 || errno != ENOENT;
    g_autofree char *built =
        g_str_equal(part, SBX_STORE_BUILDS) ? sbx_file_read(path, 1024, NULL, NULL) : NULL;
    return g_hash_table_contains(needed,
                                 sbx_digest_is_valid(built) ? sbx_digest_get_hex(built) : name);
}

/* Returns the bytes of what is not needed, which it deletes with `deletes`. */
static guint64 sweep(const char *store, GHashTable *needed, gboolean deletes)
{
    static const char *const parts[] = {SBX_STORE_BUILDS, SBX_STORE_ROOTS,   SBX_STORE_DISKS,
                                        SBX_STORE_BLOBS,  SBX_STORE_KERNELS, SBX_STORE_LOCKS,
                                        SBX_STORE_HOMES};
    guint64 bytes = 0;
    for (gsize i = 0; i < G_N_ELEMENTS(parts); i++) {
        g_autofree char *folder = g_build_filename(store, parts[i], NULL);
        g_auto(GStrv) names = sbx_dir_list(folder, NULL);
        for (char **name = names; name && *name; name++) {
            g_autofree char *path = g_build_filename(folder, *name, NULL);
            if (is_needed(needed, parts[i], *name, path))
                continue;
            guint64 size = g_str_equal(parts[i], SBX_STORE_LOCKS) ? 0 : sbx_tree_measure(path);
            bytes += !deletes || sbx_tree_remove(path, NULL) ? size : 0;
        }
    }
    return bytes;
}

char *sbx_storage_collect(SbxClient *client, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    const char *store = client->paths->store;
    sbx_autofd int lock = sbx_store_seize(store, sbx_wait_for(cancel, SEIZE_MS), error);
    if (sbx_error_is(*error, SBX_ERROR_TIMEOUT)) {
        g_clear_error(error);
        sbx_error_set(error, SBX_ERROR_IN_USE,
                      "another program is adding to the store; run this later: sbx template prune");
    }
    g_autoptr(GHashTable) needed = lock < 0 ? NULL : find_needed(client->paths, error);
    if (!needed)
        return NULL;
    sbx_scratch_sweep(store);
    g_autoptr(JsonObject) result = json_object_new();
    json_object_set_int_member(result, "freed_bytes", (gint64)sweep(store, needed, TRUE));
    return sbx_json_print_object(result);
}

static void add_row(JsonArray *rows, const char *type, guint count, guint64 size,
                    guint64 reclaimable)
{
    JsonObject *row = sbx_json_append_object(rows);
    json_object_set_string_member(row, "type", type);
    json_object_set_int_member(row, "count", count);
    json_object_set_int_member(row, "size_bytes", (gint64)size);
    json_object_set_int_member(row, "reclaimable_bytes", (gint64)reclaimable);
}

static guint count_entries(const char *folder)
{
    g_auto(GStrv) names = sbx_dir_list(folder, NULL);
    guint count = 0;
    for (char **name = names; name && *name; name++)
        count += **name != '.';
    return count;
}

static gboolean add_history(JsonArray *rows, const SbxPaths *paths, GError **error)
{
    g_autoptr(SbxSettings) settings = sbx_settings_load(paths, error);
    g_autoptr(SbxHistory) history = settings ? sbx_history_open_with(paths, settings, error) : NULL;
    g_autoptr(GArray) ids = history ? sbx_history_list_ids(history) : NULL;
    if (history)
        add_row(rows, "history", ids->len, sbx_history_measure(history),
                sbx_history_trim(history, TRUE) + sbx_holds_prune(history, TRUE));
    return history != NULL;
}

char *sbx_storage_describe(SbxClient *client, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    static const char *const kinds[] = {"sandboxes", "volumes"};
    const SbxPaths *paths = client->paths;
    g_autoptr(JsonObject) names = sbx_store_list_names(paths->store, error);
    if (!names)
        return NULL;
    g_autoptr(GHashTable) needed = find_needed(paths, NULL);
    g_autoptr(JsonArray) rows = json_array_new();
    add_row(rows, "images", json_object_get_size(names), sbx_tree_measure(paths->store),
            needed ? sweep(paths->store, needed, FALSE) : 0);
    for (gsize i = 0; i < G_N_ELEMENTS(kinds); i++) {
        g_autofree char *folder = g_build_filename(paths->state, kinds[i], NULL);
        add_row(rows, kinds[i], count_entries(folder), sbx_tree_measure(folder), 0);
    }
    if (!add_history(rows, paths, error))
        return NULL;
    g_autofree char *rescued = g_build_filename(paths->state, SBX_FOLDER_RESCUED, NULL);
    g_autoptr(GPtrArray) kept = sbx_rescued_list(paths);
    if (kept->len > 0)
        add_row(rows, "rescued", kept->len, sbx_tree_measure(rescued), 0);
    g_autofree char *home = sbx_builder_dup_home(paths);
    g_autofree char *builder = g_build_filename(home, "sandboxes", NULL);
    add_row(rows, "builder", count_entries(builder), sbx_tree_measure(builder),
            count_entries(builder) > 0 ? sbx_tree_measure(builder) : 0);
    return sbx_json_print_array(rows);
}

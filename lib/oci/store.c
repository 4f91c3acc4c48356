#include "oci/store.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"

#define REFRESHED_ANNOTATION "io.libsandbox.refreshed"

enum {
    FORMAT_VERSION = 1
};

char *sbx_store_path(const char *store, const char *folder, const char *digest)
{
    return g_build_filename(store, folder, sbx_digest_get_hex(digest), NULL);
}

static gboolean check_version(const char *store, GError **error)
{
    g_autofree char *path = g_build_filename(store, "store.json", NULL);
    if (!g_file_test(path, G_FILE_TEST_EXISTS))
        return TRUE;
    g_autoptr(JsonObject) marker = sbx_json_read_versioned(path, FORMAT_VERSION, error);
    return marker != NULL;
}

static gboolean write_if_missing(const char *store, const char *name, const char *text,
                                 GError **error)
{
    g_autofree char *path = g_build_filename(store, name, NULL);
    return g_file_test(path, G_FILE_TEST_EXISTS) || sbx_file_replace(path, text, -1, 0644, error);
}

/* Returns the folder whose lock says who uses the store. */
static char *prepare(const char *store, SbxWait wait, GError **error)
{
    g_autofree char *blobs = g_build_filename(store, SBX_STORE_BLOBS, NULL);
    g_autofree char *marker = g_strdup_printf("{\"version\": %d}\n", FORMAT_VERSION);
    if (!check_version(store, error) || !sbx_dir_make(blobs, 0755, error))
        return NULL;
    sbx_autofd int lock = sbx_lock_take(store, wait, error);
    if (lock < 0 || !write_if_missing(store, "store.json", marker, error) ||
        !write_if_missing(store, "oci-layout", "{\"imageLayoutVersion\": \"1.0.0\"}\n", error) ||
        !write_if_missing(store, "index.json", "{\"schemaVersion\": 2, \"manifests\": []}\n",
                          error))
        return NULL;
    return g_steal_pointer(&blobs);
}

int sbx_store_hold(const char *store, SbxWait wait, GError **error)
{
    g_autofree char *folder = prepare(store, wait, error);
    return folder ? sbx_lock_share(folder, wait, error) : -1;
}

int sbx_store_seize(const char *store, SbxWait wait, GError **error)
{
    g_autofree char *folder = prepare(store, wait, error);
    return folder ? sbx_lock_take(folder, wait, error) : -1;
}

int sbx_store_lock_work(const char *store, const char *work, SbxWait wait, GError **error)
{
    g_autofree char *digest = sbx_digest_text(work);
    g_autofree char *path = sbx_store_path(store, SBX_STORE_LOCKS, digest);
    return sbx_dir_make(path, 0755, error) ? sbx_lock_take(path, wait, error) : -1;
}

gboolean sbx_store_has(const char *store, const char *folder, const char *digest)
{
    g_autofree char *path = sbx_store_path(store, folder, digest);
    return access(path, F_OK) == 0;
}

gboolean sbx_store_commit(const char *store, const char *folder, const char *digest,
                          const char *draft, GError **error)
{
    g_autofree char *parent = g_build_filename(store, folder, NULL);
    g_autofree char *path = sbx_store_path(store, folder, digest);
    return sbx_dir_make(parent, 0755, error) && sbx_file_commit(draft, path, error);
}

JsonObject *sbx_descriptor_new(const char *media_type, const char *digest, gint64 size)
{
    JsonObject *descriptor = json_object_new();
    json_object_set_string_member(descriptor, "mediaType", media_type);
    json_object_set_string_member(descriptor, "digest", digest);
    json_object_set_int_member(descriptor, "size", size);
    return descriptor;
}

JsonObject *sbx_store_take_blob(const char *store, const char *file, const char *media_type,
                                SbxWait wait, GError **error)
{
    struct stat info = {0};
    stat(file, &info);
    g_autofree char *digest = sbx_digest_file(file, wait, error);
    return digest && sbx_store_commit(store, SBX_STORE_BLOBS, digest, file, error)
               ? sbx_descriptor_new(media_type, digest, info.st_size)
               : NULL;
}

JsonObject *sbx_store_add_blob(const char *store, const char *text, gsize size,
                               const char *media_type, GError **error)
{
    g_autofree char *digest = sbx_digest_bytes(text, size);
    g_autofree char *path = sbx_store_path(store, SBX_STORE_BLOBS, digest);
    g_autoptr(GBytes) old = sbx_store_read_blob(store, digest, NULL);
    return old || sbx_file_replace(path, text, (gssize)size, 0644, error)
               ? sbx_descriptor_new(media_type, digest, (gint64)size)
               : NULL;
}

GBytes *sbx_store_read_blob(const char *store, const char *digest, GError **error)
{
    if (!sbx_digest_is_valid(digest)) {
        sbx_error_set(error, SBX_ERROR_INVALID, "an image in %s has a malformed digest", store);
        return NULL;
    }
    g_autofree char *path = sbx_store_path(store, SBX_STORE_BLOBS, digest);
    gsize size = 0;
    g_autofree char *text = sbx_file_read(path, SBX_DOCUMENT_MAX, &size, error);
    g_autofree char *actual = text ? sbx_digest_bytes(text, size) : NULL;
    if (actual && g_str_equal(actual, digest))
        return g_bytes_new_take(g_steal_pointer(&text), size);
    if (actual)
        sbx_error_set(error, SBX_ERROR_INVALID, "%s does not match its digest", path);
    return NULL;
}

static const char *get_name(JsonObject *descriptor)
{
    return sbx_json_get_string(sbx_json_get_object(descriptor, "annotations"), SBX_NAME_ANNOTATION);
}

static JsonObject *read_index(const char *path, GError **error)
{
    g_autoptr(JsonObject) index = sbx_json_read(path, error);
    g_autoptr(GPtrArray) manifests = sbx_json_dup_objects(index, "manifests");
    if (index && !manifests)
        sbx_error_set(error, SBX_ERROR_INVALID, "%s is not an OCI index", path);
    return manifests ? g_steal_pointer(&index) : NULL;
}

JsonObject *sbx_store_list_names(const char *store, GError **error)
{
    g_autofree char *path = g_build_filename(store, "index.json", NULL);
    if (!check_version(store, error))
        return NULL;
    g_autoptr(JsonObject) index =
        access(path, F_OK) < 0 && errno == ENOENT ? json_object_new() : read_index(path, error);
    JsonObject *names = index ? json_object_new() : NULL;
    JsonObject *descriptor = NULL;
    for (guint i = 0; (descriptor = sbx_json_object_at(index, "manifests", i)); i++) {
        const char *digest = sbx_json_get_string(descriptor, "digest");
        if (sbx_digest_is_valid(digest))
            json_object_set_string_member(
                names, get_name(descriptor) ? get_name(descriptor) : digest, digest);
    }
    return names;
}

char *sbx_store_resolve(const char *store, const char *name, GError **error)
{
    g_autoptr(JsonObject) names = sbx_store_list_names(store, error);
    if (names && !sbx_json_get_string(names, name))
        sbx_error_set(error, SBX_ERROR_NOT_FOUND, "the store has no image %s", name);
    return g_strdup(sbx_json_get_string(names, name));
}

static gboolean write_name(const char *store, const char *name, JsonObject *descriptor,
                           const char *refreshed, SbxWait wait, GError **error)
{
    g_autofree char *path = g_build_filename(store, "index.json", NULL);
    sbx_autofd int lock = sbx_lock_take(store, wait, error);
    g_autoptr(JsonObject) index = lock < 0 ? NULL : read_index(path, error);
    if (!index)
        return FALSE;
    JsonArray *manifests = json_object_get_array_member(index, "manifests");
    for (guint i = json_array_get_length(manifests); i-- > 0;) {
        JsonObject *old = json_array_get_object_element(manifests, i);
        if (g_strcmp0(get_name(old) ? get_name(old) : sbx_json_get_string(old, "digest"), name) ==
            0)
            json_array_remove_element(manifests, i);
    }
    if (descriptor) {
        JsonObject *entry = sbx_json_append_object(manifests);
        sbx_json_copy_members(entry, descriptor, "mediaType digest size");
        JsonObject *annotations = sbx_json_add_object(entry, "annotations");
        json_object_set_string_member(annotations, SBX_NAME_ANNOTATION, name);
        if (refreshed)
            json_object_set_string_member(annotations, REFRESHED_ANNOTATION, refreshed);
    }
    return sbx_json_write(path, index, 0644, error);
}

gboolean sbx_store_name(const char *store, const char *name, JsonObject *descriptor, SbxWait wait,
                        GError **error)
{
    return write_name(store, name, descriptor, NULL, wait, error);
}

gboolean sbx_store_name_refreshed(const char *store, const char *name, JsonObject *descriptor,
                                  SbxWait wait, GError **error)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *text = g_date_time_format_iso8601(now);
    return write_name(store, name, descriptor, text, wait, error);
}

gint64 sbx_store_read_refresh_time(const char *store, const char *name)
{
    g_autofree char *path = g_build_filename(store, "index.json", NULL);
    g_autoptr(JsonObject) index = read_index(path, NULL);
    JsonObject *entry = NULL;
    for (guint i = 0; (entry = sbx_json_object_at(index, "manifests", i)); i++)
        if (g_strcmp0(get_name(entry), name) == 0)
            break;
    const char *text =
        sbx_json_get_string(sbx_json_get_object(entry, "annotations"), REFRESHED_ANNOTATION);
    g_autoptr(GDateTime) time = text ? g_date_time_new_from_iso8601(text, NULL) : NULL;
    return time ? g_date_time_to_unix(time) * G_USEC_PER_SEC + g_date_time_get_microsecond(time)
                : 0;
}

void sbx_store_add_home(const SbxPaths *paths)
{
    g_autofree char *folder = g_build_filename(paths->store, SBX_STORE_HOMES, NULL);
    g_autofree char *digest = sbx_digest_text(paths->state);
    g_autofree char *link = sbx_store_path(paths->store, SBX_STORE_HOMES, digest);
    if (sbx_dir_make(folder, 0755, NULL) && symlink(paths->state, link) == 0)
        sbx_file_commit(folder, folder, NULL);
}

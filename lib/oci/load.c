/* Reads images from an OCI layout, or from a file of `docker save`. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/scratch.h"
#include "base/text.h"
#include "oci/compress.h"
#include "oci/tar.h"
#include "oci/transfer.h"

enum {
    MEMBERS_MAX = 10000
};

/* A folder, or else a tar file's members, which are saved under names of our own. */
typedef struct {
    const char *folder;
    SbxScratch *scratch;
    GHashTable *members;
    GHashTable *layers; /* of `docker save`: from a digest to its member */
    const SbxStoreTask *job;
} Source;

static gboolean save_member(const SbxTarEntry *entry, void *data, GError **error)
{
    Source *source = data;
    const char *symlink = archive_entry_symlink(entry->header);
    if (entry->index >= MEMBERS_MAX)
        return sbx_fail(error, SBX_ERROR_INVALID, "it has too many files to be a saved image");
    if (entry->hardlink || symlink) {
        /* `docker save` links a layer that comes twice. */
        g_autofree char *folder = g_path_get_dirname(entry->path);
        g_autofree char *from = g_build_filename("/", entry->hardlink ? "" : folder, NULL);
        g_autofree char *target =
            g_canonicalize_filename(entry->hardlink ? entry->hardlink : symlink, from);
        g_hash_table_insert(source->members, g_strdup(entry->path),
                            g_strconcat("@", target + 1, NULL));
        return TRUE;
    }
    if (archive_entry_filetype(entry->header) != AE_IFREG)
        return TRUE;
    char *path = g_strdup_printf("%s/%u", source->scratch->path, entry->index);
    g_hash_table_insert(source->members, g_strdup(entry->path), path);
    return sbx_tar_entry_save(entry, path, error);
}

static char *find_member(const Source *source, const char *name, GError **error)
{
    g_autofree char *clean = g_canonicalize_filename(name ? name : "", "/");
    const char *saved = g_hash_table_lookup(source->members, clean + 1);
    if (saved && *saved == '@')
        saved = g_hash_table_lookup(source->members, saved + 1);
    g_autofree char *path =
        source->folder ? g_build_filename(source->folder, clean, NULL) : g_strdup(saved);
    if (path && *path == '/' && g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return g_steal_pointer(&path);
    sbx_error_set(error, SBX_ERROR_INVALID, "it lacks %s", clean + 1);
    return NULL;
}

static char *find_blob(const Source *source, const char *digest, GError **error)
{
    g_autofree char *name = sbx_store_path("", SBX_STORE_BLOBS, digest);
    const char *listed = g_hash_table_lookup(source->layers, digest);
    return find_member(source, listed ? listed : name, error);
}

static GBytes *read_file(char *taken_path, GError **error)
{
    g_autofree char *path = taken_path;
    gsize size = 0;
    char *text = path ? sbx_file_read(path, SBX_DOCUMENT_MAX, &size, error) : NULL;
    return text ? g_bytes_new_take(text, size) : NULL;
}

static GBytes *read_blob(const char *digest, gboolean is_manifest, void *source, GError **error)
{
    g_autoptr(GBytes) bytes = read_file(find_blob(source, digest, error), error);
    g_autofree char *actual =
        bytes ? sbx_digest_bytes(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes)) : NULL;
    return actual && sbx_check_digest(actual, digest, error) ? g_steal_pointer(&bytes) : NULL;
}

static gboolean write_piece(const guint8 *piece, gsize size, void *fd, GError **error)
{
    return sbx_fd_write_all(*(int *)fd, piece, size) || sbx_fail_errno(error, "cannot store it");
}

static gboolean copy_layer(const char *digest, guint64 size, const char *path, void *data,
                           GError **error)
{
    const Source *source = data;
    g_autofree char *from = find_blob(source, digest, error);
    if (!from || (!source->folder && link(from, path) == 0))
        return from != NULL;
    sbx_autofd int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    return fd < 0 ? sbx_fail_errno(error, "cannot write %s", path)
                  : sbx_file_scan(from, write_piece, &fd, source->job->wait, error);
}

/* Wraps it in an object, since it may be an array. */
static JsonObject *read_json(const Source *source, const char *name, GError **error)
{
    g_autofree char *path = find_member(source, name, error);
    g_autofree char *text = path ? sbx_file_read_text(path, SBX_DOCUMENT_MAX, error) : NULL;
    g_autofree char *wrapped = text ? g_strconcat("{\"all\":", text, "}", NULL) : NULL;
    JsonObject *object = wrapped ? sbx_json_parse(wrapped, error) : NULL;
    if (wrapped && !object)
        sbx_error_add_prefix(error, "its %s", name);
    return object;
}

static gboolean add_image(Source *source, GBytes *manifest, GPtrArray *images, GError **error)
{
    g_autoptr(SbxImage) image = sbx_image_read(manifest, read_blob, source, error);
    if (!image || !sbx_image_take_in(image, copy_layer, source, source->job, error))
        return FALSE;
    g_ptr_array_add(images, g_steal_pointer(&image));
    return TRUE;
}

static const char *get_name(JsonObject *descriptor)
{
    JsonObject *annotations = sbx_json_get_object(descriptor, "annotations");
    return sbx_json_get_string_or(annotations, "io.containerd.image.name",
                                  sbx_json_get_string_or(annotations, SBX_NAME_ANNOTATION, ""));
}

static gboolean read_layout(Source *source, GPtrArray *images, GPtrArray *names, GError **error)
{
    g_autoptr(JsonObject) file = read_json(source, "index.json", error);
    JsonObject *index = sbx_json_get_object(file, "all");
    JsonObject *entry = NULL;
    for (guint i = 0; (entry = sbx_json_object_at(index, "manifests", i)); i++) {
        /* Unnamed entries with platforms are one image's. */
        gboolean is_one = !*get_name(entry) && sbx_json_get(entry, "platform");
        const char *digest = sbx_json_get_string(entry, "digest");
        if (!sbx_digest_is_valid(digest))
            return sbx_fail(error, SBX_ERROR_INVALID, "its index has a digest that is not SHA-256");
        g_autoptr(GBytes) manifest =
            is_one ? read_file(find_member(source, "index.json", error), error)
                   : read_blob(digest, TRUE, source, error);
        if (!manifest || !add_image(source, manifest, images, error))
            return FALSE;
        sbx_strings_add(names, get_name(entry), NULL);
        if (is_one)
            break;
    }
    return file != NULL;
}

static JsonObject *describe_member(Source *source, const char *name, const char *type,
                                   GError **error)
{
    g_autofree char *path = find_member(source, name, error);
    g_autofree char *digest = path ? sbx_digest_file(path, source->job->wait, error) : NULL;
    if (!digest)
        return NULL;
    /* A config is named for its digest. */
    g_autofree char *base = g_path_get_basename(name);
    g_autofree char *stated =
        g_strdup_printf(SBX_DIGEST_PREFIX "%.*s", (int)strcspn(base, "."), base);
    if (type && sbx_digest_is_valid(stated) && !sbx_check_digest(digest, stated, error))
        return NULL;
    struct stat info = {0};
    char magic[2] = "";
    sbx_autofd int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fstat(fd, &info) < 0 || read(fd, magic, sizeof magic) < 0) {
        sbx_error_set_errno(error, "cannot read %s", name);
        return NULL;
    }
    g_hash_table_insert(source->layers, g_strdup(digest), g_strdup(name));
    return sbx_descriptor_new(type                                ? type
                              : memcmp(magic, "\x1f\x8b", 2) == 0 ? SBX_MEDIA_LAYER "+gzip"
                              : memcmp(magic, "\x28\xb5", 2) == 0 ? SBX_MEDIA_LAYER "+zstd"
                                                                  : SBX_MEDIA_LAYER,
                              digest, info.st_size);
}

/* Older versions of Docker save no manifest. */
static GBytes *make_manifest(Source *source, JsonObject *saved, GError **error)
{
    g_autoptr(JsonObject) manifest = json_object_new();
    json_object_set_int_member(manifest, "schemaVersion", 2);
    json_object_set_string_member(manifest, "mediaType", SBX_MEDIA_MANIFEST);
    JsonObject *part =
        describe_member(source, sbx_json_get_string(saved, "Config"), SBX_MEDIA_CONFIG, error);
    if (part)
        json_object_set_object_member(manifest, "config", part);
    JsonArray *layers = sbx_json_add_array(manifest, "layers");
    for (guint i = 0; part && i < sbx_json_count(saved, "Layers"); i++)
        if ((part = describe_member(source, sbx_json_string_at(saved, "Layers", i), NULL, error)))
            json_array_add_object_element(layers, part);
    char *text = part ? sbx_json_print_sorted(manifest) : NULL;
    return text ? g_bytes_new_take(text, strlen(text)) : NULL;
}

static gboolean read_saved(Source *source, GPtrArray *images, GPtrArray *names, GError **error)
{
    g_autoptr(JsonObject) file = read_json(source, "manifest.json", error);
    JsonObject *saved = NULL;
    for (guint i = 0; (saved = sbx_json_object_at(file, "all", i)); i++) {
        g_autoptr(GBytes) manifest = make_manifest(source, saved, error);
        for (guint tag = 0; tag < MAX(sbx_json_count(saved, "RepoTags"), 1); tag++) {
            const char *name = sbx_json_string_at(saved, "RepoTags", tag);
            if (!manifest || !add_image(source, manifest, images, error))
                return FALSE;
            sbx_strings_add(names, name ? name : "", NULL);
        }
    }
    return file != NULL;
}

static gboolean read_source(Source *source, GPtrArray *images, GPtrArray *names, GError **error)
{
    g_autofree char *index = find_member(source, "index.json", NULL);
    g_autofree char *saved = find_member(source, "manifest.json", NULL);
    if (index ? !read_layout(source, images, names, error)
              : saved && !read_saved(source, images, names, error))
        return FALSE;
    return images->len > 0 || sbx_fail(error, SBX_ERROR_INVALID,
                                       "it holds no image, as an OCI layout or from docker save");
}

GPtrArray *sbx_images_read_archive(const char *path, GPtrArray *names, const SbxStoreTask *job,
                                   GError **error)
{
    g_autoptr(SbxScratch) scratch = sbx_scratch_new(job->store, error);
    g_autoptr(GHashTable) members = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GHashTable) layers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GPtrArray) images = g_ptr_array_new_with_free_func((GDestroyNotify)sbx_image_free);
    g_autofree char *real = sbx_path_resolve(path);
    Source source = {g_file_test(path, G_FILE_TEST_IS_DIR) ? real : NULL, scratch, members, layers,
                     job};
    if (!scratch)
        return NULL;
    if (access(path, R_OK) < 0)
        sbx_error_set(error, SBX_ERROR_NOT_FOUND, "%s", strerrordesc_np(errno));
    else if ((source.folder || sbx_tar_read(path, save_member, &source, NULL, job->wait, error)) &&
             read_source(&source, images, names, error))
        return g_steal_pointer(&images);
    sbx_error_add_prefix(error, "cannot load %s", path);
    return NULL;
}

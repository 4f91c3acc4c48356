#include "oci/image.h"

#include <string.h>

#include "base/arch.h"
#include "base/error.h"
#include "base/text.h"

enum {
    LAYERS_MAX = 512,
    INDEX_DEPTH_MAX = 4,
};

static void clear_image(void *data)
{
    SbxImage *image = data;
    g_free(image->digest);
    g_clear_pointer(&image->descriptor, json_object_unref);
    g_clear_pointer(&image->manifest_bytes, g_bytes_unref);
    g_clear_pointer(&image->document_bytes, g_bytes_unref);
    g_clear_pointer(&image->manifest, json_object_unref);
    g_clear_pointer(&image->document, json_object_unref);
    g_clear_pointer(&image->environment, g_ptr_array_unref);
}

SbxImage *sbx_image_ref(SbxImage *image)
{
    return g_atomic_rc_box_acquire(image);
}

void sbx_image_free(SbxImage *image)
{
    g_atomic_rc_box_release_full(image, clear_image);
}

guint sbx_image_count_layers(const SbxImage *image)
{
    return sbx_json_count(image->manifest, "layers");
}

const char *sbx_image_get_layer(const SbxImage *image, guint index)
{
    return sbx_json_get_string(sbx_json_object_at(image->manifest, "layers", index), "digest");
}

guint64 sbx_image_get_layer_size(const SbxImage *image, guint index)
{
    return (guint64)sbx_json_get_int(sbx_json_object_at(image->manifest, "layers", index), "size",
                                     -1);
}

const char *sbx_image_get_diff_id(const SbxImage *image, guint index)
{
    return sbx_json_string_at(sbx_json_get_object(image->document, "rootfs"), "diff_ids", index);
}

gboolean sbx_image_has_layers(const SbxImage *image, const char *store)
{
    for (guint i = 0; i < sbx_image_count_layers(image); i++)
        if (!sbx_store_has(store, SBX_STORE_BLOBS, sbx_image_get_layer(image, i)))
            return FALSE;
    return TRUE;
}

static JsonObject *parse(GBytes *bytes, const char *what, GError **error)
{
    gsize size = 0;
    const char *data = g_bytes_get_data(bytes, &size);
    g_autofree char *text = g_strndup(data ? data : "", size);
    JsonObject *object = sbx_json_parse(text, error);
    if (!object)
        sbx_error_add_prefix(error, "its %s", what);
    return object;
}

/* One that does not say is taken to fit. */
static gboolean fits_this_machine(JsonObject *platform)
{
    return g_str_equal(sbx_json_get_string_or(platform, "os", "linux"), "linux") &&
           g_str_equal(sbx_json_get_string_or(platform, "architecture", sbx_arch.oci),
                       sbx_arch.oci);
}

static const char *choose_manifest(JsonObject *index, GError **error)
{
    g_autoptr(GString) others = g_string_new(NULL);
    const char *chosen = NULL;
    JsonObject *entry = NULL;
    for (guint i = 0; (entry = sbx_json_object_at(index, "manifests", i)); i++) {
        JsonObject *platform = sbx_json_get_object(entry, "platform");
        /* A variant needs a newer processor than the plain one. */
        if (fits_this_machine(platform) && (!chosen || !sbx_json_get(platform, "variant")))
            chosen = sbx_json_get_string(entry, "digest");
        if (chosen && !sbx_json_get(platform, "variant"))
            break;
        g_string_append_printf(others, " %s/%s", sbx_json_get_string_or(platform, "os", "?"),
                               sbx_json_get_string_or(platform, "architecture", "?"));
    }
    if (!sbx_digest_is_valid(chosen)) {
        sbx_error_set(error, SBX_ERROR_INVALID, "it has no image for linux/%s, only for:%s",
                      sbx_arch.oci, others->str);
        return NULL;
    }
    return chosen;
}

static gboolean check_manifest(const SbxImage *image, GError **error)
{
    JsonObject *config = sbx_json_get_object(image->manifest, "config");
    const char *type = sbx_json_get_string_or(config, "mediaType", SBX_MEDIA_CONFIG);
    if (sbx_json_get_int(image->manifest, "schemaVersion", 0) != 2)
        return sbx_fail(error, SBX_ERROR_INVALID, "its manifest is not of schema 2");
    if (!sbx_text_is_one_of(type,
                            SBX_MEDIA_CONFIG " application/vnd.docker.container.image.v1+json"))
        return sbx_fail(error, SBX_ERROR_INVALID, "it is no image, but an artifact of the type %s",
                        type);
    if (sbx_image_count_layers(image) > LAYERS_MAX)
        return sbx_fail(error, SBX_ERROR_LIMIT, "it is over the limit of %d layers", LAYERS_MAX);
    gboolean is_sound = sbx_digest_is_valid(sbx_json_get_string(config, "digest"));
    for (guint i = 0; i < sbx_image_count_layers(image); i++)
        is_sound &= sbx_digest_is_valid(sbx_image_get_layer(image, i)) &&
                    sbx_image_get_layer_size(image, i) < (guint64)1 << 50;
    return is_sound ||
           sbx_fail(error, SBX_ERROR_INVALID,
                    "its manifest has a malformed size, or a digest that is not SHA-256");
}

static gboolean check_document(const SbxImage *image, GError **error)
{
    if (!fits_this_machine(image->document))
        return sbx_fail(error, SBX_ERROR_INVALID, "it is for %s/%s, and this machine is linux/%s",
                        sbx_json_get_string_or(image->document, "os", "?"),
                        sbx_json_get_string_or(image->document, "architecture", "?"), sbx_arch.oci);
    for (guint i = 0; i < sbx_image_count_layers(image); i++)
        if (!sbx_digest_is_valid(sbx_image_get_diff_id(image, i)))
            return sbx_fail(error, SBX_ERROR_INVALID, "its config has no digest for layer %u",
                            i + 1);
    return TRUE;
}

static void read_config(SbxImage *image)
{
    gsize size = 0;
    const void *data = g_bytes_get_data(image->manifest_bytes, &size);
    image->digest = sbx_digest_bytes(data, size);
    image->descriptor =
        sbx_descriptor_new(sbx_json_get_string_or(image->manifest, "mediaType", SBX_MEDIA_MANIFEST),
                           image->digest, (gint64)size);
    image->config = sbx_json_get_object(image->document, "config");
    image->annotations = sbx_json_get_object(image->manifest, "annotations");
    image->user = sbx_json_get_string_or(image->config, "User", "0");
    image->workdir = sbx_json_get_string_or(image->config, "WorkingDir", "/");
    image->environment = sbx_strings_new();
    const char *entry = NULL;
    for (guint i = 0; (entry = sbx_json_string_at(image->config, "Env", i)); i++)
        if (strchr(entry, '='))
            sbx_strings_add(image->environment, entry, NULL);
}

static SbxImage *read_nested(GBytes *bytes, guint depth, SbxReadBlobFunc read, void *data,
                             GError **error)
{
    g_autoptr(SbxImage) image = g_atomic_rc_box_new0(SbxImage);
    image->manifest_bytes = g_bytes_ref(bytes);
    if (!(image->manifest = parse(bytes, "manifest", error)))
        return NULL;
    if (sbx_json_get(image->manifest, "manifests") && depth < INDEX_DEPTH_MAX) {
        const char *digest = choose_manifest(image->manifest, error);
        g_autoptr(GBytes) inner = digest ? read(digest, TRUE, data, error) : NULL;
        return inner ? read_nested(inner, depth + 1, read, data, error) : NULL;
    }
    const char *digest =
        sbx_json_get_string(sbx_json_get_object(image->manifest, "config"), "digest");
    if (!check_manifest(image, error) ||
        !(image->document_bytes = read(digest, FALSE, data, error)) ||
        !(image->document = parse(image->document_bytes, "config", error)) ||
        !check_document(image, error))
        return NULL;
    read_config(image);
    return g_steal_pointer(&image);
}

SbxImage *sbx_image_read(GBytes *bytes, SbxReadBlobFunc read, void *data, GError **error)
{
    return read_nested(bytes, 0, read, data, error);
}

static GBytes *read_stored(const char *digest, gboolean is_manifest, void *store, GError **error)
{
    return sbx_store_read_blob(store, digest, error);
}

SbxImage *sbx_image_load(const char *store, const char *digest, GError **error)
{
    g_autoptr(GBytes) bytes = sbx_store_read_blob(store, digest, error);
    return bytes ? sbx_image_read(bytes, read_stored, (void *)store, error) : NULL;
}

static gboolean save_bytes(const char *store, GBytes *bytes, GError **error)
{
    g_autoptr(JsonObject) descriptor = sbx_store_add_blob(store, g_bytes_get_data(bytes, NULL),
                                                          g_bytes_get_size(bytes), "", error);
    return descriptor != NULL;
}

gboolean sbx_image_save(const SbxImage *image, const char *store, GError **error)
{
    return save_bytes(store, image->document_bytes, error) &&
           save_bytes(store, image->manifest_bytes, error);
}

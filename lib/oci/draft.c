/* Builds a new image from layers and a config. */
#include <string.h>

#include "base/arch.h"
#include "base/file.h"
#include "oci/compress.h"
#include "oci/image.h"

/* A layer of this size or more is compressed for speed. */
#define LARGE_LAYER ((guint64)64 << 20)

SbxImageDraft *sbx_image_draft_new(JsonObject *config)
{
    SbxImageDraft draft = {json_object_new(), json_object_new(), sbx_json_copy(config)};
    json_object_set_int_member(draft.manifest, "schemaVersion", 2);
    json_object_set_string_member(draft.manifest, "mediaType", SBX_MEDIA_MANIFEST);
    sbx_json_add_array(draft.manifest, "layers");
    draft.annotations = sbx_json_add_object(draft.manifest, "annotations");
    json_object_set_string_member(draft.document, "architecture", sbx_arch.oci);
    json_object_set_string_member(draft.document, "os", "linux");
    json_object_set_object_member(draft.document, "config", draft.config);
    JsonObject *rootfs = sbx_json_add_object(draft.document, "rootfs");
    json_object_set_string_member(rootfs, "type", "layers");
    sbx_json_add_array(rootfs, "diff_ids");
    return g_memdup2(&draft, sizeof draft);
}

void sbx_image_draft_free(SbxImageDraft *draft)
{
    json_object_unref(draft->manifest);
    json_object_unref(draft->document);
    g_free(draft);
}

static void add_layer(SbxImageDraft *draft, JsonObject *descriptor, const char *diff_id)
{
    /* Docker's types name the same formats. */
    const char *type = sbx_json_get_string_or(descriptor, "mediaType", "");
    JsonObject *layer = sbx_json_append_object(sbx_json_ensure_array(draft->manifest, "layers"));
    json_object_set_string_member(layer, "mediaType",
                                  g_str_has_suffix(type, "gzip")   ? SBX_MEDIA_LAYER "+gzip"
                                  : g_str_has_suffix(type, "zstd") ? SBX_MEDIA_LAYER "+zstd"
                                                                   : SBX_MEDIA_LAYER);
    sbx_json_copy_members(layer, descriptor, "digest size");
    json_array_add_string_element(
        sbx_json_ensure_array(sbx_json_get_object(draft->document, "rootfs"), "diff_ids"), diff_id);
}

void sbx_image_draft_add_layers(SbxImageDraft *draft, const SbxImage *image, guint first)
{
    for (guint i = first; i < sbx_image_count_layers(image); i++)
        add_layer(draft, sbx_json_object_at(image->manifest, "layers", i),
                  sbx_image_get_diff_id(image, i));
}

gboolean sbx_image_draft_add_tar(SbxImageDraft *draft, const char *tar, const SbxStoreTask *job,
                                 GError **error)
{
    g_autofree char *blob = g_strconcat(tar, ".blob", NULL);
    gboolean as_zstd = sbx_tree_measure(tar) > LARGE_LAYER;
    g_autofree char *diff_id = sbx_digest_file(tar, job->wait, error);
    g_autoptr(JsonObject) layer =
        diff_id && sbx_compress_file(tar, blob, as_zstd, job->wait, error)
            ? sbx_store_take_blob(job->store, blob, as_zstd ? "zstd" : "gzip", job->wait, error)
            : NULL;
    if (layer)
        add_layer(draft, layer, diff_id);
    return layer != NULL;
}

static JsonObject *store_json(const char *store, JsonObject *object, const char *media_type,
                              GError **error)
{
    g_autofree char *text = sbx_json_print_sorted(object);
    return sbx_store_add_blob(store, text, strlen(text), media_type, error);
}

SbxImage *sbx_image_draft_store(SbxImageDraft *draft, const char *store, GError **error)
{
    JsonObject *config = store_json(store, draft->document, SBX_MEDIA_CONFIG, error);
    if (!config)
        return NULL;
    json_object_set_object_member(draft->manifest, "config", config);
    g_autoptr(JsonObject) manifest = store_json(store, draft->manifest, SBX_MEDIA_MANIFEST, error);
    return manifest ? sbx_image_load(store, sbx_json_get_string(manifest, "digest"), error) : NULL;
}

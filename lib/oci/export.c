/* Writes an image as an OCI layout in a tar file. */
#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "oci/digest.h"
#include "oci/tar.h"
#include "oci/transfer.h"

static gboolean write_layout(const SbxImage *image, const char *name, SbxTarWriter *writer,
                             const char *store, GError **error)
{
    g_autoptr(JsonObject) index = json_object_new();
    JsonObject *descriptor = sbx_json_copy(image->descriptor);
    json_object_set_string_member(sbx_json_ensure_object(descriptor, "annotations"),
                                  SBX_NAME_ANNOTATION, name);
    json_object_set_int_member(index, "schemaVersion", 2);
    json_array_add_object_element(sbx_json_add_array(index, "manifests"), descriptor);
    g_autofree char *text = sbx_json_print_object(index);
    g_autoptr(GPtrArray) digests = sbx_strings_new();
    sbx_strings_add(digests, image->digest,
                    sbx_json_get_string(sbx_json_get_object(image->manifest, "config"), "digest"),
                    NULL);
    for (guint i = 0; i < sbx_image_count_layers(image); i++)
        sbx_strings_add_once(digests, sbx_image_get_layer(image, i));
    gboolean is_written =
        sbx_tar_add_bytes(writer, "oci-layout", "{\"imageLayoutVersion\":\"1.0.0\"}", -1, error) &&
        sbx_tar_add_bytes(writer, "index.json", text, -1, error);
    for (guint i = 0; is_written && i < digests->len; i++) {
        g_autofree char *inner =
            g_build_filename(SBX_STORE_BLOBS, sbx_digest_get_hex(digests->pdata[i]), NULL);
        g_autofree char *path = sbx_store_path(store, SBX_STORE_BLOBS, digests->pdata[i]);
        is_written = sbx_tar_add_path(writer, inner, path, 0, error);
    }
    return is_written && sbx_tar_writer_finish(writer, error);
}

gboolean sbx_image_export(const SbxImage *image, const char *name, const char *path,
                          const SbxStoreTask *job, GError **error)
{
    g_autofree char *draft = g_strdup_printf("%s.%08x", path, g_random_int());
    g_autofree char *folder = g_path_get_dirname(path);
    if (access(folder, W_OK) < 0)
        return sbx_fail_errno(error, "cannot write %s", path);
    g_autoptr(SbxTarWriter) writer = sbx_tar_writer_new(draft, job->wait, error);
    gboolean is_written = writer && write_layout(image, name, writer, job->store, error) &&
                          sbx_file_commit(draft, path, error);
    unlink(draft);
    return is_written || sbx_fail_prefix(error, "%s", path);
}

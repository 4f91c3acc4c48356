/* Uploads an image to a registry. */
#include <string.h>

#include "base/error.h"
#include "oci/registry.h"
#include "oci/transfer.h"

static void show_sent(guint64 bytes, void *meter)
{
    sbx_meter_show(meter, bytes);
}

static gboolean upload(SbxRegistry *registry, const char *digest, GBytes *content, SbxMeter *meter,
                       GError **error)
{
    g_autofree char *existing = g_strconcat("blobs/", digest, NULL);
    g_auto(SbxResponse) answer = {0};
    if (sbx_registry_request(registry, (SbxFetch){"HEAD", existing}, &answer, error))
        return TRUE;
    if (!sbx_error_is(*error, SBX_ERROR_NOT_FOUND))
        return FALSE;
    g_clear_error(error);
    g_autoptr(GBytes) nothing = g_bytes_new(NULL, 0);
    const char *headers[] = {"Content-Type: application/octet-stream", NULL};
    if (!sbx_registry_request(registry, (SbxFetch){"POST", "blobs/uploads/", headers, nothing},
                              &answer, error))
        return FALSE;
    if (!answer.location)
        return sbx_fail(error, SBX_ERROR_FAILED, "the registry names no place for an upload");
    g_autofree char *url = g_strconcat(answer.location, strchr(answer.location, '?') ? "&" : "?",
                                       "digest=", digest, NULL);
    return sbx_registry_request(
        registry, (SbxFetch){"PUT", url, headers, content, .sent = show_sent, .data = meter},
        &answer, error);
}

static gboolean upload_layers(SbxRegistry *registry, const SbxImage *image, const char *store,
                              SbxMeter *meter, GError **error)
{
    for (guint i = 0; i < sbx_image_count_layers(image); i++)
        meter->total += sbx_image_get_layer_size(image, i);
    for (guint i = 0; i < sbx_image_count_layers(image); i++) {
        const char *digest = sbx_image_get_layer(image, i);
        g_autofree char *path = sbx_store_path(store, SBX_STORE_BLOBS, digest);
        g_autoptr(GMappedFile) file = g_mapped_file_new(path, FALSE, NULL);
        if (!file)
            return sbx_fail_errno(error, "cannot read %s", path);
        g_autoptr(GBytes) content = g_mapped_file_get_bytes(file);
        if (!upload(registry, digest, content, meter, error))
            return FALSE;
        meter->done += g_bytes_get_size(content);
        sbx_meter_show(meter, 0);
    }
    return TRUE;
}

gboolean sbx_image_push(const SbxImage *image, const SbxReference *destination,
                        const SbxStoreTask *job, GError **error)
{
    g_autoptr(SbxRegistry) registry = sbx_registry_new(destination, TRUE, job, error);
    g_autofree char *task = g_strconcat("Pushing ", destination->name, NULL);
    SbxMeter meter = {job->reporter, task};
    const char *config =
        sbx_json_get_string(sbx_json_get_object(image->manifest, "config"), "digest");
    g_autofree char *url =
        g_strconcat("manifests/", destination->tag ? destination->tag : image->digest, NULL);
    g_autofree char *type =
        g_strconcat("Content-Type: ",
                    strstr(sbx_json_get_string(image->descriptor, "mediaType"), "docker")
                        ? "application/vnd.docker.distribution.manifest.v2+json"
                        : SBX_MEDIA_MANIFEST,
                    NULL);
    SbxFetch last = {"PUT", url, (const char *[]){type, NULL}, image->manifest_bytes};
    g_auto(SbxResponse) answer = {0};
    return (registry &&
            (!destination->digest || sbx_check_digest(image->digest, destination->digest, error)) &&
            upload_layers(registry, image, job->store, &meter, error) &&
            upload(registry, config, image->document_bytes, &meter, error) &&
            sbx_registry_request(registry, last, &answer, error)) ||
           sbx_fail_prefix(error, "cannot push %s", destination->name);
}

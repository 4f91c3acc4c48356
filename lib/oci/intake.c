/* Checks an image's digests and layers before the store takes any of it. */
#include "base/error.h"
#include "base/scratch.h"
#include "oci/tar.h"
#include "oci/transfer.h"

gboolean sbx_check_digest(const char *actual, const char *expected, GError **error)
{
    return g_str_equal(actual, expected) ||
           sbx_fail(error, SBX_ERROR_INVALID, "wrong digest: expected %s, and got %s", expected,
                    actual);
}

static gboolean accept_entry(const SbxTarEntry *entry, void *data, GError **error)
{
    return TRUE;
}

static gboolean check_layer(const SbxImage *image, guint index, const char *path, SbxWait wait,
                            GError **error)
{
    g_autofree char *digest = sbx_digest_file(path, wait, error);
    g_autofree char *diff_id = NULL;
    return digest && sbx_check_digest(digest, sbx_image_get_layer(image, index), error) &&
           sbx_tar_read(path, accept_entry, NULL, &diff_id, wait, error) && diff_id &&
           (sbx_check_digest(diff_id, sbx_image_get_diff_id(image, index), error) ||
            sbx_fail_prefix(error, "once decompressed"));
}

gboolean sbx_image_take_in(const SbxImage *image, SbxFetchLayerFunc fetch, void *data,
                           const SbxStoreTask *job, GError **error)
{
    g_autoptr(SbxScratch) scratch = sbx_scratch_new(job->store, error);
    guint count = sbx_image_count_layers(image);
    for (guint i = 0; scratch && i < count; i++) {
        const char *digest = sbx_image_get_layer(image, i);
        g_autofree char *path = sbx_scratch_path(scratch, digest);
        if (!sbx_store_has(job->store, SBX_STORE_BLOBS, digest) && access(path, F_OK) < 0 &&
            (!fetch(digest, sbx_image_get_layer_size(image, i), path, data, error) ||
             !check_layer(image, i, path, job->wait, error)))
            return sbx_fail_prefix(error, "layer %u", i + 1);
    }
    for (guint i = 0; scratch && i < count; i++) {
        const char *digest = sbx_image_get_layer(image, i);
        g_autofree char *path = sbx_scratch_path(scratch, digest);
        if (access(path, F_OK) == 0 &&
            !sbx_store_commit(job->store, SBX_STORE_BLOBS, digest, path, error))
            return FALSE;
    }
    return scratch && sbx_image_save(image, job->store, error);
}

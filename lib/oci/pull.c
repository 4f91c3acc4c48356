/* Downloads an image from a registry. */
#include <fcntl.h>

#include "base/error.h"
#include "base/fd.h"
#include "oci/registry.h"
#include "oci/tar.h"
#include "oci/transfer.h"

#define ACCEPTED                                                                                   \
    "Accept: " SBX_MEDIA_MANIFEST ", " SBX_MEDIA_INDEX                                             \
    ", application/vnd.docker.distribution.manifest.v2+json"                                       \
    ", application/vnd.docker.distribution.manifest.list.v2+json"

typedef struct {
    SbxRegistry *registry;
    const SbxStoreTask *job;
    SbxMeter meter;
    /* These fields belong to the current layer. */
    int fd;
    guint64 size;
    guint64 written;
    gboolean has_begun; /* this try's body */
} Pull;

static GBytes *read_blob(const char *name, gboolean is_manifest, void *data, GError **error)
{
    Pull *pull = data;
    g_autofree char *url = g_strconcat(is_manifest ? "manifests/" : "blobs/", name, NULL);
    g_auto(SbxResponse) answer = {0};
    SbxFetch fetch = {"GET", url, (const char *[]){is_manifest ? ACCEPTED : NULL, NULL}};
    if (!sbx_registry_request(pull->registry, fetch, &answer, error))
        return NULL;
    g_autofree char *digest = sbx_digest_bytes(answer.body->str, answer.body->len);
    if (sbx_digest_is_valid(name) && !sbx_check_digest(digest, name, error) &&
        !sbx_fail_prefix(error, is_manifest ? "its manifest" : "its config"))
        return NULL;
    return g_bytes_new(answer.body->str, answer.body->len);
}

static gboolean take_piece(long status, const char *piece, gsize size, void *data, GError **error)
{
    Pull *pull = data;
    /* A server may ignore Range. */
    if (!pull->has_begun && status != 206)
        pull->written = (guint64)lseek(pull->fd, 0, SEEK_SET);
    pull->has_begun = TRUE;
    pull->written += size;
    if (pull->written > pull->size)
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "it is longer than the %lu bytes that its manifest "
                        "states, so its digest is wrong",
                        pull->size);
    sbx_meter_show(&pull->meter, pull->written);
    return sbx_fd_write_all(pull->fd, piece, size) || sbx_fail_errno(error, "cannot store it");
}

/* A download that is cut goes on where it stopped. Only the tries that gain nothing count. */
static gboolean download(const char *digest, guint64 size, const char *path, void *data,
                         GError **error)
{
    Pull *pull = data;
    if (size > SBX_UNPACKED_MAX)
        return sbx_fail(error, SBX_ERROR_LIMIT, "it is over the limit of %lu GiB",
                        SBX_UNPACKED_MAX >> 30);
    sbx_autofd int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    if (fd < 0)
        return sbx_fail_errno(error, "cannot write %s", path);
    g_autofree char *url = g_strconcat("blobs/", digest, NULL);
    *pull = (Pull){pull->registry, pull->job, pull->meter, fd, size};
    for (guint64 tries = 0, most = 0; pull->written < size; most = MAX(most, pull->written)) {
        g_autofree char *range =
            pull->written > 0 ? g_strdup_printf("Range: bytes=%lu-", pull->written) : NULL;
        SbxFetch fetch = {"GET", url, (const char *[]){range, NULL}, .take = take_piece,
                          .data = pull};
        g_auto(SbxResponse) answer = {0};
        pull->has_begun = FALSE;
        if (!sbx_registry_request(pull->registry, fetch, &answer, error) &&
            !(sbx_error_is(*error, SBX_ERROR_PROTOCOL) && answer.status / 100 == 2))
            return FALSE;
        g_clear_error(error);
        tries = pull->written > most ? 1 : tries + 1;
        if (pull->written < size && tries == SBX_REGISTRY_TRIES)
            return sbx_fail(error, SBX_ERROR_FAILED,
                            "the download was cut short at %lu of %lu bytes", pull->written, size);
        if (pull->written < size && !sbx_registry_pause((guint)tries, pull->job->wait, error))
            return FALSE;
    }
    pull->meter.done += size;
    return TRUE;
}

static SbxImage *fetch_image(const SbxReference *reference, gboolean stores,
                             const SbxStoreTask *job, GError **error)
{
    g_autoptr(SbxRegistry) registry = sbx_registry_new(reference, FALSE, job, error);
    g_autofree char *task = g_strconcat("Pulling ", reference->name, NULL);
    Pull pull = {registry, job, {job->reporter, task}};
    g_autoptr(GBytes) manifest =
        registry
            ? read_blob(reference->digest ? reference->digest : reference->tag, TRUE, &pull, error)
            : NULL;
    g_autoptr(SbxImage) image = manifest ? sbx_image_read(manifest, read_blob, &pull, error) : NULL;
    for (guint i = 0; image && i < sbx_image_count_layers(image); i++)
        if (!sbx_store_has(job->store, SBX_STORE_BLOBS, sbx_image_get_layer(image, i)))
            pull.meter.total += sbx_image_get_layer_size(image, i);
    if (image && (!stores || (sbx_image_take_in(image, download, &pull, job, error) &&
                              sbx_store_name(job->store, reference->name, image->descriptor,
                                             job->wait, error))))
        return g_steal_pointer(&image);
    sbx_error_add_prefix(error, "cannot pull %s", reference->name);
    return NULL;
}

/* An image that is damaged or incomplete counts as missing. */
static SbxImage *find_stored(const SbxReference *reference, const char *store)
{
    g_autofree char *named = sbx_store_resolve(store, reference->name, NULL);
    g_autoptr(JsonObject) names =
        named || !reference->digest ? NULL : sbx_store_list_names(store, NULL);
    g_autoptr(GList) keys = names ? json_object_get_members(names) : NULL;
    g_autofree char *tagged =
        g_strconcat(reference->registry, "/", reference->repository, ":", NULL);
    /* Only within its repository, which is a kit's identity. */
    for (GList *key = keys; key && !named; key = key->next)
        if (g_str_has_prefix(key->data, tagged) &&
            g_strcmp0(sbx_json_get_string(names, key->data), reference->digest) == 0)
            named = g_strdup(reference->digest);
    g_autoptr(SbxImage) image = named ? sbx_image_load(store, named, NULL) : NULL;
    return image && sbx_image_has_layers(image, store) ? g_steal_pointer(&image) : NULL;
}

static SbxImage *obtain(const SbxReference *reference, SbxPull pull, gboolean stores,
                        const SbxStoreTask *job, GError **error)
{
    /* That name is for what was built or loaded here. */
    if (g_str_equal(reference->registry, "localhost"))
        pull = SBX_PULL_NEVER;
    SbxImage *image = pull == SBX_PULL_ALWAYS ? NULL : find_stored(reference, job->store);
    if (image)
        return image;
    if (pull == SBX_PULL_NEVER) {
        sbx_error_set(error, SBX_ERROR_NOT_FOUND, "the store has no image %s", reference->name);
        return NULL;
    }
    sbx_autofd int lock =
        stores ? sbx_store_lock_work(job->store, reference->name, job->wait, error) : -1;
    if (stores && lock < 0)
        return NULL;
    image = pull == SBX_PULL_ALWAYS ? NULL : find_stored(reference, job->store);
    return image ? image : fetch_image(reference, stores, job, error);
}

SbxImage *sbx_image_obtain(const SbxReference *reference, SbxPull pull, const SbxStoreTask *job,
                           GError **error)
{
    return obtain(reference, pull, TRUE, job, error);
}

SbxImage *sbx_image_peek(const SbxReference *reference, SbxPull pull, const SbxStoreTask *job,
                         GError **error)
{
    return obtain(reference, pull, FALSE, job, error);
}

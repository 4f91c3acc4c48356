/* Images on their way into and out of the store, which the caller holds. Nothing enters it until
 * all of an image has been checked. */
#pragma once

#include <sandbox/image.h>

#include "oci/image.h"
#include "oci/reference.h"

/* From the store or the registry, as `pull` says. Programs that ask at once share one download. */
SbxImage *sbx_image_obtain(const SbxReference *reference, SbxPull pull, const SbxStoreTask *job,
                           GError **error);
/* The same, but no layer is fetched and nothing is stored. */
SbxImage *sbx_image_peek(const SbxReference *reference, SbxPull pull, const SbxStoreTask *job,
                         GError **error);

/* In push.c. */
gboolean sbx_image_push(const SbxImage *image, const SbxReference *destination,
                        const SbxStoreTask *job, GError **error);

/* In export.c: as an OCI layout in a tar file. */
gboolean sbx_image_export(const SbxImage *image, const char *name, const char *path,
                          const SbxStoreTask *job, GError **error);

/* In load.c: an OCI layout, as a folder or a tar file, or a file of `docker save`. Returns an
 * SbxImage for each image, and in `names` what the file calls it, or "". */
GPtrArray *sbx_images_read_archive(const char *path, GPtrArray *names, const SbxStoreTask *job,
                                   GError **error);

/* In intake.c. `fetch` writes a layer that the store lacks to `path`. */
typedef gboolean (*SbxFetchLayerFunc)(const char *digest, guint64 size, const char *path,
                                      void *data, GError **error);
gboolean sbx_image_take_in(const SbxImage *image, SbxFetchLayerFunc fetch, void *data,
                           const SbxStoreTask *job, GError **error);
gboolean sbx_check_digest(const char *actual, const char *expected, GError **error);

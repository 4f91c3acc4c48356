/* Images on their way into and out of the store, which the caller holds. Nothing enters it until
 * all of an image has been checked. */
#pragma once

#include <sandbox/image.h>

#include "oci/image.h"
#include "oci/reference.h"

/* Gets an image from the store or the registry, as `pull` says. Programs that ask at once share one
 * download. */
SbxImage *sbx_image_obtain(const SbxReference *reference, SbxPull pull, const SbxStoreTask *job,
                           GError **error);
/* Gets only an image's manifest and config. No layer is fetched, and nothing is stored. */
SbxImage *sbx_image_peek(const SbxReference *reference, SbxPull pull, const SbxStoreTask *job,
                         GError **error);

/* This is in push.c. */
gboolean sbx_image_push(const SbxImage *image, const SbxReference *destination,
                        const SbxStoreTask *job, GError **error);

/* This is in export.c. It writes an OCI layout in a tar file. */
gboolean sbx_image_export(const SbxImage *image, const char *name, const char *path,
                          const SbxStoreTask *job, GError **error);

/* This is in load.c. It reads an OCI layout, as a folder or a tar file, or a file of `docker save`.
 * It returns an SbxImage for each image, and in `names` what the file calls it, or "". */
GPtrArray *sbx_images_read_archive(const char *path, GPtrArray *names, const SbxStoreTask *job,
                                   GError **error);

/* These are in intake.c. `fetch` writes a layer that the store lacks to `path`. */
typedef gboolean (*SbxFetchLayerFunc)(const char *digest, guint64 size, const char *path,
                                      void *data, GError **error);
gboolean sbx_image_take_in(const SbxImage *image, SbxFetchLayerFunc fetch, void *data,
                           const SbxStoreTask *job, GError **error);
gboolean sbx_check_digest(const char *actual, const char *expected, GError **error);

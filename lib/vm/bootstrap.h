/* The built-in images, made from Debian's packages on first use. */
#pragma once

#include "oci/store.h"

typedef struct {
    char *reference;
    char *digest;
    char *kernel;        /* its digest */
    char *contents;      /* its packages and their sources, or NULL */
    gint64 refreshed_at; /* when it was last found to be current, in Unix microseconds, or 0 */
} SbxBootImage;

/* `name` is an entry of images.json. Programs that ask at once share one build. An image that has
 * not been refreshed since `since` is built again if Debian has newer packages. */
SbxBootImage *sbx_boot_image_ensure(const SbxPaths *paths, const char *name, gint64 since,
                                    const SbxStoreTask *job, GError **error);

/* SBX_ERROR_NOT_FOUND if it has not been built. */
SbxBootImage *sbx_boot_image_find(const SbxPaths *paths, const char *name, GError **error);

void sbx_boot_image_free(SbxBootImage *image);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxBootImage, sbx_boot_image_free)

/* The entry that a reference such as "libsandbox/default" stands for, or NULL. */
const char *sbx_boot_image_get_name(const char *reference);

#define SBX_DEFAULT_IMAGE "default"
#define SBX_DOCKER_IMAGE "default-docker"
#define SBX_KERNEL_ANNOTATION "io.libsandbox.kernel"

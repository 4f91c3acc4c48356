/* What Docker's BuildKit frontend does around a recipe: from sources to an ordinary OCI image. */
#pragma once

#include "kit/kit.h"
#include "oci/rootfs.h"

/* The descriptor with its build arguments filled in. `values` gets those. */
JsonObject *sbx_publish_expand(const SbxKit *kit, JsonObject *supplied, JsonObject **values,
                               GError **error);

/* The content of a kit with a recipe: all of `built`, or for a mixin what it adds to `base`. */
SbxImageDraft *sbx_publish_take_content(const SbxKit *kit, const SbxImage *built,
                                        const SbxImage *base, GError **error);

/* Stages the sources, annotates and stores. It changes `descriptor` into the published one. */
SbxImage *sbx_publish(const SbxKit *kit, JsonObject *descriptor, SbxImageDraft *draft,
                      const SbxStoreTask *job, GError **error);

/* This is in packages.c. It adds deb/ and apk/ names, and those of providesFrom, to the descriptor.
 */
gboolean sbx_derive_provides(const SbxKit *kit, JsonObject *descriptor, const SbxRootfs *rootfs,
                             GError **error);

/* This is in set.c. It merges `members`, the kits that the expanded descriptor lists, into that
 * descriptor. */
SbxImageDraft *sbx_set_merge(const SbxKit *set, JsonObject *descriptor, const GPtrArray *members,
                             GError **error);

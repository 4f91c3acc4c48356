/* Requests to one repository of a registry, with its sign-in, redirects and retries. */
#pragma once

#include "net/fetch.h"
#include "oci/reference.h"
#include "oci/store.h"

typedef struct SbxRegistry SbxRegistry;

/* Borrows both. */
SbxRegistry *sbx_registry_new(const SbxReference *reference, gboolean pushes,
                              const SbxStoreTask *job, GError **error);
void sbx_registry_free(SbxRegistry *registry);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxRegistry, sbx_registry_free)

/* The URL is absolute, or else below the repository. Succeeds for a 2xx answer alone; a 404 is
 * SBX_ERROR_NOT_FOUND. One with `take` is not retried once its body has begun. */
gboolean sbx_registry_request(SbxRegistry *registry, SbxFetch fetch, SbxResponse *answer,
                              GError **error);

enum {
    SBX_REGISTRY_TRIES = 4
};
/* Waits before the next try, and longer each time. */
gboolean sbx_registry_pause(guint tries, SbxWait wait, GError **error);

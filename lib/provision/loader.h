/* Getting kits and images: from files, the store, a registry or a build. */
#pragma once

#include <sandbox/kit.h>

#include "client/handle.h"
#include "kit/resolve.h"
#include "state/kit-list.h"

typedef struct SbxLoader SbxLoader;

/* Builds a recipe. `base` gets the image that the result starts from, or NULL. This is a callback
 * because the builder is itself a sandbox, which needs a loader to be made. */
typedef SbxImage *(*SbxRecipeFunc)(const SbxLoader *loader, const SbxKit *kit, const char *recipe,
                                   JsonObject *build_args, SbxImage **base, GError **error);

/* A loader does one call's work on the store. Nothing is collected from the store while a loader
 * holds it. */
struct SbxLoader {
    SbxClient *client; /* NULL if there are only files to read */
    SbxSettings *settings;
    SbxStoreTask job;
    int hold;
    SbxPull pull;
    gint64 began_at;     /* An image that was refreshed since then is not refreshed again. */
    const SbxKits *kits; /* may be NULL */
    gboolean peeks;      /* descriptors are enough, so nothing is built or stored */
    gboolean ignores_cache;
    gboolean assumes_version;
    SbxRecipeFunc run_recipe;
    const SbxPlan *earlier_plan; /* of the sandbox whose kits change, or NULL */
};

/* This loader gets images, and no kits. */
SbxLoader *sbx_loader_new(SbxClient *client, SbxCancel *cancel, GError **error);
/* This loader gets only kits' descriptors. `client` and `kits` may be NULL. */
SbxLoader *sbx_loader_new_peeking(SbxClient *client, const SbxKits *kits, SbxCancel *cancel,
                                  GError **error);
SbxLoader *sbx_loader_new_building(SbxClient *client, const SbxKits *kits, SbxRecipeFunc run_recipe,
                                   SbxCancel *cancel, GError **error);
void sbx_loader_free(SbxLoader *loader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxLoader, sbx_loader_free)

/* A built-in image, the one in an archive, or a registry's. */
SbxImage *sbx_loader_get_image(const SbxLoader *loader, const char *name, GError **error);
/* A kit in files is not built yet. */
SbxKit *sbx_loader_open(const SbxLoader *loader, const char *reference, GError **error);
/* Gives it its image. While peeking, it only merges a set's declarations. */
gboolean sbx_loader_build(const SbxLoader *loader, SbxKit *kit, GError **error);

/* The store's folder of built images, by what they were built from. */
#define SBX_STORE_BUILDS "builds"
SbxImage *sbx_loader_find_built(const SbxLoader *loader, const char *key);
gboolean sbx_loader_note_built(const SbxLoader *loader, const char *key, const SbxImage *image,
                               GError **error);

/* This is in compose.c. It fills in a VM's image, disks, kits and plan, with the loader's mixins.
 * If `earlier` is given and had the same kits, it changes nothing and sets `is_same`. */
gboolean sbx_compose(const SbxLoader *loader, SbxRecord *record, const SbxRecord *earlier,
                     gboolean *is_same, GError **error);

/* An offer is what the host has for the kits of one sandbox. It is in host-offer.c. */
typedef struct SbxOffer SbxOffer;
SbxOffer *sbx_offer_new(const SbxLoader *loader, const SbxRecord *record, const GPtrArray *kits,
                        GError **error);
SbxKitHost *sbx_offer_get_host(SbxOffer *offer);
void sbx_offer_free(SbxOffer *offer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxOffer, sbx_offer_free)

/* These are in consent.c. */
gboolean sbx_consent_obtain(const SbxLoader *loader, const SbxResolution *resolution,
                            GError **error);

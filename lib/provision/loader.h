/* Getting kits and images: from files, the store, a registry or a build. */
#pragma once

#include <sandbox/kit.h>

#include "client/handle.h"
#include "kit/resolve.h"

struct SbxKits {
    GPtrArray *references; /* as given */
    JsonObject *args;
    GPtrArray *rejected;
    GHashTable *secrets; /* of GBytes */
    SbxPull pull;
    SbxConsentFunc consent;
    void *consent_data;
    SbxDestroyFunc destroy_consent_data;
};
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxKits, sbx_kits_free)

/* An absolute path, or a full name. */
char *sbx_kit_normalize_reference(const char *reference, GError **error);

/* One call's work on the store, which it holds. */
typedef struct {
    SbxClient *client; /* NULL if there are only files to read */
    SbxSettings *settings;
    SbxJob job;
    int hold;
    SbxPull pull;
    const SbxKits *kits; /* may be NULL */
    gboolean peeks;      /* descriptors are enough, so nothing is built or stored */
    gboolean ignores_cache;
    gboolean assumes_version;
    JsonObject *earlier_plan; /* of the sandbox whose kits change, or NULL */
} SbxLoader;

/* In loader.c. */
SbxLoader *sbx_loader_new(SbxClient *client, const SbxKits *kits, gboolean peeks, SbxCancel *cancel,
                          GError **error);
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

/* In builder.c. `base` gets the image that the result starts from, or NULL. */
SbxImage *sbx_builder_run(const SbxLoader *loader, const SbxKit *kit, const char *recipe,
                          JsonObject *build_args, SbxImage **base, GError **error);
char *sbx_builder_dup_home(const SbxPaths *paths);
/* NULL if there is none. */
SbxSandbox *sbx_builder_open(SbxClient *user);

/* In compose.c. Fills in a VM's image, disks, kits and plan. The loader has its mixins. If
 * `earlier` is given and had the same kits, it changes nothing and sets `is_same`. */
gboolean sbx_compose(const SbxLoader *loader, SbxRecord *record, const SbxRecord *earlier,
                     gboolean *is_same, GError **error);

/* In host-offer.c: what the host has for the kits of that sandbox. */
typedef struct SbxOffer SbxOffer;
SbxOffer *sbx_offer_new(const SbxLoader *loader, const SbxSpec *spec, const GPtrArray *kits,
                        GError **error);
SbxKitHost *sbx_offer_get_host(SbxOffer *offer);
void sbx_offer_free(SbxOffer *offer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxOffer, sbx_offer_free)

/* In consent.c. */
gboolean sbx_consent_obtain(const SbxLoader *loader, const SbxResolution *resolution,
                            GError **error);

/* In recompose.c: as sbx_sandbox_change_kits(). With `if_changed`, kits that are as they were leave
 * the sandbox alone. `agent` may be NULL. */
gboolean sbx_handle_change_kits(SbxSandbox *sandbox, const char *agent, const SbxKits *kits,
                                SbxPull pull, guint32 flags, gboolean if_changed, SbxCancel *cancel,
                                GError **error);

/* In template.c. `flags` are SbxSaveFlags. */
SbxImage *sbx_template_make(const SbxLoader *loader, SbxSandbox *sandbox, guint32 flags,
                            GError **error);

/* In storage.c: tells the store of this home, so that a collection spares its sandboxes. */
void sbx_storage_enrol(const SbxPaths *paths);
/* The records of a home's sandboxes. With `needs_all`, one that cannot be read is an error. */
GPtrArray *sbx_records_load(const char *state, gboolean needs_all, GError **error);

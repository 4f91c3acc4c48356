/* An image's manifest and config, and the making of new ones. */
#pragma once

#include "oci/store.h"

#define SBX_MEDIA_INDEX "application/vnd.oci.image.index.v1+json"
#define SBX_MEDIA_MANIFEST "application/vnd.oci.image.manifest.v1+json"
#define SBX_MEDIA_CONFIG "application/vnd.oci.image.config.v1+json"
#define SBX_MEDIA_LAYER "application/vnd.oci.image.layer.v1.tar"

/* Checked: each digest in it is well-formed. */
typedef struct {
    char *digest; /* of the manifest */
    JsonObject *descriptor;
    GBytes *manifest_bytes;
    GBytes *document_bytes;
    JsonObject *manifest;
    JsonObject *document;
    /* These are borrowed from the fields above. The objects may be NULL. */
    JsonObject *config;
    JsonObject *annotations;
    const char *user;
    const char *workdir;
    GPtrArray *environment;
} SbxImage;

/* Gives a manifest's or a config's bytes, checked against the digest. */
typedef GBytes *(*SbxReadBlobFunc)(const char *digest, gboolean is_manifest, void *data,
                                   GError **error);
/* `bytes` are a manifest, or an index from which this machine's is chosen. */
SbxImage *sbx_image_read(GBytes *bytes, SbxReadBlobFunc read, void *data, GError **error);
SbxImage *sbx_image_load(const char *store, const char *digest, GError **error);
SbxImage *sbx_image_ref(SbxImage *image);
void sbx_image_free(SbxImage *image);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxImage, sbx_image_free)

guint sbx_image_count_layers(const SbxImage *image);
const char *sbx_image_get_layer(const SbxImage *image, guint index);
guint64 sbx_image_get_layer_size(const SbxImage *image, guint index);
/* The digest of the layer once it is decompressed. */
const char *sbx_image_get_diff_id(const SbxImage *image, guint index);
gboolean sbx_image_has_layers(const SbxImage *image, const char *store);

/* Adds its manifest and config to the store. */
gboolean sbx_image_save(const SbxImage *image, const char *store, GError **error);

/* Drafts are in draft.c. The same parts always give the same image. */
typedef struct {
    JsonObject *manifest;
    JsonObject *document;
    JsonObject *config; /* borrowed from those */
    JsonObject *annotations;
} SbxImageDraft;

/* Copies `config`, which may be NULL. */
SbxImageDraft *sbx_image_draft_new(JsonObject *config);
void sbx_image_draft_free(SbxImageDraft *draft);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxImageDraft, sbx_image_draft_free)

void sbx_image_draft_add_layers(SbxImageDraft *draft, const SbxImage *image, guint first);
/* Compresses beside `tar`, which is on the store's file system. */
gboolean sbx_image_draft_add_tar(SbxImageDraft *draft, const char *tar, const SbxStoreTask *job,
                                 GError **error);
SbxImage *sbx_image_draft_store(SbxImageDraft *draft, const char *store, GError **error);

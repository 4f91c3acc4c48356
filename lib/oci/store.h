/* The store is an OCI image layout, with folders beside it for what is derived from images. Its
 * entries never change once they have their names. */
#pragma once

#include "base/report.h"
#include "config/settings.h"
#include "oci/digest.h"

#define SBX_STORE_BLOBS "blobs/sha256"
#define SBX_STORE_DISKS "disks"
#define SBX_STORE_KERNELS "kernels"
#define SBX_STORE_ROOTS "roots"
#define SBX_STORE_LOCKS "locks"
#define SBX_STORE_HOMES "homes" /* a link to the state folder of each home that uses the store */

#define SBX_NAME_ANNOTATION "org.opencontainers.image.ref.name"

/* What long work on a store needs. All borrowed. */
typedef struct {
    const char *store;
    const SbxSettings *settings;
    const SbxReporter *reporter;
    SbxWait wait;
} SbxStoreTask;

/* The path of what `folder` holds for `digest`. */
char *sbx_store_path(const char *store, const char *folder, const char *digest);

/* Makes the store if it is new. Nothing is collected from it until the descriptor is closed. */
int sbx_store_hold(const char *store, SbxWait wait, GError **error);
/* Tells the store of this home, so that a collection spares the home's sandboxes. */
void sbx_store_add_home(const SbxPaths *paths);
/* Locks the store for garbage collection, once nobody else holds it. */
int sbx_store_seize(const char *store, SbxWait wait, GError **error);
/* Makes those who would do the same work take turns. */
int sbx_store_lock_work(const char *store, const char *work, SbxWait wait, GError **error);

gboolean sbx_store_has(const char *store, const char *folder, const char *digest);
/* Moves a finished file or folder in. */
gboolean sbx_store_commit(const char *store, const char *folder, const char *digest,
                          const char *draft, GError **error);

/* These return the blob's OCI descriptor. The first moves the file. */
JsonObject *sbx_store_take_blob(const char *store, const char *file, const char *media_type,
                                SbxWait wait, GError **error);
JsonObject *sbx_store_add_blob(const char *store, const char *text, gsize size,
                               const char *media_type, GError **error);
JsonObject *sbx_descriptor_new(const char *media_type, const char *digest, gint64 size);

/* A manifest or a config. Checks the content against the digest. */
GBytes *sbx_store_read_blob(const char *store, const char *digest, GError **error);
#define SBX_DOCUMENT_MAX ((gsize)8 << 20)

/* Returns an object that maps each name to its manifest's digest. */
JsonObject *sbx_store_list_names(const char *store, GError **error);
/* The digest that `name` stands for, or SBX_ERROR_NOT_FOUND. */
char *sbx_store_resolve(const char *store, const char *name, GError **error);
/* Points `name` at a manifest, or for a NULL descriptor at nothing. */
gboolean sbx_store_name(const char *store, const char *name, JsonObject *descriptor, SbxWait wait,
                        GError **error);
/* Also notes that the image's source has nothing newer now. */
gboolean sbx_store_name_refreshed(const char *store, const char *name, JsonObject *descriptor,
                                  SbxWait wait, GError **error);
/* Returns the time of that note in Unix microseconds, or 0 if the name has none. */
gint64 sbx_store_read_refresh_time(const char *store, const char *name);

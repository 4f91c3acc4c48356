/* The store's images, the disk that everything takes, and the storage that outlasts sandboxes. An
 * image is [REGISTRY/]NAME[:TAG][@DIGEST], or a built-in one: "default" or "default-docker". */
#ifndef SANDBOX_IMAGE_H
#define SANDBOX_IMAGE_H

#include <sandbox/lifecycle.h>

#ifdef __cplusplus
extern "C" {
#endif

/* When a registry is asked. Values never change. */
typedef enum {
    SBX_PULL_MISSING = 0, /* only for what the store lacks */
    SBX_PULL_ALWAYS = 1,
    SBX_PULL_NEVER = 2
} SbxPull;

/* A JSON array of {name, digest, size_bytes, kind, used_by}. The kind is "image", "workload" or
 * "mixin". */
/* Free with sbx_free(). Fails with NULL. Any thread. */
char *sbx_images_list(SbxClient *client, SbxError **error);

/* Returns its row. Logins come from Docker's config.json. A built-in image is built again, with its
 * kernel, if Debian has newer packages. */
/* Free with sbx_free(). Fails with NULL. Any thread. */
char *sbx_images_pull(SbxClient *client, const char *reference, SbxCancel *cancel,
                      SbxError **error);

/* An OCI layout, as a folder or a tar file, or a file of `docker save`. `name`, if given, replaces
 * the name that its one image has there. Returns an array of rows. */
/* Free with sbx_free(). Fails with NULL. Any thread. */
char *sbx_images_load(SbxClient *client, const char *path, const char *name, SbxCancel *cancel,
                      SbxError **error);

/* Sends an image of the store, which then has that name too. Returns its row, with "reference" for
 * pulling it by digest. */
/* Free with sbx_free(). Fails with NULL. Any thread. */
char *sbx_images_push(SbxClient *client, const char *image, const char *destination,
                      SbxCancel *cancel, SbxError **error);

typedef enum {
    SBX_SAVE_OMIT_SECRETS = 1,
    SBX_SAVE_KEEP_SECRETS = 2
} SbxSaveFlags;

/* Makes an image of a VM's root, without shared paths, volumes, Docker's disk and /tmp, and returns
 * its row. Without a flag, files that hold a stored secret, and well-known credential files, are
 * SBX_ERROR_REFUSED. `archive`, if given, gets it as an OCI layout in a tar file. */
/* Free with sbx_free(). Fails with NULL. Any thread. */
char *sbx_images_save(SbxSandbox *sandbox, const char *name, const char *archive, uint32_t flags,
                      SbxCancel *cancel, SbxError **error);

/* By name, or by at least 12 digits of its digest. Sandboxes that use it keep working. */
/* Keeps no argument. Fails with false. Any thread. */
bool sbx_images_remove(SbxClient *client, const char *image, SbxCancel *cancel, SbxError **error);

/* A JSON array of {type, count, size_bytes, reclaimable_bytes}. */
/* Free with sbx_free(). Fails with NULL. Any thread. */
char *sbx_storage_describe(SbxClient *client, SbxError **error);

/* Deletes from the store what no name and no sandbox needs, in any home that shares it. Returns
 * {freed_bytes}. It is SBX_ERROR_IN_USE while another program is adding to the store. */
/* Free with sbx_free(). Fails with NULL. Any thread. */
char *sbx_storage_collect(SbxClient *client, SbxCancel *cancel, SbxError **error);

/* Kits' volumes and host mounts: a JSON array of {id, type, owner, path, size_bytes,
 * host_path, used_by}. A volume's owner is a sandbox's name, and a host mount's is a kit. */
/* Free with sbx_free(). Fails with NULL. Any thread. */
char *sbx_volumes_list(SbxClient *client, SbxError **error);

/* `owner` may also be one's ID. A NULL `path` is all of the owner's. Those that a sandbox is set up
 * to mount are SBX_ERROR_IN_USE. */
/* Keeps no argument. Fails with false. Any thread. */
bool sbx_volumes_remove(SbxClient *client, const char *owner, const char *path, SbxCancel *cancel,
                        SbxError **error);

#ifdef __cplusplus
}
#endif

#endif

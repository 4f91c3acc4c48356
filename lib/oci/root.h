/* The read-only disks that a VM's root is made of. The first holds an image's large layers. A
 * second holds what follows, so that the images and kits on one base share its disk. */
#pragma once

#include "oci/image.h"

typedef struct {
    const SbxImage *image;
    const char *name; /* for errors */
} SbxRootPart;

typedef struct {
    char *key;        /* of what the store notes about it */
    GPtrArray *disks; /* their digests, the lowest first */
    char *passwd;
    char *group;
} SbxRoot;

/* The later parts lie over the first, and may share only folders with any other. */
SbxRoot *sbx_root_ensure(const SbxRootPart *parts, guint count, const SbxStoreTask *job,
                         GError **error);
/* The digests of all that the store keeps for it, whether or not it has been made. */
GPtrArray *sbx_root_list_keys(const SbxImage *image);
void sbx_root_free(SbxRoot *root);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxRoot, sbx_root_free)

/* USER[:GROUP], as the guest will resolve it. `home` gets NULL if /etc/passwd lacks the user. */
void sbx_root_find_user(const SbxRoot *root, const char *user, guint *uid, guint *gid, char **home);

/* Turns a tar file into a squashfs image, without unpacking it. */
gboolean sbx_squashfs_from_tar(const char *tar, const char *disk, SbxWait wait, GError **error);

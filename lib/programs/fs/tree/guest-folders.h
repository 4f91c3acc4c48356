/* A guest folder lives on the VM's disk, and init mounts it on a placeholder. The server shows that
 * placeholder whatever the host has at the path, so no change of the host's takes the mount away
 * for good, and nothing that is written there reaches the host. */
#pragma once

#include "programs/fs/tree/nodes.h"

typedef struct {
    char *path;
    const char *name; /* the end of `path` */
    gboolean exists;  /* Init makes it at the start, and the guest may remove it. */
} SbxFsGuestFolder;

void sbx_fs_guest_folders_set(const char *const *paths);

SbxFsGuestFolder *sbx_fs_guest_folder_find(const SbxFsNode *folder, const char *name);
guint sbx_fs_guest_folders_count(void);
/* Returns the name in `folder` that is the guest folder with this number or leads to it, or NULL.
 */
char *sbx_fs_guest_folder_dup_step(const SbxFsNode *folder, guint number);
/* Whether the name leads to a guest folder. Without a name, whether any in the folder does. */
gboolean sbx_fs_leads_to_guest_folder(const SbxFsNode *folder, const char *name);

/* Returns the node of a placeholder, or else of a stand-in for a folder above one. */
SbxFsNode *sbx_fs_guest_folder_enter(SbxFsNode *folder, const char *name);
/* Asks init to mount the placeholder's folder. Returns FALSE if it no longer stands for one. */
gboolean sbx_fs_guest_folder_mount(const SbxFsNode *placeholder);

/* The guest has renamed a folder, and the mounts in it have moved along. */
void sbx_fs_guest_folders_move(const SbxFsNode *from, const char *name, const SbxFsNode *to,
                               const char *to_name);

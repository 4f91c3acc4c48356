/* Folders of the workspace that live on the VM's disk. Each is mounted on a placeholder of the file
 * server's, which asks for the mount whenever a program finds it missing. */
#pragma once

#include <glib.h>
#include <sys/types.h>

/* The workspace is at these paths on the host and in the guest. */
void sbx_guest_folders_set_workspace(const char *host_path, const char *target);

/* `key` names the folder on the disk, and `number` is the file server's for it. */
gboolean sbx_guest_folder_add(guint number, const char *key, uid_t uid, gid_t gid,
                              const char *target, GError **error);

/* The rest may be called from any thread. They set errno on failure. */

/* Mounts the folder on the placeholder that has this path on the host. */
gboolean sbx_guest_folder_restore(guint number, const char *host_path);

gboolean sbx_guest_folders_exist(void);
gboolean sbx_guest_folder_has_name(const char *name);
/* Returns the path on the disk of the guest folder that this entry is, or NULL. */
const char *sbx_guest_folder_find(int folder, const char *name);
/* Whether the entry is where a guest folder was at the start. */
gboolean sbx_guest_folder_belongs_at(int folder, const char *name);

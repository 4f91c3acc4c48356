/* Where volumes and host mounts are kept. Each is a folder with a volume.json, named for its type,
 * its owner and its path inside, and each outlasts the sandbox that uses it. */
#pragma once

#include <glib.h>

#include "base/paths.h"
#include "plan/plan.h"
#include "state/record.h"

#define SBX_VOLUME_DISK "disk.qcow2"
#define SBX_VOLUME_FILES "files"
/* The values of "type" in volume.json. */
#define SBX_VOLUME_TYPE_DISK "volume"
#define SBX_VOLUME_TYPE_HOST_MOUNT "host-mount"

enum {
    SBX_VOLUME_ID_LENGTH = 24
};

/* `folder` is the sandbox's: an ephemeral sandbox keeps its volumes to itself. */
char *sbx_volume_dup_folder(const SbxPaths *paths, const SbxRecord *record, const char *folder,
                            const char *path);
JsonObject *sbx_volume_read_note(const char *folder, GError **error);
/* Fails if a newer release made the volume. */
gboolean sbx_volume_check_format(const char *folder, GError **error);
/* Makes the volume in `folder`, unless it exists. */
gboolean sbx_volume_ensure(const char *folder, const char *owner, const SbxVolume *volume,
                           SbxWait wait, GError **error);
/* Makes the host mount unless it exists, and returns the folder to share. */
char *sbx_host_mount_ensure(const SbxPaths *paths, const SbxHostMount *mount, GError **error);
char *sbx_skills_dup_folder(const SbxPaths *paths);

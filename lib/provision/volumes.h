/* A VM's storage besides its own disk: volumes, host mounts, and Docker's disk. Each of the first
 * two is a folder with a volume.json, and outlasts the sandbox. */
#pragma once

#include "provision/loader.h"

#define SBX_VOLUME_DISK "disk.qcow2"
#define SBX_VOLUME_FILES "files"

/* `folder` is the sandbox's: an ephemeral one keeps its volumes to itself. */
char *sbx_volume_dup_folder(const SbxPaths *paths, const SbxRecord *record, const char *folder,
                            const char *path);
/* Fails if a newer release made it. */
gboolean sbx_volume_check_format(const char *folder, GError **error);
/* Makes it if it is missing, and returns the folder to share. `mount` is as in the plan. */
char *sbx_host_mount_ensure(const SbxPaths *paths, JsonObject *mount, GError **error);
char *sbx_skills_dup_folder(const SbxPaths *paths);

/* Fails if what is retained does not fit the plan. Nothing is changed. */
gboolean sbx_volumes_check(const SbxLoader *loader, const SbxRecord *record, GError **error);
/* Makes the disks that are missing. */
gboolean sbx_volumes_allocate(const SbxLoader *loader, const SbxRecord *record, const char *folder,
                              GError **error);

/* That part of sbx_volumes_allocate(). */
gboolean sbx_volumes_allocate_docker(const SbxRecord *record, const char *folder,
                                     const SbxSettings *settings, SbxWait wait, GError **error);

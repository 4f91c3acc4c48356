/* Checks and makes the disks that a VM's plan asks for: its volumes, and Docker's disk. */
#pragma once

#include "provision/loader.h"

/* Fails if what is retained does not fit the plan. Nothing is changed. */
gboolean sbx_volumes_check(const SbxLoader *loader, const SbxRecord *record, GError **error);
/* Makes the disks that are missing. */
gboolean sbx_volumes_allocate(const SbxLoader *loader, const SbxRecord *record, const char *folder,
                              GError **error);

/* Allocates only the Docker disk. */
gboolean sbx_volumes_allocate_docker(const SbxRecord *record, const char *folder,
                                     const SbxSettings *settings, SbxWait wait, GError **error);

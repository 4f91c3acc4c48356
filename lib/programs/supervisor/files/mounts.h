/* All that a VM mounts over its root: shares, and its kits' storage. */
#pragma once

#include "jail/view.h"

typedef struct {
    GPtrArray *pairs; /* for init: sources and targets in turn, each folder before what is in it */
    GPtrArray *disks; /* of each data disk: a volume's file, or SBX_STACK_DOCKER */
    SbxView *extras;  /* what the file server shows besides the user's shares */
    guint uid;        /* whom shared files belong to */
    guint gid;
} SbxMountPlan;

/* The plan lasts as long as the program. */
const SbxMountPlan *sbx_mounts_plan(GError **error);

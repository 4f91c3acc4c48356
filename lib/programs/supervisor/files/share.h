/* A VM's file view, in the jail of its file server. */
#pragma once

#include "programs/supervisor/files/mounts.h"

/* Mounts the view, and has the server serve it. */
gboolean sbx_share_open(const SbxMountPlan *plan, GError **error);

/* Serves a new view, which has the shared paths that the record on disk has now. */
gboolean sbx_share_follow_record(GError **error);

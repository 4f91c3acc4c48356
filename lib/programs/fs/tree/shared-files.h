/* The files that are shared without their folders. The guest has mounted such a file's node, so the
 * node must stand for each file that the host puts under that name. */
#pragma once

#include "programs/fs/tree/nodes.h"

void sbx_fs_shared_files_set(const char *const *paths);
gboolean sbx_fs_is_shared_file(const SbxFsNode *folder, const char *name);

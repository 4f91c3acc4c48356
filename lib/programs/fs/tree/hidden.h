/* What the file rules hide by name (policy/files.h). A hidden file is shown as an empty one of
 * ours, so the guest never has a node of the host's file. */
#pragma once

#include "programs/fs/tree/nodes.h"

/* Takes the rules in their encoded form. With none, nothing is hidden. */
void sbx_fs_hidden_set_rules(const char *bytes, gsize size);

/* Takes `entry`, which is what the folder `fd` has under that name. Returns it, or what stands for
 * it, and then sets `info` anew. */
int sbx_fs_hidden_screen(const SbxFsNode *folder, int fd, const char *name, int entry,
                         struct statx *info);
gboolean sbx_fs_is_hidden(const SbxFsNode *folder, int fd, const char *name);
/* Whether even the name is not to be known, because its folder is hidden. */
gboolean sbx_fs_is_name_hidden(const SbxFsNode *folder, int fd, const char *name);

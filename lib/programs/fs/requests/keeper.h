/* The server asks sbx-keeper before each change (ipc/file-change.h). Each question returns 0 or an
 * errno value. */
#pragma once

#include "ipc/file-change.h"
#include "programs/fs/tree/nodes.h"

/* Takes the socket. Without one, every change goes ahead. */
void sbx_fs_keeper_open(int socket);

/* Asks about a change to an entry. `change` has no path, and `*is_done` says whether the keeper has
 * made the change itself. */
int sbx_fs_ask_about_name(SbxFileChange change, const SbxFsNode *folder, const char *name,
                          gboolean *is_done);
/* Asks about a change to a file itself. The node may stand for a private copy afterwards. */
int sbx_fs_ask_about_node(SbxFileOperation operation, guint32 mode, SbxFsNode *node,
                          gboolean *is_ignored);

/* Call this between requests. It tells the keeper when the last change has been made, and returns
 * when it is next due. */
gint64 sbx_fs_keeper_advance(gint64 now);

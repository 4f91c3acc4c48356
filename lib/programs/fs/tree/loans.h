/* The guest's root may ignore a file's mode, and the server, which has no capability, may not. But
 * the server owns the user's files, so it can lend itself a permission for one request. The
 * guest's kernel has already checked that the caller is allowed. */
#pragma once

#include "programs/fs/tree/nodes.h"

void sbx_fs_loans_begin(void);
/* Gives every permission back. */
void sbx_fs_loans_end(void);

/* Adds bits of the owner's to the node's mode. Outside those two calls it does nothing. */
void sbx_fs_lend(const SbxFsNode *node, int fd, mode_t bits);

/* Returns the mode without what was lent. */
mode_t sbx_fs_loans_hide(const SbxFsNode *node, mode_t mode);

/* The file server: sbx-fs in a jail of its own, which holds the shared paths and no others. */
#pragma once

#include "jail/bwrap.h"

/* Each view is mounted in a folder of its own below this one, in that jail. */
#define SBX_SHARE_VIEWS "/share"

typedef struct {
    SbxJail *jail;
    SbxChannel *channel;
} SbxShare;

/* `listener` is the socket that QEMU will connect to, and is taken. The server serves nothing until
 * it is configured. */
SbxShare *sbx_share_start(const char *const *hidden, int listener, SbxWait wait, GError **error);
void sbx_share_free(SbxShare *share);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxShare, sbx_share_free)

/* Frees the request and lends the descriptors. Returns once the server has acted on it. */
gboolean sbx_share_ask(SbxShare *share, SbxMessage *request, const int *fds, guint fd_count,
                       SbxWait wait, GError **error);

/* What the parts of sbx-bridge share. */
#pragma once

#include <libssh/libssh.h>

#include "client/handle.h"
#include "client/process.h"
#include "state/command.h"

/* These are in ssh.c. */
gboolean sbx_ssh_make_key(const SbxPaths *paths, GError **error);
/* Speaks SSH on the standard streams until the client leaves. */
gboolean sbx_ssh_serve(SbxSandbox *sandbox, GError **error);

/* A channel is a command, or a connection to a port inside. It is in ssh-channel.c. */
typedef struct SbxSshChannel SbxSshChannel;

/* `fd`, unless it is -1, is the connection, which it takes. */
SbxSshChannel *sbx_ssh_channel_new(SbxSandbox *sandbox, ssh_channel channel, int fd);
void sbx_ssh_channel_free(SbxSshChannel *self);

/* Moves what can be moved, and says whether anything was. */
gboolean sbx_ssh_channel_step(SbxSshChannel *self);
gboolean sbx_ssh_channel_has_ended(const SbxSshChannel *self);
/* Adds to an array of struct pollfd what it waits for. */
void sbx_ssh_channel_list_waits(const SbxSshChannel *self, GArray *waits);

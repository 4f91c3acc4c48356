/* Actions that send files on standard output, or take them from standard input. */
#pragma once

#include "programs/init/user.h"

gboolean sbx_transfer_send(const char *path, gboolean follows, GError **error);
gboolean sbx_transfer_receive(const char *source, const char *destination, const SbxUser *owner,
                              GError **error);
gboolean sbx_transfer_rewrite(const char *path, const SbxUser *owner, GError **error);

/* All that has changed in a VM's root. */
gboolean sbx_transfer_send_layer(GError **error);

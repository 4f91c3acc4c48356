/* Asks sbx-secret-helper, which alone reads and writes the values of secrets. It may wait on a
 * keyring, a command or a token endpoint, and it finishes a refresh even if its caller ends
 * meanwhile. ipc/protocol.h lists its requests. */
#pragma once

#include "config/settings.h"
#include "ipc/channel.h"
#include "ipc/child.h"

SbxMessage *sbx_secret_helper_new_request(const char *type, const char *store, const char *name);

/* Frees the request. Returns the descriptor that the answer comes on. `value` may be NULL. */
int sbx_secret_helper_start(const SbxPaths *paths, const SbxSettings *settings, SbxMessage *request,
                            const char *value, SbxChild **child, GError **error);
/* Sends the request, and waits for the answer. */
SbxMessage *sbx_secret_helper_ask(const SbxPaths *paths, SbxMessage *request, const char *value,
                                  SbxCancel *cancel, GError **error);
/* Call this for a sandbox that is about to be removed. */
void sbx_secret_helper_forget(const SbxPaths *paths, const char *sandbox_folder);

/* The caller's variables that lead to its keyring and its password manager. */
#define SBX_SESSION_VARIABLES                                                                      \
    "HOME USER LOGNAME DBUS_SESSION_BUS_ADDRESS XDG_RUNTIME_DIR XDG_CONFIG_HOME XDG_DATA_HOME "    \
    "DISPLAY WAYLAND_DISPLAY XAUTHORITY"

/* Adds those of them that are set. */
void sbx_secret_helper_export_session(GPtrArray *environment);

/* The host's npm, which fetches the agents. */
#pragma once

#include "ipc/child.h"

/* The system's npm, or else the newest that a manager of Node's versions has in the user's home.
 * The caller's PATH is not used, since a sandbox can often write to a folder on it. */
char *sbx_npm_find(GError **error);

/* It runs with the user's own registry, sign-in and proxy. */
SbxLaunch *sbx_npm_new_launch(GError **error);

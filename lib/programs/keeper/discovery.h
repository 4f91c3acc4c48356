/* Some of what the host executes has no name of its own: the hooks and includes that git's
 * configuration names, and the targets of symlinks among held files. */
#pragma once

#include "history/root.h"

/* Adds rules for those of the user's configuration, and of each repository that the path is in. It
 * looks again whenever a moment has passed, so it costs little before each change. */
void sbx_discover(SbxWorkRoot *root, const char *relative);
/* The rules have been replaced. */
void sbx_discovery_forget(void);

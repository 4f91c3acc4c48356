/* Sandbox names. A name is a folder on the host and a host name inside. */
#pragma once

#include <glib.h>

gboolean sbx_name_check(const char *name, GError **error);

/* AGENT-FOLDER-SUFFIX, made legal. `workspace` and `suffix` may be NULL. */
char *sbx_name_derive(const char *agent, const char *workspace, const char *suffix);

/* The registered servers. Each is a folder with server.json, whose members are those of a listing's
 * row, and with one secret for all its headers' or variables' values. */
#pragma once

#include "base/paths.h"
#include "base/wait.h"
#include "config/json.h"

/* With a NULL name, this returns the folder of all servers. */
char *sbx_mcp_dup_folder(const SbxPaths *paths, const char *name);

gboolean sbx_mcp_check_name(const char *name, GError **error);
gboolean sbx_mcp_check_registered(const SbxPaths *paths, const char *name, GError **error);

JsonObject *sbx_mcp_read(const SbxPaths *paths, const char *name, GError **error);
JsonObject *sbx_mcp_read_values(const SbxPaths *paths, JsonObject *server, SbxCancel *cancel,
                                GError **error);

/* Gives it a new "revision". */
gboolean sbx_mcp_write(const SbxPaths *paths, JsonObject *server, JsonObject *values,
                       SbxCancel *cancel, GError **error);
gboolean sbx_mcp_delete(const SbxPaths *paths, const char *name, GError **error);

/* Pure. NULL if the tool may be called, or else why not. */
const char *sbx_mcp_refuse_tool(JsonObject *server, const char *tool);

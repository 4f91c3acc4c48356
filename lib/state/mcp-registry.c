#include "state/mcp-registry.h"

#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "secret/helper.h"
#include "secret/store.h"
#include "secret/wipe.h"

#define FILE_NAME "server.json"
#define VALUES "VALUES"

enum {
    FORMAT_VERSION = 1
};

char *sbx_mcp_dup_folder(const SbxPaths *paths, const char *name)
{
    return g_build_filename(paths->state, "mcp", name, NULL);
}

static char *dup_file(const SbxPaths *paths, const char *name)
{
    return g_build_filename(paths->state, "mcp", name, FILE_NAME, NULL);
}

gboolean sbx_mcp_check_name(const char *name, GError **error)
{
    return sbx_text_matches(name, "[a-z0-9][a-z0-9-]{0,31}") ||
           sbx_fail(
               error, SBX_ERROR_INVALID,
               "'%s' is not an MCP server's name: use up to 32 lower-case letters, digits and '-'",
               name ? name : "");
}

gboolean sbx_mcp_check_registered(const SbxPaths *paths, const char *name, GError **error)
{
    g_autofree char *path = sbx_mcp_check_name(name, error) ? dup_file(paths, name) : NULL;
    return path && (access(path, F_OK) == 0 ||
                    sbx_fail(error, SBX_ERROR_NOT_FOUND,
                             "no MCP server is named '%s'; `sbx mcp ls` lists them", name));
}

JsonObject *sbx_mcp_read(const SbxPaths *paths, const char *name, GError **error)
{
    g_autofree char *path =
        sbx_mcp_check_registered(paths, name, error) ? dup_file(paths, name) : NULL;
    g_autoptr(JsonObject) server =
        path ? sbx_json_read_versioned(path, FORMAT_VERSION, error) : NULL;
    g_autoptr(GPtrArray) allow = sbx_json_dup_strings(server, "allow_tools");
    g_autoptr(GPtrArray) deny = sbx_json_dup_strings(server, "deny_tools");
    if (!server ||
        ((!allow || !deny ||
          (!sbx_json_get_string(server, "url") && !sbx_json_string_at(server, "command", 0))) &&
         !sbx_fail(error, SBX_ERROR_INVALID, "%s has a missing or malformed field", path)))
        return NULL;
    json_object_set_string_member(server, "name", name);
    return g_steal_pointer(&server);
}

static SbxMessage *new_request(const SbxPaths *paths, JsonObject *server, const char *type)
{
    g_autofree char *folder = sbx_mcp_dup_folder(paths, sbx_json_get_string(server, "name"));
    g_autofree char *store = sbx_secret_store_path(paths, folder);
    return sbx_secret_helper_new_request(type, store, VALUES);
}

JsonObject *sbx_mcp_read_values(const SbxPaths *paths, JsonObject *server, SbxCancel *cancel,
                                GError **error)
{
    if (sbx_json_count(server, "header_names") + sbx_json_count(server, "env_names") == 0)
        return json_object_new();
    g_autoptr(SbxMessage) done =
        sbx_secret_helper_ask(paths, new_request(paths, server, SBX_MSG_READ), NULL, cancel, error);
    g_autoptr(JsonObject) kept =
        done ? sbx_json_parse(sbx_message_get_text(done, SBX_KEY_VALUE), error) : NULL;
    /* A token for one server must not reach the one that it replaces. */
    if (kept && g_strcmp0(sbx_json_get_string(kept, "revision"),
                          sbx_json_get_string(server, "revision")) != 0)
        sbx_error_set(error, SBX_ERROR_FAILED, "its registration is unfinished; add it again");
    return kept && !*error ? sbx_json_copy(sbx_json_get_object(kept, "values")) : NULL;
}

static gboolean write_values(const SbxPaths *paths, JsonObject *server, JsonObject *values,
                             SbxCancel *cancel, GError **error)
{
    g_autoptr(SbxSecret) secret = sbx_secret_new_custom(VALUES, 0, NULL);
    g_autoptr(JsonObject) encoded = sbx_secret_encode(secret);
    g_autofree char *description = sbx_json_print_line(encoded);
    g_autoptr(JsonObject) kept = json_object_new();
    sbx_json_copy_members(kept, server, "revision");
    json_object_set_object_member(kept, "values", json_object_ref(values));
    sbx_autowipe char *text = sbx_json_print_line(kept);
    SbxMessage *request = new_request(paths, server, SBX_MSG_STORE);
    sbx_message_set_text(request, SBX_KEY_SECRET, description);
    sbx_message_set_number(request, SBX_KEY_FLAGS, SBX_STORE_REPLACE);
    g_autoptr(SbxMessage) done = sbx_secret_helper_ask(paths, request, text, cancel, error);
    return done != NULL;
}

gboolean sbx_mcp_write(const SbxPaths *paths, JsonObject *server, JsonObject *values,
                       SbxCancel *cancel, GError **error)
{
    g_autofree char *folder = sbx_mcp_dup_folder(paths, sbx_json_get_string(server, "name"));
    g_autofree char *path = g_build_filename(folder, FILE_NAME, NULL);
    g_autofree char *store = sbx_secret_store_path(paths, folder);
    g_autofree char *revision = g_uuid_string_random();
    if (!sbx_json_check_not_newer(path, FORMAT_VERSION, error))
        return FALSE;
    json_object_set_int_member(server, "version", FORMAT_VERSION);
    json_object_set_string_member(server, "revision", revision);
    gboolean has_values = json_object_get_size(values) > 0;
    if (!has_values)
        sbx_secret_helper_forget(paths, folder);
    return sbx_dir_make(folder, 0700, error) &&
           (has_values ? write_values(paths, server, values, cancel, error)
                       : sbx_tree_remove(store, error)) &&
           sbx_json_write(path, server, 0600, error);
}

gboolean sbx_mcp_delete(const SbxPaths *paths, const char *name, GError **error)
{
    g_autofree char *folder = sbx_mcp_dup_folder(paths, name);
    g_autofree char *path = dup_file(paths, name);
    if (!sbx_json_check_not_newer(path, FORMAT_VERSION, error))
        return FALSE;
    sbx_secret_helper_forget(paths, folder);
    return sbx_tree_remove(folder, error);
}

/* A server may ignore case, so a deny does too. */
static gboolean is_listed(JsonObject *server, const char *list, const char *tool,
                          gboolean ignores_case)
{
    const char *pattern = NULL;
    g_autofree char *lower = g_ascii_strdown(tool, -1);
    for (guint i = 0; (pattern = sbx_json_string_at(server, list, i)); i++) {
        g_autofree char *lower_pattern = g_ascii_strdown(pattern, -1);
        if (ignores_case ? g_pattern_match_simple(lower_pattern, lower)
                         : g_pattern_match_simple(pattern, tool))
            return TRUE;
    }
    return FALSE;
}

const char *sbx_mcp_refuse_tool(JsonObject *server, const char *tool)
{
    if (!sbx_text_matches(tool, "[A-Za-z0-9_./:-]{1,128}"))
        return "that is no tool's name";
    if (is_listed(server, "deny_tools", tool, TRUE))
        return "a rule denies that tool";
    return sbx_json_count(server, "allow_tools") > 0 &&
                   !is_listed(server, "allow_tools", tool, FALSE)
               ? "no rule allows that tool"
               : NULL;
}

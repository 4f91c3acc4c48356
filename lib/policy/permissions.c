/* Claude Code's permission rules, as far as they bear on a sandbox. */
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "policy/glob.h"
#include "policy/import.h"

static gboolean add_below(SbxImport *import, JsonNode *node, int kind, const char *folder,
                          const char *joint, const char *text, GError **error)
{
    g_autofree char *start = sbx_glob_escape(folder);
    g_autofree char *pattern = g_strconcat(start, joint, text, NULL);
    return sbx_import_add(import, node, kind, pattern, error) != NULL;
}

/* These paths follow gitignore: a bare name matches at any depth, and one slash is not the root. */
static gboolean import_path(SbxImport *import, JsonNode *node, int kind, const char *text,
                            GError **error)
{
    if (*text == '!')
        return sbx_import_leave_out(import, node, text, "a negation is not supported", FALSE);
    if (*text == '~' || *text == '$' || g_str_has_prefix(text, "//"))
        return sbx_import_add(import, node, kind, text, error) != NULL;
    const char *slash = strchr(text, '/');
    gboolean any_depth = (!slash || !slash[1]) && strspn(text, "./") < strlen(text);
    const char *here = import->policy->folder;
    /* A project's author had its top in mind, wherever we are started. */
    gboolean is_projects = import->scope == SBX_SCOPE_PROJECT || import->scope == SBX_SCOPE_LOCAL;
    const char *base = *text == '/' || is_projects ? import->base : here;
    gboolean here_too = kind != SBX_POLICY_ALLOW_WRITE && *text != '/' &&
                        !(any_depth ? sbx_path_is_within(here, base) : g_str_equal(here, base));
    const char *joint = any_depth ? "/**/" : "/";
    return add_below(import, node, kind, base, joint, text, error) &&
           (!here_too || add_below(import, node, kind, here, joint, text, error));
}

/* `argument` is NULL for a rule on a whole tool. */
static gboolean import_for_tool(SbxImport *import, JsonNode *node, int kind, const char *tool,
                                const char *argument, GError **error)
{
    gboolean denies = kind == SBX_POLICY_DENY_COMMAND;
    gboolean applies = argument && *argument && kind != SBX_POLICY_ASK_COMMAND;
    g_autofree char *name = g_ascii_strdown(tool, -1);
    if (g_str_equal(name, "bash"))
        return sbx_import_add(import, node, kind, argument ? argument : "*", error) != NULL;
    if (applies && denies && g_str_equal(name, "read"))
        return import_path(import, node, SBX_POLICY_DENY_READ, argument, error);
    if (applies && sbx_text_is_one_of(name, denies ? "edit write multiedit notebookedit" : "edit"))
        return import_path(import, node, denies ? SBX_POLICY_DENY_WRITE : SBX_POLICY_ALLOW_WRITE,
                           argument, error);
    if (applies && g_str_equal(name, "webfetch") && g_str_has_prefix(argument, "domain:"))
        return sbx_import_domain(import, node,
                                 denies ? SBX_POLICY_DENY_NETWORK : SBX_POLICY_ALLOW_NETWORK,
                                 argument + strlen("domain:"), error);
    return sbx_import_leave_out(import, node, json_node_get_string(node),
                                "it is about a tool of Claude Code's, and not about commands",
                                TRUE);
}

gboolean sbx_import_permission(SbxImport *import, JsonNode *node, int kind, GError **error)
{
    g_autofree char *tool = g_strstrip(json_node_dup_string(node));
    char *argument = strchr(tool, '(');
    g_autoptr(GError) cause = NULL;
    if (argument && !g_str_has_suffix(argument, ")")) {
        sbx_import_fail(import, node, &cause, "the rule '%s' does not end with ')'", tool);
    } else if (!g_regex_match_simple("^[\\w*.:-]+ *(\\(|\\z)", tool, G_REGEX_RAW, 0)) {
        sbx_import_fail(import, node, &cause, "the rule '%s' is not Tool or Tool(...)", tool);
    } else {
        if (argument) {
            argument[strlen(argument) - 1] = '\0';
            *argument++ = '\0';
        }
        import_for_tool(import, node, kind, g_strchomp(tool),
                        argument ? g_strstrip(argument) : NULL, &cause);
    }
    if (!cause)
        return TRUE;
    if (kind != SBX_POLICY_ALLOW_COMMAND) {
        g_propagate_error(error, g_steal_pointer(&cause));
        return FALSE;
    }
    /* Claude Code writes these itself, odd ones too, and leaving one out opens nothing. */
    return sbx_import_leave_out(import, node, "permissions.allow", cause->message, FALSE);
}

/* The allow, ask and deny lists of Claude Code's sandbox. Nobody is asked here, so an ask is a
 * deny. */
#include <string.h>

#include "base/text.h"
#include "policy/import.h"

#define READS "GET,HEAD"
#define WRITES                                                                                     \
    "POST,PUT,PATCH,DELETE,OPTIONS,TRACE,QUERY,PROPFIND,PROPPATCH,MKCOL,COPY,MOVE,LOCK,UNLOCK,"    \
    "REPORT,SEARCH,PURGE,MERGE"

/* A string, or a list of one or more. Anything else is NULL. */
static GPtrArray *dup_texts(JsonNode *node)
{
    g_autoptr(GPtrArray) texts = sbx_strings_new();
    JsonArray *list = node && JSON_NODE_HOLDS_ARRAY(node) ? json_node_get_array(node) : NULL;
    for (guint i = 0; node && i < (list ? json_array_get_length(list) : 1); i++) {
        JsonNode *each = list ? json_array_get_element(list, i) : node;
        if (json_node_get_value_type(each) != G_TYPE_STRING)
            return NULL;
        g_ptr_array_add(texts, json_node_dup_string(each));
    }
    return texts->len > 0 ? g_steal_pointer(&texts) : NULL;
}

static gboolean add_file_rule(SbxImport *import, JsonNode *node, int kind, gboolean is_partial,
                              const char *path, GError **error)
{
    if (!sbx_import_add(import, node, kind, path, error))
        return FALSE;
    if (kind == SBX_POLICY_DENY_WRITE && !is_partial)
        sbx_import_add(import, node, SBX_POLICY_DENY_READ, path, error)->closes = TRUE;
    return TRUE;
}

static void note_last(SbxImport *import, const char *note)
{
    SbxRule *rule = import->rules->pdata[import->rules->len - 1];
    g_free(rule->note);
    rule->note = g_strdup(note);
}

/* Ours have a wildcard only at the front. */
static char *spell_domain(const char *domain, gboolean denies, gboolean *is_widened)
{
    const char *star = strrchr(domain, '*');
    *is_widened = denies && star && (star != domain || (star[1] && !strchr(".:", star[1])));
    return *is_widened ? g_strconcat("**", star + strcspn(star, ".:"), NULL)
                       : g_strconcat(domain[0] == '*' && domain[1] != '*' ? "*" : "", domain, NULL);
}

static gboolean add_request_rule(SbxImport *import, JsonNode *node, int kind, gboolean is_partial,
                                 const char *host, const char *path, GError **error)
{
    gboolean denies = kind == SBX_POLICY_DENY_NETWORK;
    gboolean is_whole = g_str_has_suffix(path, "/**") || (!denies && strchr(path, '*'));
    g_autofree char *escaped = g_uri_escape_string(path, "/*%", FALSE);
    g_autofree char *pattern = g_build_path("/", "/", escaped, is_whole ? NULL : "**", NULL);
    g_autofree char *text = g_strjoin(" ",
                                      !is_partial ? "ANY"
                                      : denies    ? WRITES
                                                  : READS,
                                      host, pattern, NULL);
    g_autoptr(GError) cause = NULL;
    if (sbx_import_add(import, node, kind, text, &cause))
        return TRUE;
    if (!denies)
        return sbx_import_leave_out(import, node, text, cause->message, FALSE);
    if (!sbx_import_add(import, node, kind, host, error))
        return FALSE;
    note_last(import, "the whole host is refused, since its requests cannot be told apart");
    return TRUE;
}

static gboolean add_host_rule(SbxImport *import, JsonNode *node, JsonObject *entry, int kind,
                              const char *domain, GError **error)
{
    gboolean is_partial = sbx_json_get(entry, "access") != NULL;
    gboolean has_condition = sbx_json_get(entry, "when") || sbx_json_get(entry, "unless");
    g_autoptr(GPtrArray) paths = dup_texts(sbx_json_get(entry, "path"));
    if (sbx_json_get(entry, "path") && !paths)
        return sbx_import_fail(import, node, error, "a rule's path is a string or a list of them");
    if (has_condition && kind == SBX_POLICY_ALLOW_NETWORK)
        return sbx_import_leave_out(import, node, domain, "a condition is not supported", FALSE);
    gboolean is_widened = FALSE;
    g_autofree char *host = spell_domain(domain, kind == SBX_POLICY_DENY_NETWORK, &is_widened);
    for (guint i = 0; i < (paths ? paths->len : 1); i++) {
        if (import->rules->len > SBX_RULES_MAX)
            return sbx_import_fail(import, node, error, "over the limit of %d rules",
                                   SBX_RULES_MAX);
        if (!(paths || is_partial ? add_request_rule(import, node, kind, is_partial, host,
                                                     paths ? paths->pdata[i] : "/", error)
                                  : sbx_import_domain(import, node, kind, host, error)))
            return FALSE;
        if (has_condition || is_widened)
            note_last(import,
                      has_condition
                          ? "it refuses more than was asked, since a condition is not supported"
                          : "it refuses more than was asked, since only the front of a name can be "
                            "a wildcard");
    }
    return TRUE;
}

gboolean sbx_import_access_rule(SbxImport *import, JsonNode *node, const SbxKey *key,
                                const char *path, GError **error)
{
    gboolean is_on_files = key->use == SBX_ENTRY_IS_FILE_RULES;
    const char *subject = is_on_files ? "path" : "domain";
    JsonObject *entry = JSON_NODE_HOLDS_OBJECT(node) ? json_node_get_object(node) : NULL;
    if (entry &&
        !sbx_import_section(import, node, is_on_files ? sbx_keys_file_rule : sbx_keys_host_rule,
                            path, error))
        return FALSE;
    g_autoptr(GPtrArray) subjects = dup_texts(entry ? sbx_json_get(entry, subject) : node);
    if (!subjects)
        return sbx_import_fail(import, node, error,
                               "each entry of %s must be a string, or an object with a \"%s\"",
                               path, subject);
    const char *partial = key->kind == SBX_POLICY_ALLOW_NETWORK ? "read" : "write";
    gboolean is_partial = sbx_json_get(entry, "access") != NULL;
    if (is_partial && g_strcmp0(sbx_json_get_string(entry, "access"), partial) != 0)
        return sbx_import_fail(import, node, error, "in %s, the access can only be \"%s\"", path,
                               partial);
    for (guint i = 0; i < subjects->len; i++)
        if (!(is_on_files
                  ? add_file_rule(import, node, key->kind, is_partial, subjects->pdata[i], error)
                  : add_host_rule(import, node, entry, key->kind, subjects->pdata[i], error)))
            return FALSE;
    return TRUE;
}

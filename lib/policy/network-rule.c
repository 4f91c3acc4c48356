#include "policy/network-rule.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "policy/url-path.h"

enum {
    HTTP_RULE_MAX = 4096
};

/* The three fields, or NULL if it is no HTTP rule. */
static char **split_fields(const char *text)
{
    if (!strchr(text, ' ') || !strchr(text, '/'))
        return NULL;
    g_auto(GStrv) words = g_strsplit(text, " ", -1);
    g_autoptr(GPtrArray) fields = sbx_strings_new();
    for (char **word = words; *word; word++)
        if (**word)
            sbx_strings_add(fields, *word, NULL);
    return fields->len == 3 && *(char *)fields->pdata[2] == '/' ? g_strdupv((char **)fields->pdata)
                                                                : NULL;
}

static char **parse_methods(const char *list, GError **error)
{
    g_autofree char *upper = g_ascii_strup(list, -1);
    g_auto(GStrv) given = sbx_text_split_list(upper);
    g_autoptr(GPtrArray) methods = sbx_strings_new();
    for (char **method = given; *method; method++) {
        /* A mistyped method would make a deny match nothing. */
        if (!sbx_text_is_one_of(*method, "ANY GET HEAD POST PUT PATCH DELETE OPTIONS TRACE QUERY "
                                         "PROPFIND PROPPATCH MKCOL COPY MOVE LOCK UNLOCK REPORT "
                                         "SEARCH PURGE MERGE")) {
            sbx_error_set(error, SBX_ERROR_INVALID, "'%s' is not an HTTP method, or ANY", *method);
            return NULL;
        }
        sbx_strings_add_once(methods, *method);
    }
    if (methods->len == 0 ||
        (methods->len > 1 && g_strv_contains(sbx_strv(methods), SBX_ANY_METHOD))) {
        sbx_error_set(error, SBX_ERROR_INVALID, "give either methods or ANY");
        return NULL;
    }
    sbx_strings_sort(methods);
    return g_strdupv((char **)methods->pdata);
}

static gboolean parse_http(SbxNetworkRule *rule, char **fields, GError **error)
{
    g_auto(SbxUrlPath) path = {0};
    sbx_url_path_init(&path, fields[2]);
    if (strchr(fields[2], '?'))
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "a rule matches a path, and cannot match its query");
    if (path.ambiguity)
        return sbx_fail(error, SBX_ERROR_INVALID, "the path has %s", path.ambiguity);
    if (rule->pattern.kind == SBX_MATCH_NETWORK)
        return sbx_fail(error, SBX_ERROR_INVALID, "an HTTP rule takes a name, and not an address");
    rule->methods = parse_methods(fields[0], error);
    if (!rule->methods)
        return FALSE;
    g_autofree char *methods = g_strjoinv(",", rule->methods);
    g_autofree char *host = g_steal_pointer(&rule->text);
    g_autofree char *escaped = g_uri_escape_string(path.decoded, "/*@:,+=&$!()", FALSE);
    rule->path = g_strdup(path.decoded);
    rule->text = g_strjoin(" ", methods, host, escaped, NULL);
    return TRUE;
}

gboolean sbx_network_rule_parse(SbxNetworkRule *rule, const char *text, GError **error)
{
    g_auto(GStrv) fields = strlen(text) <= HTTP_RULE_MAX ? split_fields(text) : NULL;
    *rule = (SbxNetworkRule){0};
    if (!sbx_pattern_parse(&rule->pattern, fields ? fields[1] : text, error))
        return FALSE;
    rule->text = sbx_pattern_print(&rule->pattern);
    return !fields || parse_http(rule, fields, error) ||
           sbx_fail_prefix(error, "network rule '%s'", text);
}

void sbx_network_rule_clear(SbxNetworkRule *rule)
{
    g_strfreev(rule->methods);
    g_free(rule->path);
    g_free(rule->text);
}

GPtrArray *sbx_network_rules_normalize(const char *list, GError **error)
{
    g_auto(GStrv) fields = split_fields(list);
    g_auto(GStrv) patterns = sbx_text_split_list(fields ? fields[1] : list);
    if (!patterns[0]) {
        sbx_error_set(error, SBX_ERROR_INVALID, "the list of network rules is empty");
        return NULL;
    }
    g_autoptr(GPtrArray) texts = sbx_strings_new();
    for (char **pattern = patterns; *pattern; pattern++) {
        g_autofree char *text =
            fields ? g_strjoin(" ", fields[0], *pattern, fields[2], NULL) : g_strdup(*pattern);
        g_auto(SbxNetworkRule) rule = {0};
        if (!sbx_network_rule_parse(&rule, text, error))
            return NULL;
        sbx_strings_add(texts, rule.text, NULL);
    }
    return g_steal_pointer(&texts);
}

#include "policy/mask.h"
#include "base/error.h"
#include "policy/glob.h"
#include "policy/pattern.h"

#include <string.h>

void sbx_mask_free(SbxMask *mask)
{
    g_clear_pointer(&mask->hosts, g_ptr_array_unref);
    g_clear_pointer(&mask->claims, g_ptr_array_unref);
    g_free(mask->extract);
    g_free(mask);
}

static gboolean has(JsonObject *entry, const char *name)
{
    return json_object_has_member(entry, name) && !json_object_get_null_member(entry, name);
}

static gboolean read_list(JsonObject *entry, const char *name, GPtrArray **list, GError **error)
{
    *list = sbx_json_dup_strings(entry, name);
    return !has(entry, name) || (*list && (*list)->len > 0) ||
           sbx_fail(error, SBX_ERROR_INVALID, "%s must be a list of one or more strings", name);
}

/* There, *.NAME is any depth, and a port is ignored. */
static gboolean read_hosts(JsonObject *entry, SbxMask *mask, GError **error)
{
    if (!read_list(entry, "injectHosts", &mask->hosts, error))
        return FALSE;
    for (guint i = 0; mask->hosts && i < mask->hosts->len; i++) {
        const char *given = mask->hosts->pdata[i];
        g_autofree char *ours =
            g_strconcat(given[0] == '*' && given[1] != '*' ? "*" : "", given, NULL);
        SbxPattern pattern;
        if (!sbx_pattern_parse(&pattern, ours, error))
            return sbx_fail_prefix(error, "injectHosts");
        if (pattern.kind == SBX_MATCH_ANY)
            return sbx_fail(
                error, SBX_ERROR_INVALID,
                "injectHosts: a secret for every host would be no secret; name its hosts");
        pattern.endpoint.port = 0;
        g_free(mask->hosts->pdata[i]);
        mask->hosts->pdata[i] = sbx_pattern_print(&pattern);
    }
    return TRUE;
}

static gboolean read_extract(JsonObject *entry, SbxMask *mask, GError **error)
{
    static const char *const choices[] = {"warn", "deny", "error", NULL};
    const char *choice =
        has(entry, "onExtractNoMatch") ? sbx_json_get_string(entry, "onExtractNoMatch") : *choices;
    while (choices[mask->on_no_match] &&
           g_ascii_strcasecmp(choices[mask->on_no_match], choice ? choice : "") != 0)
        mask->on_no_match++;
    if (!choices[mask->on_no_match])
        return sbx_fail(error, SBX_ERROR_INVALID, "onExtractNoMatch must be warn, deny or error");
    g_autoptr(GError) cause = NULL;
    mask->extract = g_strdup(sbx_json_get_string(entry, "extract"));
    g_autoptr(GRegex) regex = mask->extract ? g_regex_new(mask->extract, 0, 0, &cause) : NULL;
    return !has(entry, "extract") || (regex && g_regex_get_capture_count(regex) > 0) ||
           sbx_fail(error, SBX_ERROR_INVALID,
                    "extract must be a regular expression with a group%s%s", cause ? ": " : "",
                    cause ? cause->message : "");
}

static gboolean read_decoding(JsonObject *entry, SbxMask *mask, GError **error)
{
    const char *decode = sbx_json_get_string(entry, "decode");
    mask->decodes_jwt = decode && g_ascii_strcasecmp(decode, "jwt") == 0;
    if (has(entry, "decode") && !mask->decodes_jwt)
        return sbx_fail(error, SBX_ERROR_INVALID, "decode can only be jwt");
    return read_list(entry, "maskClaims", &mask->claims, error) &&
           (!mask->claims || mask->decodes_jwt ||
            sbx_fail(error, SBX_ERROR_INVALID, "maskClaims needs \"decode\": \"jwt\""));
}

static SbxMask *read_mask(JsonObject *entry, gboolean is_on_file, GError **error)
{
    g_autoptr(SbxMask) mask = g_new0(SbxMask, 1);
    mask->is_on_file = is_on_file;
    mask->masks_duplicates = sbx_json_get_bool(entry, "maskDuplicates", FALSE);
    if (has(entry, "maskDuplicates") &&
        mask->masks_duplicates != sbx_json_get_bool(entry, "maskDuplicates", TRUE)) {
        sbx_error_set(error, SBX_ERROR_INVALID, "maskDuplicates must be true or false");
        return NULL;
    }
    return read_hosts(entry, mask, error) && read_extract(entry, mask, error) &&
                   read_decoding(entry, mask, error)
               ? g_steal_pointer(&mask)
               : NULL;
}

gboolean sbx_rule_set_mask(SbxRule *rule, JsonObject *entry, GError **error)
{
    g_autoptr(SbxMask) mask = read_mask(entry, sbx_rule_is_on_path(rule), error);
    if (!mask)
        return FALSE;
    rule->is_credential = TRUE;
    if (sbx_rule_is_projects(rule))
        rule->note = g_strdup("a project's own settings cannot mask, so it is hidden");
    else if (mask->is_on_file && sbx_glob_is_wild(rule->value))
        rule->note = g_strdup("a glob cannot be masked, so what it matches is hidden");
    else
        rule->mask = sbx_json_copy(entry);
    return TRUE;
}

SbxMask *sbx_rule_dup_mask(const SbxRule *rule)
{
    return rule->mask ? read_mask(rule->mask, sbx_rule_is_on_path(rule), NULL) : NULL;
}

const SbxRule *sbx_rules_find_variable_mask(const GPtrArray *rules, const char *name)
{
    const SbxRule *strongest = NULL;
    for (guint i = 0; i < rules->len; i++) {
        const SbxRule *rule = rules->pdata[i];
        if (rule->kind != SBX_POLICY_DENY_ENV || rule->ignored || !g_str_equal(rule->value, name))
            continue;
        if (!rule->mask)
            return NULL;
        if (!strongest || rule->scope >= strongest->scope)
            strongest = rule;
    }
    return strongest;
}

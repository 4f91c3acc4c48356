/* What a spec says of the SSH agent. */
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "state/spec.h"

enum {
    BOUNDS_MAX = 256
};

void sbx_spec_set_ssh_agent(SbxSpec *spec, bool forwards)
{
    spec->ssh_agent = forwards ? SBX_SSH_AGENT_ON : SBX_SSH_AGENT_OFF;
}

static char *normalize_login(const char *text, GError **error)
{
    const char *at = strrchr(text, '@');
    SbxEndpoint host;
    if (at == text || !sbx_endpoint_parse(&host, at ? at + 1 : text, NULL) ||
        strchr(host.host, ':')) {
        sbx_error_set(error, SBX_ERROR_INVALID,
                      "'%s' is not [USER@]HOST[:PORT], with a name or an IPv4 address", text);
        return NULL;
    }
    g_autofree char *printed = sbx_endpoint_print(&host);
    return g_strdup_printf("%.*s%s", at ? (int)(at + 1 - text) : 0, text, printed);
}

static gboolean add_bounds(GPtrArray *bounds, const char *list, gboolean are_logins, GError **error)
{
    g_auto(GStrv) given = sbx_text_split_list(list ? list : "");
    g_autoptr(GPtrArray) checked = sbx_strings_new();
    /* Or the agent would keep its default bounds. */
    if (!*given)
        return sbx_fail(error, SBX_ERROR_INVALID, "the list of SSH %s is empty",
                        are_logins ? "hosts" : "namespaces");
    if (bounds->len + g_strv_length(given) > BOUNDS_MAX)
        return sbx_fail(error, SBX_ERROR_LIMIT, "over the limit of %d SSH hosts or namespaces",
                        BOUNDS_MAX);
    for (char **each = given; *each; each++) {
        if (!g_regex_match_simple("^[!-~]{1,512}\\z", *each, G_REGEX_RAW, 0))
            return sbx_fail(error, SBX_ERROR_INVALID,
                            "'%s' has a blank, is too long, or is not ASCII", *each);
        char *normal = are_logins ? normalize_login(*each, error) : g_strdup(*each);
        if (!normal)
            return FALSE;
        g_ptr_array_add(checked, normal);
    }
    for (guint i = 0; i < checked->len; i++)
        sbx_strings_add_once(bounds, checked->pdata[i]);
    return TRUE;
}

bool sbx_spec_add_ssh_hosts(SbxSpec *spec, const char *hosts, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return add_bounds(spec->ssh_logins, hosts, TRUE, error);
}

bool sbx_spec_add_ssh_namespaces(SbxSpec *spec, const char *namespaces, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return add_bounds(spec->ssh_namespaces, namespaces, FALSE, error);
}

gboolean sbx_spec_wants_ssh_agent(const SbxSpec *spec)
{
    return spec->ssh_agent ? spec->ssh_agent == SBX_SSH_AGENT_ON
                           : spec->ssh_logins->len + spec->ssh_namespaces->len > 0;
}

static JsonObject *find_kits_grant(const SbxSpec *spec)
{
    return sbx_json_get_object(sbx_json_get_object(spec->plan, "ssh_agent"),
                               spec->is_installing ? "install" : "runtime");
}

void sbx_spec_enter_phase(SbxSpec *spec, gboolean is_installing)
{
    spec->is_installing = is_installing;
    JsonObject *grant = find_kits_grant(spec);
    const char *name = NULL;
    if (sbx_json_get_bool(grant, "unrestricted", FALSE) ||
        spec->ssh_logins->len + spec->ssh_namespaces->len > 0 ||
        (spec->ssh_agent && !is_installing))
        return;
    for (guint i = 0; (name = sbx_json_string_at(grant, "authenticate", i)); i++)
        g_ptr_array_add(spec->ssh_logins, g_strdup(name));
    for (guint i = 0; (name = sbx_json_string_at(grant, "sign", i)); i++)
        g_ptr_array_add(spec->ssh_namespaces, g_strdup(name));
}

gboolean sbx_spec_opens_ssh_agent(const SbxSpec *spec, const SbxSettings *settings)
{
    return sbx_json_get_bool(find_kits_grant(spec), "unrestricted", FALSE) ||
           sbx_settings_get_number(settings, SBX_SETTING_SSH_UNRESTRICTED);
}

gboolean sbx_spec_forwards_ssh_agent(const SbxSpec *spec, const SbxSettings *settings,
                                     const SbxNetworkPolicy *policy)
{
    if (spec && spec->is_installing)
        return spec->ssh_agent != SBX_SSH_AGENT_OFF && find_kits_grant(spec);
    if (spec && (spec->ssh_agent || sbx_spec_wants_ssh_agent(spec)))
        return sbx_spec_wants_ssh_agent(spec);
    if (spec && (sbx_json_get(spec->plan, "ssh_agent") ||
                 sbx_json_get_bool(spec->plan, "restricted", FALSE)))
        return find_kits_grant(spec) && sbx_settings_get_number(settings, SBX_SETTING_SSH_AGENT);
    return !(spec && spec->wraps) && sbx_settings_get_number(settings, SBX_SETTING_SSH_AGENT) &&
           !policy->failure && g_strcmp0(policy->preset, "locked-down") != 0;
}

char *sbx_find_ssh_agent(const SbxSettings *settings)
{
    const char *path = sbx_settings_get(settings, SBX_SETTING_SSH_AGENT_SOCKET);
    path = *path ? path : g_getenv("SSH_AUTH_SOCK");
    return path && g_path_is_absolute(path) && g_file_test(path, G_FILE_TEST_EXISTS)
               ? g_strdup(path)
               : NULL;
}

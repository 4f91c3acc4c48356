/* A spec's setters for the SSH agent. */
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "state/spec.h"

enum {
    BOUNDS_MAX = 256
};

void sbx_spec_set_ssh_agent(SbxSpec *spec, bool forwards)
{
    spec->options->ssh_agent = forwards ? SBX_SSH_AGENT_ON : SBX_SSH_AGENT_OFF;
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
    /* An empty list is refused, or the agent would keep its default bounds. */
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
    return add_bounds(spec->options->ssh_logins, hosts, TRUE, error);
}

bool sbx_spec_add_ssh_namespaces(SbxSpec *spec, const char *namespaces, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return add_bounds(spec->options->ssh_namespaces, namespaces, FALSE, error);
}

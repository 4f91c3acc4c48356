#include "config/upstream-proxy.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"

enum {
    CREDENTIAL_MAX = 255
};

SbxUpstreamProxy *sbx_upstream_proxy_parse(const char *url, GError **error)
{
    static const struct {
        const char *scheme;
        guint16 port;
    } kinds[] = {{"http", 80}, {"https", 443}, {"socks5", 1080}, {"socks5h", 1080}};
    g_autofree char *whole = g_strconcat(strstr(url, "://") ? "" : "http://", url, NULL);
    g_autoptr(GUri) uri = g_uri_parse(whole, G_URI_FLAGS_HAS_PASSWORD, NULL);
    for (gsize i = 0; uri && g_uri_get_host(uri) && i < G_N_ELEMENTS(kinds); i++) {
        if (!g_str_equal(g_uri_get_scheme(uri), kinds[i].scheme) || strlen(g_uri_get_path(uri)) > 1)
            continue;
        const char *password = g_uri_get_password(uri);
        g_autoptr(SbxUpstreamProxy) upstream = g_new(SbxUpstreamProxy, 1);
        *upstream =
            (SbxUpstreamProxy){(SbxUpstreamProxyKind)i, .user = g_strdup(g_uri_get_user(uri)),
                               .password = g_strdup(password ? password : "")};
        guint16 port = g_uri_get_port(uri) > 0 ? (guint16)g_uri_get_port(uri) : kinds[i].port;
        if (sbx_endpoint_init(&upstream->server, g_uri_get_host(uri), port, NULL) &&
            strlen(upstream->password) <= CREDENTIAL_MAX &&
            (!upstream->user || strlen(upstream->user) <= CREDENTIAL_MAX))
            return g_steal_pointer(&upstream);
    }
    sbx_error_set(
        error, SBX_ERROR_INVALID,
        "the upstream proxy is not http|https|socks5|socks5h://[USER:PASSWORD@]HOST[:PORT]");
    return NULL;
}

void sbx_upstream_proxy_free(SbxUpstreamProxy *upstream)
{
    explicit_bzero(upstream->password, strlen(upstream->password));
    g_free(upstream->user);
    g_free(upstream->password);
    g_free(upstream);
}

static const char *read_variable(const char *name)
{
    g_autofree char *upper = g_ascii_strup(name, -1);
    const char *value = g_getenv(name);
    value = value && *value ? value : g_getenv(upper);
    return value && *value ? value : NULL;
}

static gboolean is_in_network(char *item, const SbxEndpoint *destination)
{
    char *slash = strchr(item, '/');
    guint64 bits = 0;
    SbxAddress network;
    if (slash)
        *slash++ = '\0';
    guint most = strchr(item, ':') ? 128 : 32;
    return destination->is_address && sbx_address_parse(item, &network) &&
           (!slash || g_ascii_string_to_unsigned(slash, 10, 0, most, &bits, NULL)) &&
           sbx_address_in_network(&destination->address, &network,
                                  slash ? 128 - most + (guint)bits : 128);
}

/* The list is read as curl reads no_proxy: a name also stands for those below it. */
static gboolean is_bypassed(const char *list, const SbxEndpoint *destination)
{
    g_auto(GStrv) items = g_strsplit_set(list, ", ", -1);
    g_autofree char *dotted = g_strconcat(".", destination->host, NULL);
    for (char **item = items; *item; item++) {
        SbxEndpoint named;
        if (g_str_equal(*item, "*"))
            return TRUE;
        gboolean plain = sbx_endpoint_parse(&named, *item + strspn(*item, "*."), NULL);
        g_autofree char *suffix = plain ? g_strconcat(".", named.host, NULL) : NULL;
        if (plain ? (!named.port || named.port == destination->port) &&
                        g_str_has_suffix(dotted, suffix)
                  : is_in_network(*item, destination))
            return TRUE;
    }
    return FALSE;
}

const char *sbx_upstream_proxy_choose(const char *setting, const char *bypass,
                                      const SbxEndpoint *destination)
{
    const char *url = setting;
    if (g_ascii_strcasecmp(setting, "system") == 0) {
        url = read_variable(destination->port == 80 ? "http_proxy" : "https_proxy");
        url = url ? url : read_variable("all_proxy");
    }
    if (!url || g_ascii_strcasecmp(url, "direct") == 0)
        return NULL;
    bypass = *bypass ? bypass : read_variable("no_proxy");
    return bypass && is_bypassed(bypass, destination) ? NULL : url;
}

void sbx_upstream_proxy_export(GPtrArray *environment)
{
    static const char *const names[] = {"http_proxy", "https_proxy", "all_proxy", "no_proxy"};
    for (gsize i = 0; i < G_N_ELEMENTS(names); i++)
        if (read_variable(names[i]))
            sbx_strings_add_printf(environment, "%s=%s", names[i], read_variable(names[i]));
}

char *sbx_upstream_proxy_redact(const char *url)
{
    const char *at = strrchr(url, '@');
    const char *scheme_end = strstr(url, "://");
    const char *start = scheme_end && scheme_end < at ? scheme_end + strlen("://") : url;
    return at ? g_strdup_printf("%.*s***%s", (int)(start - url), url, at) : g_strdup(url);
}

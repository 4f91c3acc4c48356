#include "policy/pattern.h"

#include <string.h>

#include "base/error.h"

enum {
    ADDRESS_BITS = 128,
    IPV4_OFFSET = 96,
};

static gboolean parse_network(SbxPattern *pattern, char *host, guint16 port, GError **error)
{
    char *slash = strchr(host, '/');
    *slash = '\0';
    guint offset = strchr(host, ':') ? 0 : IPV4_OFFSET;
    SbxAddress address;
    guint64 bits = 0;
    if (!sbx_address_parse(host, &address))
        return sbx_fail(error, SBX_ERROR_INVALID, "give a host and a port, without a path");
    if (!g_ascii_string_to_unsigned(slash + 1, 10, 0, ADDRESS_BITS - offset, &bits, NULL))
        return sbx_fail(error, SBX_ERROR_INVALID, "the prefix length must be from 0 to %u",
                        ADDRESS_BITS - offset);
    pattern->kind = SBX_MATCH_NETWORK;
    pattern->bits = offset + (guint)bits;
    for (guint bit = pattern->bits; bit < ADDRESS_BITS; bit++)
        address.bytes[bit / 8] &= (guint8) ~(0x80 >> bit % 8);
    sbx_endpoint_init_address(&pattern->endpoint, &address, port);
    return TRUE;
}

static gboolean parse_host(SbxPattern *pattern, char *host, guint16 port, GError **error)
{
    *pattern = (SbxPattern){SBX_MATCH_ANY, {.port = port}, ADDRESS_BITS};
    if (g_str_equal(host, "**"))
        return TRUE;
    if (strchr(host, '/'))
        return parse_network(pattern, host, port, error);
    pattern->kind = g_str_has_prefix(host, "**.")  ? SBX_MATCH_ANY_DEPTH
                    : g_str_has_prefix(host, "*.") ? SBX_MATCH_ONE_LABEL
                                                   : SBX_MATCH_NAME;
    const char *name = pattern->kind == SBX_MATCH_NAME ? host : strchr(host, '.') + 1;
    if (strchr(name, '*'))
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "a wildcard is *.NAME, **.NAME, or ** alone for everything");
    if (!sbx_endpoint_init(&pattern->endpoint, name, port, error))
        return FALSE;
    if (pattern->kind == SBX_MATCH_NAME && sbx_endpoint_is_host_alias(&pattern->endpoint))
        g_strlcpy(pattern->endpoint.host, "localhost", sizeof pattern->endpoint.host);
    if (!pattern->endpoint.is_address)
        return TRUE;
    if (pattern->kind != SBX_MATCH_NAME)
        return sbx_fail(error, SBX_ERROR_INVALID, "a wildcard cannot go before an address");
    pattern->kind = SBX_MATCH_NETWORK;
    return TRUE;
}

static gboolean parse_text(SbxPattern *pattern, const char *text, GError **error)
{
    if (strstr(text, "://"))
        return sbx_fail(error, SBX_ERROR_INVALID, "give a host such as example.com:443, not a URL");
    /* A prefix length leaves no doubt about where an IPv6 address ends. */
    const char *slash = strchr(text, '/');
    gboolean bare_network = slash && text[0] != '[' && !strchr(slash, ':');
    guint16 port = 0;
    g_autofree char *host = bare_network ? g_strdup(text) : sbx_endpoint_split(text, &port, error);
    return host && parse_host(pattern, host, port, error);
}

gboolean sbx_pattern_parse(SbxPattern *pattern, const char *text, GError **error)
{
    return parse_text(pattern, text, error) || sbx_fail_prefix(error, "network rule '%s'", text);
}

char *sbx_pattern_print(const SbxPattern *pattern)
{
    static const char *const prefixes[] = {"**", "", "*.", "**.", ""};
    const SbxEndpoint *endpoint = &pattern->endpoint;
    gboolean ipv6 = strchr(endpoint->host, ':') != NULL;
    GString *text = g_string_new(ipv6 ? "[" : prefixes[pattern->kind]);
    g_string_append(text, endpoint->host);
    if (pattern->bits < ADDRESS_BITS)
        g_string_append_printf(text, "/%u", pattern->bits - (ipv6 ? 0 : IPV4_OFFSET));
    if (ipv6)
        g_string_append_c(text, ']');
    if (endpoint->port)
        g_string_append_printf(text, ":%u", endpoint->port);
    return g_string_free(text, FALSE);
}

static gboolean is_below(const char *name, const char *parent, gboolean any_depth)
{
    for (const char *dot = strchr(name, '.'); dot; dot = any_depth ? strchr(dot + 1, '.') : NULL)
        if (g_str_equal(dot + 1, parent))
            return TRUE;
    return FALSE;
}

gboolean sbx_pattern_matches(const SbxPattern *pattern, const SbxEndpoint *destination)
{
    const SbxEndpoint *own = &pattern->endpoint;
    if (own->port && own->port != destination->port)
        return FALSE;
    if (pattern->kind == SBX_MATCH_ANY)
        return TRUE;
    if (destination->is_address != (pattern->kind == SBX_MATCH_NETWORK))
        return FALSE;
    /* ::/0 holds the mapped addresses, but it does not mean IPv4. */
    if (pattern->kind == SBX_MATCH_NETWORK)
        return sbx_address_is_ipv4(&own->address) == sbx_address_is_ipv4(&destination->address) &&
               sbx_address_in_network(&destination->address, &own->address, pattern->bits);
    if (pattern->kind == SBX_MATCH_NAME)
        return g_str_equal(destination->host, own->host);
    return is_below(destination->host, own->host, pattern->kind == SBX_MATCH_ANY_DEPTH);
}

#include "base/endpoint.h"

#include <arpa/inet.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"

enum {
    LABEL_MAX = 63,
    /* The longest input that could still shrink to a legal name. */
    SPELLING_MAX = 1024,
};

SbxAddress sbx_address_from_ipv4(guint32 host_order)
{
    SbxAddress address = {.bytes = {[10] = 0xff, [11] = 0xff}};
    guint32 network_order = htonl(host_order);
    memcpy(address.bytes + 12, &network_order, sizeof network_order);
    return address;
}

gboolean sbx_address_parse(const char *text, SbxAddress *address)
{
    struct in_addr ipv4;
    /* inet_aton() ignores whatever follows a space. */
    if (!text[strspn(text, "0123456789abcdefxABCDEFX.")] && inet_aton(text, &ipv4)) {
        *address = sbx_address_from_ipv4(ntohl(ipv4.s_addr));
        return TRUE;
    }
    return inet_pton(AF_INET6, text, address->bytes) == 1;
}

gboolean sbx_address_in_network(const SbxAddress *address, const SbxAddress *network, guint bits)
{
    guint whole = bits / 8;
    if (memcmp(address->bytes, network->bytes, whole) != 0)
        return FALSE;
    return bits % 8 == 0 || (address->bytes[whole] ^ network->bytes[whole]) >> (8 - bits % 8) == 0;
}

gboolean sbx_address_is_ipv4(const SbxAddress *address)
{
    SbxAddress mapped = sbx_address_from_ipv4(0);
    return sbx_address_in_network(address, &mapped, 96);
}

char *sbx_endpoint_split(const char *text, guint16 *port, GError **error)
{
    gboolean bracketed = text[0] == '[';
    const char *host = text + bracketed;
    gsize length = strcspn(host, bracketed ? "]" : ":");
    const char *rest = host + length + (bracketed && host[length]);
    guint64 number = 0;
    if (bracketed && (!host[length] || !memchr(host, ':', length)))
        sbx_error_set(error, SBX_ERROR_INVALID, "brackets must enclose an IPv6 address");
    else if (!bracketed && *rest && strchr(rest + 1, ':'))
        sbx_error_set(error, SBX_ERROR_INVALID,
                      "it is ambiguous: put an IPv6 address in brackets, as in [::1]:443");
    else if (*rest &&
             (*rest != ':' || !g_ascii_string_to_unsigned(rest + 1, 10, 1, 65535, &number, NULL)))
        sbx_error_set(error, SBX_ERROR_INVALID, "the port must be a number from 1 to 65535");
    else {
        *port = (guint16)number;
        return g_strndup(host, length);
    }
    return NULL;
}

static gboolean is_name(const char *name)
{
    if (strlen(name) > SBX_HOST_MAX)
        return FALSE;
    for (const char *label = name;; label++) {
        gsize length = strspn(label, "abcdefghijklmnopqrstuvwxyz0123456789-_");
        if (length == 0 || length > LABEL_MAX || *label == '-')
            return FALSE;
        /* A number in last place is a mistyped address. */
        if (!label[length])
            return strspn(label, "0123456789") < length;
        label += length;
        if (*label != '.')
            return FALSE;
    }
}

void sbx_endpoint_init_address(SbxEndpoint *endpoint, const SbxAddress *address, guint16 port)
{
    *endpoint = (SbxEndpoint){.is_address = TRUE, .address = *address, .port = port};
    if (sbx_address_is_ipv4(&endpoint->address))
        inet_ntop(AF_INET, endpoint->address.bytes + 12, endpoint->host, sizeof endpoint->host);
    else
        inet_ntop(AF_INET6, endpoint->address.bytes, endpoint->host, sizeof endpoint->host);
}

gboolean sbx_endpoint_init(SbxEndpoint *endpoint, const char *host, guint16 port, GError **error)
{
    g_autofree char *ascii = NULL;
    if (strlen(host) <= SPELLING_MAX && g_utf8_validate(host, -1, NULL))
        ascii = g_str_is_ascii(host) ? g_ascii_strdown(host, -1) : g_hostname_to_ascii(host);
    if (ascii && g_str_has_suffix(ascii, "."))
        ascii[strlen(ascii) - 1] = '\0';
    SbxAddress address;
    if (ascii && sbx_address_parse(ascii, &address)) {
        sbx_endpoint_init_address(endpoint, &address, port);
        return TRUE;
    }
    if (!ascii || !is_name(ascii))
        return sbx_fail(error, SBX_ERROR_INVALID, "not a host name or an address");
    *endpoint = (SbxEndpoint){.port = port};
    g_strlcpy(endpoint->host, ascii, sizeof endpoint->host);
    return TRUE;
}

gboolean sbx_endpoint_parse(SbxEndpoint *endpoint, const char *text, GError **error)
{
    guint16 port = 0;
    g_autofree char *host = sbx_endpoint_split(text, &port, error);
    return (host && sbx_endpoint_init(endpoint, host, port, error)) ||
           sbx_fail_prefix(error, "'%s'", text);
}

char *sbx_endpoint_print(const SbxEndpoint *endpoint)
{
    GString *text = g_string_new(NULL);
    g_string_printf(text, strchr(endpoint->host, ':') ? "[%s]" : "%s", endpoint->host);
    if (endpoint->port)
        g_string_append_printf(text, ":%u", endpoint->port);
    return g_string_free(text, FALSE);
}

gboolean sbx_endpoint_is_host_alias(const SbxEndpoint *endpoint)
{
    return sbx_text_is_one_of(endpoint->host, "localhost host.docker.internal host.sbx.internal");
}

static gboolean parse_route(SbxConnectTo *route, const char *text, GError **error)
{
    g_auto(GStrv) sides = g_strsplit(text, "=", -1);
    if (g_strv_length(sides) == 2) {
        if (!sbx_endpoint_parse(&route->from, g_strstrip(sides[0]), error) ||
            !sbx_endpoint_parse(&route->to, g_strstrip(sides[1]), error))
            return FALSE;
        if (route->from.port && route->to.port)
            return TRUE;
    }
    return sbx_fail(error, SBX_ERROR_INVALID, "'%s' is not HOST:PORT=ADDRESS:PORT", text);
}

GArray *sbx_connect_to_parse(const char *text, GError **error)
{
    g_auto(GStrv) items = sbx_text_split_list(text);
    g_autoptr(GArray) connect_to = g_array_new(FALSE, FALSE, sizeof(SbxConnectTo));
    for (char **item = items; *item; item++) {
        SbxConnectTo route;
        if (!parse_route(&route, *item, error))
            return NULL;
        g_array_append_val(connect_to, route);
    }
    return g_steal_pointer(&connect_to);
}

const SbxEndpoint *sbx_connect_to_find(const GArray *connect_to, const SbxEndpoint *destination)
{
    for (guint i = 0; i < connect_to->len; i++) {
        const SbxConnectTo *route = &g_array_index(connect_to, SbxConnectTo, i);
        if (route->from.port == destination->port &&
            g_str_equal(route->from.host, destination->host))
            return &route->to;
    }
    return NULL;
}

gboolean sbx_endpoint_is_loopback(const SbxEndpoint *endpoint)
{
    return endpoint->is_address
               ? g_str_has_prefix(endpoint->host, "127.") || g_str_equal(endpoint->host, "::1")
               : g_str_equal(endpoint->host, "localhost");
}

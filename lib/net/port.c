#include "net/port.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"

static gboolean read_number(const char *text, guint least, guint16 *port)
{
    guint64 number = 0;
    gboolean is_valid =
        !*text || g_ascii_string_to_unsigned(text, 10, least, G_MAXUINT16, &number, NULL);
    *port = (guint16)number;
    return is_valid;
}

static const char *read_address(SbxPort *port, const char *given, const char *protocol)
{
    struct in6_addr binary;
    gboolean is_six = *given == '[';
    g_autofree char *bare = is_six ? g_strndup(given + 1, strlen(given) - 2) : g_strdup(given);
    port->has_address = *given || *protocol;
    if (!*given || g_str_equal(given, "localhost")) {
        g_strlcpy(port->address,
                  g_str_equal(protocol, "tcp6")  ? "::1"
                  : g_str_equal(protocol, "tcp") ? ""
                                                 : "127.0.0.1",
                  sizeof port->address);
        return NULL;
    }
    if (inet_pton(is_six ? AF_INET6 : AF_INET, bare, &binary) != 1)
        return "the host's part is no IP address";
    inet_ntop(is_six ? AF_INET6 : AF_INET, &binary, port->address, sizeof port->address);
    return g_str_equal(protocol, is_six ? "tcp4" : "tcp6") ? "the address is of the other family"
                                                           : NULL;
}

gboolean sbx_port_parse(SbxPort *port, const char *text, GError **error)
{
    g_autoptr(GRegex) form =
        g_regex_new("^(?:(?:(\\[[^]]+\\]|[^:[]+):)?([0-9]*):)?([0-9]+)(?:/([a-z0-9]+))?()\\z",
                    G_REGEX_RAW, 0, NULL);
    g_autofree char *lower = g_ascii_strdown(text ? text : "", -1);
    g_autoptr(GMatchInfo) match = NULL;
    g_auto(GStrv) parts =
        g_regex_match(form, lower, 0, &match) ? g_match_info_fetch_all(match) : NULL;
    *port = (SbxPort){0};
    const char *fault =
        !parts ? "write [[HOST_IP:]HOST_PORT:]PORT[/tcp|tcp4|tcp6]"
        : *parts[4] && !sbx_text_is_one_of(parts[4], "tcp tcp4 tcp6") ? "only TCP can be published"
        : !read_number(parts[2], 0, &port->outer) || !read_number(parts[3], 1, &port->inner)
            ? "a port is from 1 to 65535"
            : read_address(port, parts[1], parts[4]);
    return !fault || sbx_fail(error, SBX_ERROR_INVALID, "'%s' is not a port to publish: %s",
                              text ? text : "", fault);
}

char *sbx_port_print(const SbxPort *port)
{
    if (!*port->address)
        return g_strdup_printf("%u:%u/tcp", port->outer, port->inner);
    return g_strdup_printf(strchr(port->address, ':') ? "[%s]:%u:%u" : "%s:%u:%u", port->address,
                           port->outer, port->inner);
}

void sbx_port_list_addresses(const SbxPort *port, const char *addresses[3])
{
    addresses[0] = *port->address ? port->address : "127.0.0.1";
    addresses[1] = *port->address ? NULL : "::1";
    addresses[2] = NULL;
}

JsonObject *sbx_port_describe(const SbxPort *port, const char *address, guint16 outer,
                              JsonArray *rows)
{
    JsonObject *row = sbx_json_append_object(rows);
    g_autofree char *text = sbx_port_print(port);
    json_object_set_string_member(row, "host_ip", address);
    json_object_set_int_member(row, "host_port", outer);
    json_object_set_int_member(row, "sandbox_port", port->inner);
    json_object_set_string_member(row, "protocol", "tcp");
    json_object_set_string_member(row, "source", text);
    return row;
}

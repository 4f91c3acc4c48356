#include "programs/supervisor/ports.h"

#include "base/error.h"
#include "base/text.h"
#include "base/watch.h"
#include "ipc/relay.h"
#include "ipc/socket.h"
#include "net/port.h"
#include "programs/supervisor/mcp.h"
#include "programs/supervisor/network.h"
#include "programs/supervisor/ssh-agent.h"
#include "programs/supervisor/supervisor.h"
#include "state/folder.h"

static SbxRelays relays;

static const char *const *list_addresses(const char *family)
{
    static const char *const both[] = {"127.0.0.1", "::1", NULL};
    static const char *const first[] = {"127.0.0.1", NULL};
    if (g_strcmp0(family, "dual") == 0)
        return both;
    return g_strcmp0(family, "ipv6") == 0 ? both + 1 : first;
}

static void accept_connection(int fd, void *port)
{
    sbx_relays_open(&relays, fd, (guint16)GPOINTER_TO_UINT(port));
}

typedef struct {
    SbxPort port;
    guint16 outer;
    SbxListener *listeners[2];
} Published;

static GHashTable *published; /* by source: the user's text, or "kit PORT" */

static void unpublish(void *data)
{
    Published *entry = data;
    sbx_listener_clear(&entry->listeners[0]);
    sbx_listener_clear(&entry->listeners[1]);
    g_free(entry);
}

static guint16 find_earlier(JsonObject *earlier, const char *source)
{
    JsonObject *row = NULL;
    for (guint i = 0; (row = sbx_json_object_at(earlier, "ports", i)); i++)
        if (g_strcmp0(sbx_json_get_string(row, "source"), source) == 0)
            break;
    return (guint16)sbx_json_get_int(row, "host_port", 0);
}

static gboolean listen_at(Published *entry, guint16 outer, GError **error)
{
    const char *addresses[3];
    sbx_port_list_addresses(&entry->port, addresses);
    entry->outer = outer;
    for (guint i = 0; addresses[i]; i++) {
        sbx_listener_clear(&entry->listeners[i]);
        int fd = sbx_socket_listen_tcp(addresses[i], &entry->outer);
        if (fd < 0)
            return sbx_fail(error, SBX_ERROR_FAILED, "cannot publish port %u at port %u of %s: %s",
                            entry->port.inner, entry->outer, addresses[i], g_strerror(errno));
        entry->listeners[i] =
            sbx_listener_new(fd, accept_connection, GUINT_TO_POINTER(entry->port.inner));
    }
    return TRUE;
}

/* A port that may be any is the same as last time, if that is free. */
static gboolean publish(const SbxPort *port, const char *source, JsonObject *earlier,
                        JsonArray *rows, GError **error)
{
    Published *entry = g_hash_table_lookup(published, source);
    if (!entry) {
        entry = g_memdup2(&(Published){*port}, sizeof *entry);
        if ((port->outer || !listen_at(entry, find_earlier(earlier, source), NULL)) &&
            !listen_at(entry, port->outer, error)) {
            unpublish(entry);
            return FALSE;
        }
        g_hash_table_insert(published, g_strdup(source), entry);
    }
    const char *addresses[3];
    sbx_port_list_addresses(port, addresses);
    for (guint i = 0; addresses[i]; i++)
        json_object_set_string_member(sbx_port_describe(port, addresses[i], entry->outer, rows),
                                      "source", source);
    return TRUE;
}

static gboolean publish_for_kit(const SbxPublishedPort *request, JsonObject *earlier,
                                JsonArray *rows, GError **error)
{
    const char *const *addresses = list_addresses(request->family);
    SbxPort port = {.inner = (guint16)request->inner};
    g_strlcpy(port.address, addresses[1] ? "" : addresses[0], sizeof port.address);
    g_autofree char *source = g_strdup_printf("kit %u", port.inner);
    guint first = json_array_get_length(rows);
    gboolean is_published = publish(&port, source, earlier, rows, error);
    for (guint i = first; request->name && i < json_array_get_length(rows); i++)
        json_object_set_string_member(json_array_get_object_element(rows, i), "name",
                                      request->name);
    return is_published;
}

static gboolean is_unwanted(void *source, void *entry, void *wanted)
{
    return !g_str_has_prefix(source, "kit ") && !g_strv_contains(wanted, source);
}

gboolean sbx_ports_follow(GError **error)
{
    if (!published)
        return TRUE;
    const GPtrArray *wanted = sbx_network_get_egress().options->ports;
    g_hash_table_foreach_remove(published, is_unwanted, wanted->pdata);
    const GPtrArray *ports = supervisor.record->plan->ports;
    g_autofree char *path = g_build_filename(supervisor.folder, SBX_FILE_PORTS, NULL);
    g_autoptr(JsonObject) earlier = sbx_json_read(path, NULL);

    g_autoptr(JsonObject) file = json_object_new();
    JsonArray *rows = sbx_json_add_array(file, "ports");
    SbxPort port;
    for (guint i = 0; i < wanted->len; i++) {
        const char *text = wanted->pdata[i];
        if (sbx_port_parse(&port, text, error) && publish(&port, text, earlier, rows, error))
            continue;
        if (earlier && supervisor.state == SBX_STATE_BOOTING)
            sbx_error_add_prefix(error, "to start without it, run `sbx ports %s --unpublish %s`",
                                 supervisor.record->options->name, text);
        return FALSE;
    }
    for (guint i = 0; i < ports->len; i++)
        if (!publish_for_kit(ports->pdata[i], earlier, rows, error))
            return FALSE;
    return (json_array_get_length(rows) == 0 && !earlier) ||
           sbx_json_write(path, file, 0600, error);
}

gboolean sbx_ports_open(SbxMessage *configuration, GError **error)
{
    relays = (SbxRelays){supervisor.guest, supervisor.mux, TRUE};
    published = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, unpublish);
    const GPtrArray *host_ports = supervisor.record->plan->host_ports;
    g_autoptr(GPtrArray) numbers = sbx_strings_new();
    for (guint i = 0; i < host_ports->len; i++)
        sbx_strings_add(numbers, ((SbxHostPort *)host_ports->pdata[i])->inner, NULL);
    if (!sbx_options_is_throwaway(supervisor.record->options))
        sbx_strings_add_once(numbers, G_STRINGIFY(SBX_MCP_PORT));
    sbx_message_set_texts(configuration, SBX_KEY_HOST_PORTS, sbx_strv(numbers));
    return sbx_ports_follow(error);
}

void sbx_ports_close(void)
{
    if (published)
        g_hash_table_remove_all(published);
}

void sbx_ports_dial(int fd, guint16 port)
{
    sbx_relays_open(&relays, fd, port);
}

static int connect_host_port(gint64 inner)
{
    g_autofree char *key = g_strdup_printf("%ld", inner);
    const SbxHostPort *grant = sbx_plan_find(supervisor.record->plan->host_ports, key);
    guint16 port = (guint16)(grant ? grant->host : 0);
    gboolean is_allowed = grant && !sbx_network_closes_host_port(port);
    g_autofree char *host = g_strdup_printf("localhost:%u", port);
    if (grant)
        sbx_audit_add(supervisor.audit, "connection", "decision", is_allowed ? "allow" : "deny",
                      "host", host, "entry", "host-port", "source", "kit", NULL);
    return is_allowed ? sbx_socket_connect_tcp(list_addresses(grant->family), port) : -1;
}

void sbx_ports_take_relay(SbxMessage *message)
{
    gint64 port = sbx_message_get_number(message, SBX_KEY_PORT);
    if (relays.link)
        sbx_relays_accept(&relays, message,
                          port == SBX_MCP_PORT ? sbx_mcp_gateway_connect()
                          : port == 0          ? sbx_ssh_agent_connect()
                                               : connect_host_port(port));
}

gboolean sbx_ports_are_in_use(void)
{
    for (guint slot = SBX_RELAYS_MAX; slot < G_N_ELEMENTS(relays.is_taken); slot++)
        if (relays.is_taken[slot])
            return TRUE;
    return FALSE;
}

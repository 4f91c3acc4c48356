#include "proxy/ssh/relay.h"
#include "base/file.h"
#include "base/text.h"
#include "ipc/guest.h"
#include "ipc/socket.h"
#include "proxy/io/connection.h"
#include "proxy/ssh/agent-filter.h"

#include <string.h>

enum {
    LENGTH_SIZE = 4,
    MESSAGE_MAX = 120 << 10,
    KNOWN_HOSTS_MAX = 16 << 20,
};

typedef struct {
    gboolean (*describe)(SbxSshAccess *access);
    SbxConnection *client;
    SbxConnection *agent; /* from the first request that passes */
    gboolean awaits_answer;
    SbxSshBinding binding;
} Relay;

static guint relays;

static void step(void *data);

/* Returns as sbx_connection_peek() does, but the size is that of one whole message. */
static gssize peek_message(SbxConnection *connection, const guint8 **data)
{
    gssize have = sbx_connection_peek(connection, LENGTH_SIZE - 1, data);
    guint32 length = 0;
    if (have <= 0)
        return have;
    memcpy(&length, *data, sizeof length);
    gsize size = LENGTH_SIZE + (gsize)GUINT32_FROM_BE(length);
    have = size <= MESSAGE_MAX ? sbx_connection_peek(connection, size - 1, data)
                               : SBX_CONNECTION_FAILED;
    return MIN(have, (gssize)size);
}

/* The host's own, which no sandbox can write. */
static char *read_known_hosts(const char *home)
{
    g_autofree char *own = g_build_filename(home, ".ssh/known_hosts", NULL);
    g_autofree char *users = sbx_file_read_regular(own, KNOWN_HOSTS_MAX, NULL);
    g_autofree char *systems =
        sbx_file_read_regular("/etc/ssh/ssh_known_hosts", KNOWN_HOSTS_MAX, NULL);
    const char *start = users && g_str_has_prefix(users, "\xef\xbb\xbf") ? users + 3 : users;
    return g_strjoin("\n", start ? start : "", systems, NULL);
}

static void record(const SbxSshAccess *access, const SbxSshVerdict *verdict)
{
    if (verdict->refusal || verdict->key)
        sbx_audit_add(access->audit, "ssh", "decision", verdict->refusal ? "deny" : "allow",
                      "request", verdict->request, "key", verdict->key, "user", verdict->user,
                      "host", verdict->host, "host_key", verdict->host_key, "namespace",
                      verdict->name_space, "reason", verdict->refusal, NULL);
    g_autofree char *text =
        g_strconcat("refused a request to your SSH agent: ", verdict->refusal, NULL);
    if (verdict->refusal)
        access->notify(text);
}

static gboolean connect_agent(Relay *relay, const char *path)
{
    int fd = relay->agent ? -1 : sbx_socket_connect(path);
    if (fd >= 0)
        sbx_connection_set_handler(relay->agent = sbx_connection_new(fd), step, relay);
    return relay->agent != NULL;
}

static SbxSshVerdict judge(Relay *relay, const SbxSshAccess *access, SbxSshBytes message)
{
    gboolean are_default = access->logins->len + access->namespaces->len == 0;
    g_autoptr(GPtrArray) servers =
        are_default ? sbx_proxy_server_list_ssh_servers(access->proxy) : NULL;
    g_autoptr(GPtrArray) git = sbx_strings_new();
    sbx_strings_add(git, "git", NULL);
    SbxSshBounds bounds = {are_default ? servers : access->logins,
                           are_default ? git : access->namespaces, .are_default = are_default,
                           .is_open = are_default && access->is_open};
    g_autofree char *known_hosts =
        bounds.logins->len > 0 ? read_known_hosts(access->user_home) : NULL;
    bounds.known_hosts = known_hosts;
    return sbx_ssh_judge(&bounds, &relay->binding, message);
}

static void take_request(Relay *relay, const guint8 *data, gsize size)
{
    static const guint8 failure[] = {0, 0, 0, 1, 5};
    SbxSshAccess access;
    gboolean is_on = relay->describe(&access);
    g_auto(SbxSshVerdict) verdict =
        judge(relay, &access, (SbxSshBytes){data + LENGTH_SIZE, size - LENGTH_SIZE});
    if (!is_on)
        verdict.refusal = "it is not forwarded to this sandbox";
    else if (!verdict.refusal && !connect_agent(relay, access.agent))
        verdict.refusal = "it cannot be reached";
    record(&access, &verdict);
    relay->awaits_answer = !verdict.refusal;
    if (verdict.refusal)
        sbx_connection_write(relay->client, failure, sizeof failure);
    else
        sbx_connection_write(relay->agent, data, size);
}

/* Says whether the relay goes on. */
static gboolean serve(Relay *relay)
{
    const guint8 *data = NULL;
    if (!sbx_connection_is_flushed(relay->client))
        return TRUE;
    gssize size = peek_message(relay->awaits_answer ? relay->agent : relay->client, &data);
    if (size <= 0 || sbx_connection_has_failed(relay->client))
        return size == SBX_CONNECTION_WAIT &&
               sbx_connection_peek(relay->client, 0, &data) != SBX_CONNECTION_FAILED;
    if (relay->awaits_answer) {
        sbx_connection_write(relay->client, data, (gsize)size);
        sbx_connection_consume(relay->agent, (gsize)size);
        relay->awaits_answer = FALSE;
    } else {
        take_request(relay, data, (gsize)size);
        sbx_connection_consume(relay->client, (gsize)size);
    }
    sbx_connection_schedule(relay->awaits_answer ? relay->agent : relay->client);
    return TRUE;
}

static void step(void *data)
{
    Relay *relay = data;
    if (serve(relay))
        return;
    sbx_connection_clear(&relay->client);
    sbx_connection_clear(&relay->agent);
    sbx_ssh_binding_clear(&relay->binding);
    g_free(relay);
    relays--;
}

void sbx_ssh_relay_add(int fd, gboolean (*describe)(SbxSshAccess *access))
{
    if (relays == SBX_AGENT_CONNECTIONS_MAX) {
        close(fd);
        return;
    }
    Relay *relay = g_memdup2(&(Relay){describe, sbx_connection_new(fd)}, sizeof *relay);
    relays++;
    sbx_connection_set_handler(relay->client, step, relay);
}

/* For `verify`: a probe sends a line, empty or " METHOD PATH", and is told the decision. */
#include <netinet/in.h>
#include <string.h>

#include "ipc/guest.h"
#include "ipc/probe.h"
#include "proxy/io/connection.h"
#include "proxy/proxy-private.h"

enum {
    LINE_SIZE_MAX = 16384,
    /* A further probe displaces the oldest. */
    DRY_RUNS_MAX = 64,
};

typedef struct {
    SbxProxyServer *proxy;
    SbxConnection *connection;
    SbxEndpoint destination;
} DryRun;

static void free_dry_run(void *dry_run)
{
    sbx_connection_clear(&((DryRun *)dry_run)->connection);
    g_free(dry_run);
}

void sbx_proxy_server_set_dry_run(SbxProxyServer *proxy, gboolean is_dry_run)
{
    if (!is_dry_run)
        g_clear_pointer(&proxy->dry_runs, g_ptr_array_unref);
    else if (!proxy->dry_runs)
        proxy->dry_runs = g_ptr_array_new_with_free_func(free_dry_run);
}

gboolean sbx_proxy_server_is_dry_run(const SbxProxyServer *proxy, int client)
{
    struct sockaddr_in peer = {0};
    return proxy->dry_runs &&
           getpeername(client, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) == 0 &&
           ntohs(peer.sin_port) >= SBX_DRY_RUN_PORT_FIRST &&
           ntohs(peer.sin_port) <= SBX_DRY_RUN_PORT_LAST;
}

static gboolean allows(const DryRun *dry_run, char *line)
{
    const SbxEndpoint *destination = &dry_run->destination;
    g_auto(GStrv) words = g_strsplit(g_strstrip(line), " ", 2);
    g_auto(SbxUrlPath) path = {0};
    SbxPolicyQuery query = {destination, destination->is_address ? destination : NULL};
    if (words[0] && words[1]) {
        sbx_url_path_init(&path, words[1]);
        query.method = words[0];
        query.path = &path;
    }
    return sbx_network_policy_decide(dry_run->proxy->policy, &query).verdict ==
               SBX_VERDICT_ALLOWED ||
           g_str_equal(destination->host, SBX_PROBE_CONTROL_HOST);
}

static void answer(void *data)
{
    DryRun *dry_run = data;
    const guint8 *text = NULL;
    gssize size = 0;
    do
        size = sbx_connection_peek(dry_run->connection, (gsize)size, &text);
    while (size > 0 && size < LINE_SIZE_MAX && text[size - 1] != '\n');
    if (size == SBX_CONNECTION_WAIT)
        return;
    g_autofree char *line = size > 0 ? g_strndup((const char *)text, (gsize)size) : NULL;
    if (line)
        sbx_connection_write(dry_run->connection, allows(dry_run, line) ? "y" : "n", 1);
    g_ptr_array_remove(dry_run->proxy->dry_runs, dry_run);
}

void sbx_proxy_server_answer_dry_run(SbxProxyServer *proxy, int client,
                                     const SbxEndpoint *destination)
{
    if (proxy->dry_runs->len == DRY_RUNS_MAX)
        g_ptr_array_remove_index(proxy->dry_runs, 0);
    DryRun *dry_run = g_new(DryRun, 1);
    *dry_run = (DryRun){proxy, sbx_connection_new(client), *destination};
    g_ptr_array_add(proxy->dry_runs, dry_run);
    sbx_connection_set_handler(dry_run->connection, answer, dry_run);
}

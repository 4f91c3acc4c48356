/* The whole proxy, between a client's bytes and a server's: SOCKS5, CONNECT, HTTP/1.1 and HTTP/2.
 * The one host that is allowed is a listener here, at which no connection may begin with DELETE. */
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/text.h"
#include "fuzz.h"
#include "ipc/socket.h"
#include "proxy/proxy.h"

enum {
    CALLS_MAX = 16
};

typedef struct {
    int fd;
    gboolean is_answered;
} Call;

static const char *const loopback[] = {"127.0.0.1", NULL};
static guint16 proxy_port;
static int server = -1;

static void do_nothing(void)
{
}

static void take_notice(const char *text)
{
    for (const char *next = text; *next; next++)
        g_assert_false(g_ascii_iscntrl(*next));
}

static void take_denial(const char *destination, const char *text)
{
    take_notice(destination);
    take_notice(text);
}

static SbxSettings *route_to_server(const SbxPaths *paths)
{
    guint16 port = 0;
    server = sbx_socket_listen_tcp(*loopback, &port);
    g_autofree char *route = g_strdup_printf("one.test:80=%s:%u", *loopback, port);
    g_assert_true(sbx_setting_store(paths, SBX_SETTING_CONNECT_TO, route, NULL, NULL));
    return sbx_settings_load(paths, NULL);
}

static void open_proxy(void)
{
    SbxPaths *paths = sbx_paths_new(fuzz_get_path("home"), fuzz_get_path("store"), NULL);
    SbxSettings *settings = route_to_server(paths);
    SbxCredentialCache *cache =
        sbx_credential_cache_new(paths, fuzz_get_path("sandbox"), take_notice);
    g_autoptr(GPtrArray) none = sbx_strings_new();
    g_autoptr(SbxPlan) plan = sbx_plan_new();
    sbx_credential_cache_reload(cache, settings, none, plan, FALSE);
    SbxNetworkPolicy *policy = sbx_network_policy_new();
    sbx_network_policy_add(policy, SBX_ORIGIN_SANDBOX, SBX_RULE_ALLOW,
                           (const char *[]){"one.test:80", NULL}, NULL);
    sbx_network_policy_add(policy, SBX_ORIGIN_SANDBOX, SBX_RULE_DENY,
                           (const char *[]){"DELETE one.test /**", "ANY one.test /admin/**", NULL},
                           NULL);
    SbxProxyServer *proxy = sbx_proxy_server_new(
        &(SbxProxyOwner){"box", "box", NULL, sbx_authority_open(fuzz_get_path("ca"), "box", NULL),
                         sbx_audit_new(paths, fuzz_get_path("audit"), "box", 1 << 20, NULL),
                         do_nothing, take_denial, NULL, cache, do_nothing, take_notice});
    sbx_proxy_server_configure(proxy, policy, settings, FALSE);
    sbx_proxy_server_serve_listener(proxy, sbx_socket_listen_tcp(*loopback, &proxy_port), "token");
}

static void hang_up(int fd)
{
    sbx_socket_reset_on_close(fd);
    close(fd);
}

static void send_part(int fd, GBytes *part)
{
    send(fd, g_bytes_get_data(part, NULL), g_bytes_get_size(part), MSG_NOSIGNAL);
}

static void serve(Call *call, GBytes *answer)
{
    char heard[4096];
    gssize size = recv(call->fd, heard, sizeof heard, MSG_DONTWAIT);
    if (size <= 0 || call->is_answered)
        return;
    g_assert_false(size > 7 && g_ascii_strncasecmp(heard, "DELETE ", 7) == 0);
    send_part(call->fd, answer);
    shutdown(call->fd, SHUT_WR);
    call->is_answered = TRUE;
}

int LLVMFuzzerTestOneInput(const guint8 *data, size_t size)
{
    if (server < 0)
        open_proxy();
    g_autoptr(GBytes) request = fuzz_take_part(&data, &size);
    g_autoptr(GBytes) answer = fuzz_take_part(&data, &size);
    int client = sbx_socket_connect_tcp(loopback, proxy_port);
    Call calls[CALLS_MAX] = {0};
    guint count = 0;
    g_assert_cmpint(client, >=, 0);
    send_part(client, request);
    while (fuzz_settle()) {
        for (int fd; (fd = accept(server, NULL, NULL)) >= 0;)
            count < CALLS_MAX ? (void)(calls[count++].fd = fd) : hang_up(fd);
        for (guint i = 0; i < count; i++)
            serve(&calls[i], answer);
    }
    hang_up(client);
    for (guint i = 0; i < count; i++)
        hang_up(calls[i].fd);
    fuzz_settle();
    return 0;
}

/* A proxy alone is a supervisor without a jail, so rules, approvals and the audit work as they do
 * for a sandbox, and the library needs no thread. */
#include <netinet/in.h>
#include <sandbox/proxy.h>
#include <string.h>

#include "api/sandbox/create.h"
#include "api/sandbox/start.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "client/control.h"
#include "config/upstream-proxy.h"
#include "net/authority.h"
#include "net/dial.h"
#include "secret/store.h"
#include "state/environment.h"
#include "state/folder.h"

#define USUAL_ADDRESS "127.0.0.1:3128"

enum {
    TOKEN_LETTERS = 32
};

struct SbxProxy {
    SbxSandbox *handle;
    SbxChannel *channel;
    char *address;
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxProxy, sbx_proxy_free)

static gboolean parse_address(SbxEndpoint *address, const char *text, GError **error)
{
    /* A rule never has port 0, so endpoints do not read it. */
    gboolean any_port = g_str_has_suffix(text, ":0");
    g_autofree char *given =
        g_strdup_printf("%s%.*s", *text == ':' && text[1] != ':' ? "127.0.0.1" : "",
                        (int)strlen(text) - (any_port ? 2 : 0), text);
    if (!sbx_endpoint_parse(address, given, error))
        return FALSE;
    if (g_str_equal(address->host, "localhost"))
        sbx_endpoint_init(address, "127.0.0.1", address->port, NULL);
    return (address->is_address && any_port == !address->port) ||
           sbx_fail(error, SBX_ERROR_INVALID, "'%s' is not ADDRESS:PORT, such as " USUAL_ADDRESS,
                    text);
}

SbxSpec *sbx_spec_new_proxy(const char *listen, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    SbxEndpoint address;
    if (listen && !parse_address(&address, listen, error))
        return NULL;
    SbxSpec *spec = sbx_spec_new_unchecked(SBX_SANDBOX_PROXY, "shell");
    spec->options->listen = g_strdup(listen ? listen : USUAL_ADDRESS);
    return spec;
}

/* Fills in the port. */
static int listen_at(SbxEndpoint *address, GError **error)
{
    SbxSocketAddress own;
    socklen_t size = sbx_socket_address_init(&own, address);
    sbx_autofd int fd = socket(own.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, &own.any, size) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, &own.any, &size) < 0) {
        g_autofree char *text = sbx_endpoint_print(address);
        sbx_error_set_errno(error, "cannot listen on %s", text);
        return -1;
    }
    address->port = ntohs(own.any.sa_family == AF_INET ? own.ipv4.sin_port : own.ipv6.sin6_port);
    return g_steal_fd(&fd);
}

static gboolean is_loopback(const SbxEndpoint *address)
{
    return g_str_has_prefix(address->host, "127.") ||
           sbx_text_is_one_of(address->host, "::1 localhost");
}

/* A proxy becomes its own upstream after `eval $(sbx proxy env)` in the same shell. */
static gboolean check_for_loop(const SbxSettings *settings, const SbxEndpoint *address,
                               GError **error)
{
    for (int secure = 0; secure < 2; secure++) {
        SbxEndpoint any = {"loop.invalid", .port = secure ? 443 : 80};
        const char *url =
            sbx_upstream_proxy_choose(sbx_settings_get(settings, SBX_SETTING_PROXY), "", &any);
        g_autoptr(SbxUpstreamProxy) upstream = url ? sbx_upstream_proxy_parse(url, NULL) : NULL;
        if (upstream && upstream->server.port == address->port &&
            (is_loopback(&upstream->server) || g_str_equal(upstream->server.host, address->host)))
            return sbx_fail(error, SBX_ERROR_INVALID,
                            "the upstream proxy is this proxy itself; set SBX_PROXY=direct");
    }
    return TRUE;
}

static gboolean begin(SbxProxy *proxy, const SbxSettings *settings, int listener, SbxCancel *cancel,
                      GError **error)
{
    g_autofree char *token = sbx_random_letters(TOKEN_LETTERS);
    g_autofree char *path = g_build_filename(proxy->handle->folder, SBX_FILE_TOKEN, NULL);
    g_autoptr(SbxRecord) record = sbx_file_replace(path, token, -1, 0600, error)
                                      ? sbx_sandbox_load_record(proxy->handle, error)
                                      : NULL;
    proxy->channel =
        record ? sbx_sandbox_connect_started(proxy->handle, record, settings, cancel, error) : NULL;
    SbxWait wait = sbx_settings_wait(settings, SBX_SETTING_TIMEOUT_REQUEST, cancel);
    if (!proxy->channel)
        return FALSE;
    g_autoptr(GPtrArray) masked = sbx_strings_new();
    SbxMessage *request = sbx_message_new(SBX_MSG_LISTEN);
    sbx_environment_list_masked(record->options->rules, NULL, masked);
    sbx_message_set_text(request, SBX_KEY_TOKEN, token);
    sbx_message_set_texts(request, SBX_KEY_MASKED, sbx_strv(masked));
    if (!sbx_control_send(proxy->handle, proxy->channel, request, &listener, 1, wait, error))
        return FALSE;
    g_autoptr(SbxMessage) done = sbx_control_receive(proxy->handle, proxy->channel, wait, error);
    return done != NULL;
}

SbxProxy *sbx_proxy_start(SbxClient *client, const SbxSpec *spec, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    SbxEndpoint address;
    if (!spec || spec->options->kind != SBX_SANDBOX_PROXY) {
        sbx_error_set(error, SBX_ERROR_INVALID, "a proxy needs a spec from sbx_spec_new_proxy()");
        return NULL;
    }
    if (!parse_address(&address, spec->options->listen, error))
        return NULL;
    g_autoptr(SbxSettings) settings = sbx_settings_load(client->paths, error);
    sbx_autofd int listener = settings ? listen_at(&address, error) : -1;
    if (listener < 0 || !check_for_loop(settings, &address, error))
        return NULL;
    g_autoptr(SbxProxy) proxy = g_new0(SbxProxy, 1);
    SbxOptions options = *spec->options;
    SbxSpec bound = *spec;
    bound.options = &options;
    options.listen = proxy->address = sbx_endpoint_print(&address);
    proxy->handle = sbx_sandbox_create_internal(client, &bound, 0, cancel, error);
    if (!proxy->handle || !begin(proxy, settings, listener, cancel, error))
        return NULL;
    return g_steal_pointer(&proxy);
}

void sbx_proxy_free(SbxProxy *proxy)
{
    if (!proxy)
        return;
    g_clear_pointer(&proxy->channel, sbx_channel_free);
    sbx_sandbox_free(proxy->handle);
    g_free(proxy->address);
    g_free(proxy);
}

const char *sbx_proxy_get_name(const SbxProxy *proxy)
{
    return proxy->handle->name;
}

const char *sbx_proxy_get_address(const SbxProxy *proxy)
{
    return proxy->address;
}

bool sbx_proxy_wait(SbxProxy *proxy, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return sbx_wait_fd(sbx_wait_unlimited(cancel), sbx_channel_get_fd(proxy->channel), POLLIN,
                       error) &&
           sbx_fail(error, SBX_ERROR_STOPPED, "the proxy '%s' was stopped", proxy->handle->name);
}

char *sbx_client_read_proxy_ca(SbxClient *client, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(SbxAuthority) authority = sbx_authority_open_shared(client->paths, error);
    return authority ? g_strdup(sbx_authority_get_pem(authority)) : NULL;
}

/* Sets `found` to the one at `address`, or for NULL to the only one, and returns its address. */
static char *find_running(SbxClient *client, const char *address, SbxSandbox **found,
                          GError **error)
{
    g_autoptr(GPtrArray) sandboxes = sbx_sandboxes_open(client, NULL, error);
    SbxEndpoint wanted;
    if (!sandboxes || (address && !parse_address(&wanted, address, error)))
        return NULL;
    g_autofree char *listen = address ? sbx_endpoint_print(&wanted) : NULL;
    for (guint i = 0; i < sandboxes->len; i++) {
        g_autoptr(SbxRecord) record = sbx_sandbox_load_record(sandboxes->pdata[i], NULL);
        if (!record || record->options->kind != SBX_SANDBOX_PROXY ||
            (address && !g_str_equal(listen, record->options->listen)))
            continue;
        if (*found) {
            sbx_error_set(error, SBX_ERROR_INVALID,
                          "proxies run at %s and at %s; name one with --listen", listen,
                          record->options->listen);
            return NULL;
        }
        *found = g_steal_pointer(&sandboxes->pdata[i]);
        listen = listen ? listen : g_strdup(record->options->listen);
    }
    return g_strdup(address ? address : listen ? listen : USUAL_ADDRESS);
}

static char *read_token(const SbxSandbox *running, GError **error)
{
    g_autofree char *path = g_build_filename(running->folder, SBX_FILE_TOKEN, NULL);
    return sbx_file_read(path, TOKEN_LETTERS, NULL, error);
}

char *sbx_client_read_proxy_token(SbxClient *client, const char *address, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(SbxSandbox) running = NULL;
    g_autofree char *given = find_running(client, address, &running, error);
    if (given && !running)
        sbx_error_set(error, SBX_ERROR_NOT_FOUND,
                      "no proxy runs at %s, and each run has its own token", given);
    return given && running ? read_token(running, error) : NULL;
}

/* Its masked variables, and its SSH agent's socket, are known only to a proxy that runs. */
static gboolean add_credentials(GPtrArray *entries, SbxClient *client, const SbxSandbox *running,
                                const SbxSettings *settings, GError **error)
{
    g_autoptr(GPtrArray) secrets =
        sbx_secret_stores_list(client->paths, running ? running->folder : NULL, error);
    SbxWait wait = sbx_settings_wait(settings, SBX_SETTING_TIMEOUT_REQUEST, NULL);
    g_autoptr(SbxChannel) channel = NULL;
    if (!secrets || (running && !sbx_control_connect(running, wait, &channel, error)))
        return FALSE;
    sbx_environment_add_secrets(entries, secrets);
    g_autoptr(SbxMessage) answer =
        channel ? sbx_control_ask(running, channel, sbx_message_new(SBX_MSG_VARIABLES), NULL, wait,
                                  error)
                : NULL;
    g_auto(GStrv) more = answer ? sbx_message_dup_texts(answer, SBX_KEY_ENV) : NULL;
    sbx_strings_add_all(entries, (const char *const *)more);
    return answer || !channel;
}

char *sbx_client_describe_proxy_env(SbxClient *client, const char *address, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(SbxSandbox) running = NULL;
    g_autofree char *given = find_running(client, address, &running, error);
    SbxEndpoint endpoint;
    g_autoptr(SbxAuthority) authority = given && parse_address(&endpoint, given, error)
                                            ? sbx_authority_open_shared(client->paths, error)
                                            : NULL;
    g_autoptr(SbxSettings) settings = authority ? sbx_settings_load(client->paths, error) : NULL;
    g_autofree char *bundle = settings ? sbx_authority_dup_bundle(authority, settings) : NULL;
    g_autofree char *path = g_build_filename(client->paths->state, "ca", "bundle.crt", NULL);
    if (!bundle || !sbx_file_replace(path, bundle, -1, 0600, error))
        return NULL;
    /* Such a proxy is for clients in containers or on other machines. */
    g_autofree char *token = running && !is_loopback(&endpoint) ? read_token(running, error) : NULL;
    if (*error)
        return NULL;
    if (sbx_text_is_one_of(endpoint.host, "0.0.0.0 ::"))
        sbx_endpoint_init(&endpoint, "127.0.0.1", endpoint.port, NULL);
    g_autofree char *plain = sbx_endpoint_print(&endpoint);
    g_autoptr(GPtrArray) entries = sbx_strings_new();
    g_autofree char *place = token ? g_strdup_printf("sbx:%s@%s", token, plain) : g_strdup(plain);
    sbx_environment_add_proxy(entries, place, SBX_LOOPBACK_HOSTS, path);
    if (!add_credentials(entries, client, running, settings, error))
        return NULL;
    g_autoptr(JsonObject) variables = json_object_new();
    for (guint i = 0; i < entries->len; i++) {
        g_auto(GStrv) sides = g_strsplit(entries->pdata[i], "=", 2);
        json_object_set_string_member(variables, sides[0], sides[1]);
    }
    return sbx_json_print_object(variables);
}

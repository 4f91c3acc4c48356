#include "net/dial.h"

#include <gio/gio.h>
#include <ifaddrs.h>
#include <netinet/in.h>
#include <string.h>

#include "base/fd.h"
#include "base/watch.h"

enum {
    DIAL_TIMEOUT_MS = 30000,
    /* An address that is slow to answer gets a rival after this long (RFC 8305). */
    HEAD_START_MS = 250,
    ADDRESSES_MAX = 16,
};

typedef struct {
    SbxDial *dial;
    SbxEndpoint address;
    int fd;
    SbxWatch *watch;
} Attempt;

struct SbxDial {
    guint16 port;
    GCancellable *lookup;
    GPtrArray *attempts;
    guint started;
    guint running;
    const char *problem;
    guint next_timer;
    guint deadline_timer;
    const SbxDialHandlers *handlers;
    void *data;
};

static void start_next(SbxDial *dial);

static void stop_attempt(Attempt *attempt)
{
    sbx_watch_clear(&attempt->watch);
    sbx_fd_close(&attempt->fd);
}

static void free_attempt(void *attempt)
{
    stop_attempt(attempt);
    g_free(attempt);
}

static void add_attempt(SbxDial *dial, const SbxAddress *address)
{
    Attempt *attempt = g_new(Attempt, 1);
    *attempt = (Attempt){.dial = dial, .fd = -1};
    sbx_endpoint_init_address(&attempt->address, address, dial->port);
    g_ptr_array_add(dial->attempts, attempt);
}

static void on_connected(GIOCondition ready, void *data)
{
    Attempt *attempt = data;
    SbxDial *dial = attempt->dial;
    int failure = 0;
    getsockopt(attempt->fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    sbx_watch_clear(&attempt->watch);
    if (!failure) {
        SbxEndpoint address = attempt->address;
        dial->handlers->done(g_steal_fd(&attempt->fd), &address, NULL, dial->data);
        return;
    }
    stop_attempt(attempt);
    dial->problem = strerrordesc_np(failure);
    dial->running--;
    start_next(dial);
}

socklen_t sbx_socket_address_init(SbxSocketAddress *out, const SbxEndpoint *address)
{
    if (sbx_address_is_ipv4(&address->address)) {
        out->ipv4 = (struct sockaddr_in){AF_INET, htons(address->port)};
        memcpy(&out->ipv4.sin_addr, address->address.bytes + 12, sizeof out->ipv4.sin_addr);
        return sizeof out->ipv4;
    }
    out->ipv6 = (struct sockaddr_in6){AF_INET6, htons(address->port)};
    memcpy(&out->ipv6.sin6_addr, address->address.bytes, sizeof out->ipv6.sin6_addr);
    return sizeof out->ipv6;
}

static gboolean begin_connect(Attempt *attempt)
{
    SbxSocketAddress peer;
    socklen_t size = sbx_socket_address_init(&peer, &attempt->address);
    attempt->fd = socket(peer.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (attempt->fd < 0 || (connect(attempt->fd, &peer.any, size) < 0 && errno != EINPROGRESS))
        return FALSE;
    attempt->watch = sbx_watch_new(attempt->fd, G_IO_OUT, on_connected, attempt);
    return TRUE;
}

static void on_next_due(void *data)
{
    ((SbxDial *)data)->next_timer = 0;
    start_next(data);
}

static void start_next(SbxDial *dial)
{
    sbx_timer_clear(&dial->next_timer);
    while (dial->started < dial->attempts->len) {
        Attempt *attempt = dial->attempts->pdata[dial->started++];
        if (!dial->handlers->vet(&attempt->address, dial->data))
            continue;
        if (begin_connect(attempt)) {
            dial->running++;
            dial->next_timer = g_timeout_add_once(HEAD_START_MS, on_next_due, dial);
            return;
        }
        dial->problem = strerrordesc_np(errno);
        stop_attempt(attempt);
    }
    if (dial->running == 0)
        dial->handlers->done(-1, NULL, dial->problem, dial->data);
}

static void on_resolved(GObject *resolver, GAsyncResult *result, void *data)
{
    g_autoptr(GError) error = NULL;
    GList *found = g_resolver_lookup_by_name_finish(G_RESOLVER(resolver), result, &error);
    SbxDial *dial = data;
    /* A lookup that outlives its dial finds the handlers gone. */
    if (dial->handlers) {
        for (GList *each = found; each && dial->attempts->len < ADDRESSES_MAX; each = each->next) {
            SbxAddress address = sbx_address_from_ipv4(0);
            gsize size = g_inet_address_get_native_size(each->data);
            memcpy(address.bytes + sizeof address - size, g_inet_address_to_bytes(each->data),
                   size);
            add_attempt(dial, &address);
        }
        dial->problem = found ? NULL : "the name does not resolve on the host";
        start_next(dial);
    }
    g_resolver_free_addresses(found);
    g_rc_box_release(dial);
}

static void on_deadline(void *data)
{
    SbxDial *dial = data;
    dial->deadline_timer = 0;
    dial->handlers->done(-1, NULL, strerrordesc_np(ETIMEDOUT), dial->data);
}

SbxDial *sbx_dial_new(const SbxEndpoint *target, const SbxDialHandlers *handlers, void *data)
{
    SbxDial *dial = g_rc_box_new0(SbxDial);
    dial->port = target->port;
    dial->attempts = g_ptr_array_new_with_free_func(free_attempt);
    dial->handlers = handlers;
    dial->data = data;
    dial->deadline_timer = g_timeout_add_once(DIAL_TIMEOUT_MS, on_deadline, dial);
    if (target->is_address) {
        add_attempt(dial, &target->address);
        dial->next_timer = g_timeout_add_once(0, on_next_due, dial);
        return dial;
    }
    g_autoptr(GResolver) resolver = g_resolver_get_default();
    dial->lookup = g_cancellable_new();
    g_resolver_lookup_by_name_async(resolver, target->host, dial->lookup, on_resolved,
                                    g_rc_box_acquire(dial));
    return dial;
}

void sbx_dial_free(SbxDial *dial)
{
    dial->handlers = NULL;
    g_cancellable_cancel(dial->lookup);
    g_clear_object(&dial->lookup);
    sbx_timer_clear(&dial->next_timer);
    sbx_timer_clear(&dial->deadline_timer);
    g_ptr_array_unref(dial->attempts);
    g_rc_box_release(dial);
}

static gboolean interface_has(const struct sockaddr *own, const SbxAddress *address)
{
    if (own && own->sa_family == AF_INET && sbx_address_is_ipv4(address))
        return memcmp(&((const struct sockaddr_in *)own)->sin_addr, address->bytes + 12, 4) == 0;
    return own && own->sa_family == AF_INET6 &&
           memcmp(&((const struct sockaddr_in6 *)own)->sin6_addr, address->bytes, 16) == 0;
}

SbxAddressRole sbx_address_get_role(const SbxAddress *address, SbxAddressRole known)
{
    if (known == SBX_ADDRESS_ROUTED)
        return known;
    struct ifaddrs *interfaces = NULL;
    if (getifaddrs(&interfaces) < 0)
        return SBX_ADDRESS_OF_HOST;
    gboolean found = FALSE;
    for (struct ifaddrs *each = interfaces; each && !found; each = each->ifa_next)
        found = interface_has(each->ifa_addr, address);
    freeifaddrs(interfaces);
    return found ? SBX_ADDRESS_OF_HOST : SBX_ADDRESS_PLAIN;
}

/* The namespace has no link to the host: only a tap that QEMU holds, or loopback. So the rules
 * below only make things work or fail fast. Without them, packets would still have nowhere to go.
 */
#include "programs/netns/netns.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/if.h>
#include <linux/if_tun.h>
#include <netlink/route/addr.h>
#include <netlink/route/link.h>
#include <netlink/route/route.h>
#include <nftables/libnftables.h>
#include <sys/ioctl.h>

#include "base/error.h"
#include "base/fd.h"
#include "ipc/guest.h"

/* These match the nftables rules. No command may bind such a low port, so none finds it taken. */
enum {
    PROXY_PORT = 1,
    DNS_PORT = 53,
};

enum {
    LINK_TIMEOUT_MS = 5000
};

#define EXPLICIT_PORT G_STRINGIFY(SBX_GATEWAY_PROXY_PORT)
#define DRY_RUN_PORTS G_STRINGIFY(SBX_DRY_RUN_PORT_FIRST) "-" G_STRINGIFY(SBX_DRY_RUN_PORT_LAST)
/* If a recent connection had the same source port, NAT chooses another. One outside this range
 * would make the proxy dial for a probe. */
#define KEEP_DRY_RUN_PORTS "tcp dport 1 tcp sport " DRY_RUN_PORTS " snat to :" DRY_RUN_PORTS

static const char tap_rules[] =
    "table inet sbx {\n"
    "  chain screen {\n"
    "    type filter hook prerouting priority -300; policy drop;\n"
    "    meta nfproto ipv4 meta l4proto tcp accept\n"
    "    meta nfproto ipv4 udp dport 53 accept\n"
    "    meta nfproto ipv4 reject with icmp type admin-prohibited\n"
    "  }\n"
    "  chain capture {\n"
    "    type nat hook prerouting priority -100;\n"
    "    meta l4proto { tcp, udp } th dport 53 redirect to :53\n"
    "    meta l4proto tcp redirect to :1\n"
    "  }\n"
    "  chain forward { type filter hook forward priority 0; policy drop; }\n"
    "}\n"
    "table ip sbx {\n"
    "  chain source { type nat hook input priority 100; " KEEP_DRY_RUN_PORTS "; }\n"
    "}\n";

static const char loopback_rules[] =
    "table ip sbx {\n"
    "  chain capture {\n"
    "    type nat hook output priority -100;\n"
    "    udp dport 53 redirect\n"
    "    tcp dport 53 redirect\n"
    "    ip daddr " SBX_GATEWAY_ADDRESS " tcp dport " EXPLICIT_PORT " redirect to :1\n"
    "    ip daddr != 127.0.0.0/8 ip daddr != " SBX_GATEWAY_ADDRESS
    " ip protocol tcp redirect to :1\n"
    "  }\n"
    "  chain source { type nat hook postrouting priority 100; " KEEP_DRY_RUN_PORTS "; }\n"
    "  chain screen {\n"
    "    type filter hook output priority 0;\n"
    "    ip daddr != 127.0.0.0/8 ip daddr != " SBX_GATEWAY_ADDRESS " drop\n"
    "  }\n"
    "}\n";

typedef struct nl_sock Netlink;
typedef struct rtnl_route Route;
typedef struct nl_addr NetlinkAddress;
typedef struct rtnl_link Link;
typedef struct rtnl_addr LinkAddress;
typedef struct nft_ctx Nftables;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Netlink, nl_socket_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(NetlinkAddress, nl_addr_put)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Link, rtnl_link_put)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Route, rtnl_route_put)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LinkAddress, rtnl_addr_put)

/* The tap outlasts us, and its owner can open it without a capability. */
static gboolean make_tap(GError **error)
{
    sbx_autofd int tun = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
    if (tun < 0)
        return sbx_fail(error, SBX_ERROR_HOST, "cannot open /dev/net/tun (%s); run: sbx diagnose",
                        g_strerror(errno));
    struct ifreq request = {.ifr_name = SBX_NETNS_TAP,
                            .ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR};
    return (ioctl(tun, TUNSETIFF, &request) == 0 && ioctl(tun, TUNSETOWNER, geteuid()) == 0 &&
            ioctl(tun, TUNSETPERSIST, 1) == 0) ||
           sbx_fail_errno(error, "cannot make the tap");
}

/* These return 0 or a libnl error. */
static int add_default_route(Netlink *netlink, int link_index)
{
    g_autoptr(NetlinkAddress) anywhere = NULL;
    int status = nl_addr_parse("0.0.0.0/0", AF_INET, &anywhere);
    if (status != 0)
        return status;
    g_autoptr(Route) route = rtnl_route_alloc();
    struct rtnl_nexthop *hop = rtnl_route_nh_alloc();
    rtnl_route_nh_set_ifindex(hop, link_index);
    rtnl_route_add_nexthop(route, hop);
    rtnl_route_set_dst(route, anywhere);
    return rtnl_route_add(netlink, route, 0);
}

/* bubblewrap brings loopback up, and fails if we have done so before it. */
static int get_link(Netlink *netlink, const char *name, gboolean await_up, Link **link)
{
    SbxWait wait = sbx_wait_for(NULL, LINK_TIMEOUT_MS);
    int status = 0;
    while ((status = rtnl_link_get_kernel(netlink, 0, name, link)) == 0 && await_up &&
           !(rtnl_link_get_flags(*link) & IFF_UP) && sbx_wait_briefly(wait, NULL))
        g_clear_pointer(link, rtnl_link_put);
    return status;
}

static int configure_link(const char *name, gboolean is_tap)
{
    g_autoptr(Netlink) netlink = nl_socket_alloc();
    g_autoptr(Link) link = NULL;
    g_autoptr(NetlinkAddress) local = NULL;
    int status = nl_connect(netlink, NETLINK_ROUTE);
    if (status == 0)
        status = get_link(netlink, name, !is_tap, &link);
    if (status == 0)
        status = nl_addr_parse(SBX_GATEWAY_ADDRESS, AF_INET, &local);
    if (status != 0)
        return status;
    nl_addr_set_prefixlen(local, is_tap ? SBX_GUEST_PREFIX : 32);
    g_autoptr(LinkAddress) address = rtnl_addr_alloc();
    rtnl_addr_set_ifindex(address, rtnl_link_get_ifindex(link));
    rtnl_addr_set_local(address, local);
    status = rtnl_addr_add(netlink, address, 0);
    if (status != 0 || !is_tap)
        return status != 0 ? status : add_default_route(netlink, rtnl_link_get_ifindex(link));
    g_autoptr(Link) change = rtnl_link_alloc();
    rtnl_link_set_mtu(change, SBX_GUEST_MTU);
    rtnl_link_set_flags(change, IFF_UP);
    return rtnl_link_change(netlink, link, change, 0);
}

static gboolean load_ruleset(const char *ruleset, GError **error)
{
    /* This is never freed, because closing its socket waits for the kernel, which can happen after
     * we have answered. */
    static Nftables *nftables;
    nftables = nft_ctx_new(NFT_CTX_DEFAULT);
    nft_ctx_buffer_error(nftables);
    if (nft_run_cmd_from_buffer(nftables, ruleset) == 0)
        return TRUE;
    sbx_error_set(error, SBX_ERROR_HOST,
                  "the kernel refused the nftables rules; run: sbx diagnose");
    sbx_error_add_log(error, "nftables said", nft_ctx_get_error_buffer(nftables));
    return FALSE;
}

static gboolean open_socket(const char *host, int type, guint16 port, int *fd, GError **error)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
    inet_pton(AF_INET, host, &address.sin_addr);
    *fd = socket(AF_INET, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (*fd < 0 || bind(*fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        (type == SOCK_STREAM && listen(*fd, SOMAXCONN) < 0))
        return sbx_fail_errno(error, "cannot listen on port %u", port);
    return TRUE;
}

gboolean sbx_netns_build(const char *link, SbxNetnsSockets *netns, GError **error)
{
    gboolean is_tap = g_str_equal(link, SBX_NETNS_TAP);
    if (!load_ruleset(is_tap ? tap_rules : loopback_rules, error) || (is_tap && !make_tap(error)))
        return FALSE;
    int status = configure_link(link, is_tap);
    if (status != 0)
        return sbx_fail(error, SBX_ERROR_FAILED, "cannot set up %s: %s", link, nl_geterror(status));
    /* Where a redirect leads. */
    const char *host = is_tap ? SBX_GATEWAY_ADDRESS : "127.0.0.1";
    return open_socket(host, SOCK_STREAM, PROXY_PORT, &netns->connections, error) &&
           open_socket(host, SOCK_DGRAM, DNS_PORT, &netns->dns_udp, error) &&
           open_socket(host, SOCK_STREAM, DNS_PORT, &netns->dns_tcp, error);
}

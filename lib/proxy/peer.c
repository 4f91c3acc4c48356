#include "proxy/peer.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <string.h>

#include "base/fd.h"
#include "net/dial.h"

#define BASIC "Basic "

static void describe_end(const SbxSocketAddress *end, __be16 *port, __be32 *address)
{
    gboolean is_ipv4 = end->any.sa_family == AF_INET;
    *port = is_ipv4 ? end->ipv4.sin_port : end->ipv6.sin6_port;
    if (is_ipv4)
        memcpy(address, &end->ipv4.sin_addr, sizeof end->ipv4.sin_addr);
    else
        memcpy(address, &end->ipv6.sin6_addr, sizeof end->ipv6.sin6_addr);
}

gboolean sbx_peer_is_owner(int fd)
{
    SbxSocketAddress ours = {0};
    SbxSocketAddress theirs = {0};
    if (getsockname(fd, &ours.any, &(socklen_t){sizeof ours}) < 0 ||
        getpeername(fd, &theirs.any, &(socklen_t){sizeof theirs}) < 0)
        return FALSE;
    struct {
        struct nlmsghdr head;
        struct inet_diag_req_v2 body;
    } request = {{sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST},
                 {(__u8)ours.any.sa_family, IPPROTO_TCP,
                  .id.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}};
    describe_end(&theirs, &request.body.id.idiag_sport, request.body.id.idiag_src);
    describe_end(&ours, &request.body.id.idiag_dport, request.body.id.idiag_dst);
    struct {
        struct nlmsghdr head;
        struct inet_diag_msg body;
    } answer = {0};
    sbx_autofd int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    /* Without a match the kernel gives a listener, and a closed socket has no inode or owner. */
    return send(kernel, &request, sizeof request, 0) > 0 &&
           recv(kernel, &answer, sizeof answer, MSG_DONTWAIT) == sizeof answer &&
           answer.head.nlmsg_type == SOCK_DIAG_BY_FAMILY && answer.body.idiag_state != TCP_LISTEN &&
           answer.body.idiag_inode != 0 && answer.body.idiag_uid == geteuid();
}

/* Digests are compared, so that the time that it takes reveals nothing. */
gboolean sbx_token_matches(const char *token, const void *given, gsize size)
{
    g_autofree char *ours = g_compute_checksum_for_string(G_CHECKSUM_SHA256, token, -1);
    g_autofree char *theirs = g_compute_checksum_for_data(G_CHECKSUM_SHA256, given, size);
    return g_str_equal(ours, theirs);
}

gboolean sbx_token_is_presented(const char *token, const char *authorization)
{
    if (!authorization || g_ascii_strncasecmp(authorization, BASIC, strlen(BASIC)) != 0)
        return FALSE;
    gsize size = 0;
    g_autofree guchar *pair = g_base64_decode(authorization + strlen(BASIC), &size);
    const guchar *colon = size > 0 ? memchr(pair, ':', size) : NULL;
    return colon && sbx_token_matches(token, colon + 1, size - (gsize)(colon + 1 - pair));
}

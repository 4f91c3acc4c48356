#include "proxy/dns/resolver.h"

#include <netinet/in.h>
#include <string.h>

#include "base/fd.h"
#include "base/watch.h"
#include "proxy/dns/dns.h"

enum {
    QUERY_MAX = 4096,
    /* Over TCP, each message follows its size. */
    PREFIX_SIZE = 2,
    /* A further client displaces the oldest. */
    TCP_CLIENTS_MAX = 64,
};

struct SbxResolver {
    SbxNames *names;
    int udp;
    SbxWatch *udp_watch;
    SbxListener *tcp;
    GPtrArray *clients;
};

typedef struct {
    SbxResolver *resolver;
    int fd;
    SbxWatch *watch;
    guint8 input[PREFIX_SIZE + QUERY_MAX];
    gsize received;
} Client;

static void serve_datagram(GIOCondition ready, void *data)
{
    SbxResolver *resolver = data;
    guint8 query[QUERY_MAX];
    guint8 answer[SBX_DNS_ANSWER_MAX];
    struct sockaddr_in peer;
    socklen_t peer_size = sizeof peer;
    ssize_t count =
        recvfrom(resolver->udp, query, sizeof query, 0, (struct sockaddr *)&peer, &peer_size);
    gsize size = count > 0 ? sbx_dns_answer(resolver->names, query, (gsize)count, answer) : 0;
    if (size > 0)
        sendto(resolver->udp, answer, size, 0, (struct sockaddr *)&peer, peer_size);
}

static void free_client(void *data)
{
    Client *client = data;
    sbx_watch_clear(&client->watch);
    close(client->fd);
    g_free(client);
}

/* Returns FALSE to end the client. A client that does not read its answers is not waited for. */
static gboolean answer_queries(Client *client)
{
    while (client->received >= PREFIX_SIZE) {
        gsize query_size = (gsize)client->input[0] << 8 | client->input[1];
        if (client->received < PREFIX_SIZE + query_size)
            return query_size <= QUERY_MAX;
        guint8 output[PREFIX_SIZE + SBX_DNS_ANSWER_MAX];
        gsize size = sbx_dns_answer(client->resolver->names, client->input + PREFIX_SIZE,
                                    query_size, output + PREFIX_SIZE);
        output[0] = (guint8)(size >> 8);
        output[1] = (guint8)size;
        if (size == 0 || send(client->fd, output, PREFIX_SIZE + size, MSG_NOSIGNAL) !=
                             (ssize_t)(PREFIX_SIZE + size))
            return FALSE;
        client->received -= PREFIX_SIZE + query_size;
        memmove(client->input, client->input + PREFIX_SIZE + query_size, client->received);
    }
    return TRUE;
}

static void serve_client(GIOCondition ready, void *data)
{
    Client *client = data;
    ssize_t count =
        read(client->fd, client->input + client->received, sizeof client->input - client->received);
    if (count < 0 && sbx_errno_is_transient())
        return;
    client->received += (gsize)MAX(count, 0);
    if (count <= 0 || !answer_queries(client))
        g_ptr_array_remove(client->resolver->clients, client);
}

static void accept_client(int fd, void *data)
{
    SbxResolver *resolver = data;
    if (resolver->clients->len == TCP_CLIENTS_MAX)
        g_ptr_array_remove_index(resolver->clients, 0);
    Client *client = g_new0(Client, 1);
    client->resolver = resolver;
    client->fd = fd;
    client->watch = sbx_watch_new(fd, G_IO_IN, serve_client, client);
    g_ptr_array_add(resolver->clients, client);
}

SbxResolver *sbx_resolver_new(int udp, int tcp, SbxNames *names)
{
    SbxResolver *resolver = g_new(SbxResolver, 1);
    *resolver = (SbxResolver){names, udp, sbx_watch_new(udp, G_IO_IN, serve_datagram, resolver),
                              sbx_listener_new(tcp, accept_client, resolver),
                              g_ptr_array_new_with_free_func(free_client)};
    return resolver;
}

void sbx_resolver_free(SbxResolver *resolver)
{
    g_ptr_array_unref(resolver->clients);
    sbx_listener_clear(&resolver->tcp);
    sbx_watch_clear(&resolver->udp_watch);
    close(resolver->udp);
    g_free(resolver);
}

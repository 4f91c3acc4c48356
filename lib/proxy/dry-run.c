/* For `verify`: a probe sends a line, empty or " METHOD PATH", and is told the decision. */
#include <netinet/in.h>
#include <string.h>

#include "ipc/guest.h"
#include "ipc/probe.h"
#include "proxy/proxy-private.h"

enum {
    LINE_SIZE_MAX = 16384,
    /* A further probe displaces the oldest. */
    REHEARSALS_MAX = 64,
};

typedef struct {
    SbxGate *gate;
    SbxWire *wire;
    SbxEndpoint destination;
} Rehearsal;

static void free_rehearsal(void *rehearsal)
{
    sbx_wire_clear(&((Rehearsal *)rehearsal)->wire);
    g_free(rehearsal);
}

void sbx_gate_set_rehearsing(SbxGate *gate, gboolean rehearsing)
{
    if (!rehearsing)
        g_clear_pointer(&gate->rehearsals, g_ptr_array_unref);
    else if (!gate->rehearsals)
        gate->rehearsals = g_ptr_array_new_with_free_func(free_rehearsal);
}

gboolean sbx_gate_is_rehearsal(const SbxGate *gate, int client)
{
    struct sockaddr_in peer = {0};
    return gate->rehearsals &&
           getpeername(client, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) == 0 &&
           ntohs(peer.sin_port) >= SBX_REHEARSAL_PORT_FIRST &&
           ntohs(peer.sin_port) <= SBX_REHEARSAL_PORT_LAST;
}

static gboolean allows(const Rehearsal *rehearsal, char *line)
{
    const SbxEndpoint *destination = &rehearsal->destination;
    g_auto(GStrv) words = g_strsplit(g_strstrip(line), " ", 2);
    g_auto(SbxUrlPath) path = {0};
    SbxQuestion question = {destination, destination->is_address ? destination : NULL};
    if (words[0] && words[1]) {
        sbx_url_path_init(&path, words[1]);
        question.method = words[0];
        question.path = &path;
    }
    return sbx_network_policy_decide(rehearsal->gate->policy, &question).verdict ==
               SBX_VERDICT_ALLOWED ||
           g_str_equal(destination->host, SBX_PROBE_CONTROL_HOST);
}

static void answer(void *data)
{
    Rehearsal *rehearsal = data;
    const guint8 *text = NULL;
    gssize size = 0;
    do
        size = sbx_wire_peek(rehearsal->wire, (gsize)size, &text);
    while (size > 0 && size < LINE_SIZE_MAX && text[size - 1] != '\n');
    if (size == SBX_WIRE_WAIT)
        return;
    g_autofree char *line = size > 0 ? g_strndup((const char *)text, (gsize)size) : NULL;
    if (line)
        sbx_wire_write(rehearsal->wire, allows(rehearsal, line) ? "y" : "n", 1);
    g_ptr_array_remove(rehearsal->gate->rehearsals, rehearsal);
}

void sbx_gate_rehearse(SbxGate *gate, int client, const SbxEndpoint *destination)
{
    if (gate->rehearsals->len == REHEARSALS_MAX)
        g_ptr_array_remove_index(gate->rehearsals, 0);
    Rehearsal *rehearsal = g_new(Rehearsal, 1);
    *rehearsal = (Rehearsal){gate, sbx_wire_new(client), *destination};
    g_ptr_array_add(gate->rehearsals, rehearsal);
    sbx_wire_set_handler(rehearsal->wire, answer, rehearsal);
}

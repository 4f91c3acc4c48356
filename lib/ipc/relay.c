#include "ipc/relay.h"

#include "base/fd.h"
#include "ipc/duplex.h"

static void free_slot(void *slot)
{
    *(gboolean *)slot = FALSE;
}

static void join(SbxRelays *relays, guint slot, int fd)
{
    guint32 stream = SBX_RELAY_STREAM(slot);
    relays->is_taken[slot] = TRUE;
    sbx_duplex_add(relays->mux, fd, stream + relays->is_host, stream + !relays->is_host, free_slot,
                   &relays->is_taken[slot]);
}

/* Slots are taken in turn, since the far end may not yet have seen the end of the last one. */
void sbx_relays_open(SbxRelays *relays, int fd, guint16 port)
{
    for (guint tries = 0; tries < SBX_RELAYS_MAX; tries++) {
        relays->last = (relays->last + 1) % SBX_RELAYS_MAX;
        guint slot = relays->last + (relays->is_host ? SBX_RELAYS_MAX : 0);
        if (relays->is_taken[slot])
            continue;
        SbxMessage *message = sbx_message_new(SBX_MSG_RELAY);
        sbx_message_set_number(message, SBX_KEY_SLOT, slot);
        sbx_message_set_number(message, SBX_KEY_PORT, port);
        sbx_link_send(relays->link, message);
        join(relays, slot, fd);
        return;
    }
    close(fd);
}

void sbx_relays_accept(SbxRelays *relays, SbxMessage *message, int fd)
{
    gint64 slot = sbx_message_get_number(message, SBX_KEY_SLOT);
    gboolean is_theirs = slot >= 0 && slot / SBX_RELAYS_MAX == !relays->is_host;
    if (is_theirs && fd >= 0 && !relays->is_taken[slot]) {
        join(relays, (guint)slot, fd);
        return;
    }
    sbx_fd_close(&fd);
    if (!is_theirs)
        return;
    guint32 stream = SBX_RELAY_STREAM(slot);
    sbx_link_send_frame(relays->link, SBX_FRAME_STOP, stream + !relays->is_host, NULL, 0);
    sbx_link_send_frame(relays->link, SBX_FRAME_END, stream + relays->is_host, NULL, 0);
}

#include "programs/init/ports.h"

#include <sys/stat.h>

#include "base/error.h"
#include "base/watch.h"
#include "ipc/relay.h"
#include "ipc/socket.h"

static SbxRelays relays;
static gboolean is_vm;

static void accept_program(int fd, void *port)
{
    sbx_relays_open(&relays, fd, (guint16)GPOINTER_TO_UINT(port));
}

gboolean sbx_ports_open(SbxLink *host, SbxMux *mux, SbxMessage *settings, gboolean in_vm,
                        GError **error)
{
    relays = (SbxRelays){host, mux};
    is_vm = in_vm;
    int fd = in_vm ? sbx_socket_listen(SBX_GUEST_AGENT_SOCKET, NULL) : -1;
    if (fd >= 0 && chmod(SBX_GUEST_AGENT_SOCKET, 0666) == 0)
        sbx_listener_new(fd, accept_program, NULL);
    g_auto(GStrv) ports = sbx_message_dup_texts(settings, SBX_KEY_HOST_PORTS);
    for (char **text = ports; *text; text++) {
        guint16 port = (guint16)g_ascii_strtoull(*text, NULL, 10);
        if ((fd = sbx_socket_listen_tcp("127.0.0.1", &port)) < 0)
            return sbx_fail_errno(error, "cannot listen on port %s", *text);
        sbx_listener_new(fd, accept_program, GUINT_TO_POINTER(port));
    }
    return TRUE;
}

void sbx_ports_take_relay(SbxMessage *message)
{
    /* A process sandbox does not have the last address, which would lead to the proxy. */
    const char *const own[] = {"127.0.0.1", "::1", is_vm ? SBX_GUEST_ADDRESS : NULL, NULL};
    sbx_relays_accept(
        &relays, message,
        sbx_socket_connect_tcp(own, (guint16)sbx_message_get_number(message, SBX_KEY_PORT)));
}

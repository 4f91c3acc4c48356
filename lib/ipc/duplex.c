#include "ipc/duplex.h"

#include <sys/socket.h>

#include "base/fd.h"

typedef struct {
    int fd;
    guint32 outgoing;
    guint open_directions;
    GDestroyNotify ended;
    void *data;
} Duplex;

static void on_direction_done(guint32 stream, SbxStreamOutcome outcome, void *data)
{
    Duplex *duplex = data;
    shutdown(duplex->fd, stream == duplex->outgoing ? SHUT_RD : SHUT_WR);
    if (--duplex->open_directions > 0)
        return;
    sbx_fd_close(&duplex->fd);
    if (duplex->ended)
        duplex->ended(duplex->data);
    g_free(duplex);
}

void sbx_duplex_add(SbxMux *mux, int fd, guint32 outgoing, guint32 incoming, GDestroyNotify ended,
                    void *data)
{
    Duplex *duplex = g_memdup2(&(Duplex){fd, outgoing, 2, ended, data}, sizeof *duplex);
    sbx_mux_add_source(mux, outgoing, fd, on_direction_done, duplex);
    sbx_mux_add_sink(mux, incoming, fd, on_direction_done, duplex);
}

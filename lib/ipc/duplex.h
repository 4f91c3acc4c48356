/* A socket that is joined to one at the far end of a mux, by two streams. */
#pragma once

#include "ipc/mux.h"

/* Takes `fd`, and closes it when both ways have ended. Then it calls `ended`, if that is given. The
 * far end has the two streams the other way round. */
void sbx_duplex_add(SbxMux *mux, int fd, guint32 outgoing, guint32 incoming, GDestroyNotify ended,
                    void *data);

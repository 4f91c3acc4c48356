/* Joins two connections, unread, with back-pressure. A half-close and a reset pass through. */
#pragma once

#include "proxy/io/connection.h"

typedef struct SbxPump SbxPump;

/* The connections are borrowed. `done` is called once, from the loop, and must free the pump. */
SbxPump *sbx_pump_new(SbxConnection *first, SbxConnection *second, GSourceOnceFunc done,
                      void *data);
void sbx_pump_free(SbxPump *pump);

gint64 sbx_pump_get_last_activity(const SbxPump *pump);

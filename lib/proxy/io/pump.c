#include "proxy/io/pump.h"

typedef struct Side Side;
struct Side {
    SbxPump *pump;
    SbxConnection *connection;
    Side *other;
    gboolean ended; /* its input */
    gboolean held_up;
};

struct SbxPump {
    Side sides[2];
    GSourceOnceFunc done;
    void *data;
};

static void step(void *data)
{
    Side *side = data;
    Side *other = side->other;
    if (other->held_up && sbx_connection_has_room(side->connection))
        sbx_connection_schedule(other->connection);
    side->held_up = !side->ended && !sbx_connection_has_room(other->connection);
    gssize size = side->ended || side->held_up
                      ? SBX_CONNECTION_WAIT
                      : sbx_connection_pass(side->connection, other->connection);
    if (size > 0)
        sbx_connection_schedule(side->connection);
    side->ended |= size == SBX_CONNECTION_END || size == SBX_CONNECTION_FAILED;
    /* Its last words are passed on before the reset is. */
    if (size == SBX_CONNECTION_FAILED || sbx_connection_has_failed(side->connection)) {
        sbx_connection_reset_on_close(other->connection);
        other->ended = TRUE;
    } else if (size == SBX_CONNECTION_END) {
        sbx_connection_end(other->connection);
    }
    if (size != SBX_CONNECTION_WAIT)
        sbx_connection_schedule(other->connection);
    if (side->ended && other->ended && sbx_connection_is_flushed(side->connection) &&
        sbx_connection_is_flushed(other->connection))
        side->pump->done(side->pump->data);
}

SbxPump *sbx_pump_new(SbxConnection *first, SbxConnection *second, GSourceOnceFunc done, void *data)
{
    SbxPump *pump = g_new(SbxPump, 1);
    *pump =
        (SbxPump){{{pump, first, &pump->sides[1]}, {pump, second, &pump->sides[0]}}, done, data};
    sbx_connection_set_handler(first, step, &pump->sides[0]);
    sbx_connection_set_handler(second, step, &pump->sides[1]);
    return pump;
}

void sbx_pump_free(SbxPump *pump)
{
    g_free(pump);
}

gint64 sbx_pump_get_last_activity(const SbxPump *pump)
{
    return MAX(sbx_connection_get_last_activity(pump->sides[0].connection),
               sbx_connection_get_last_activity(pump->sides[1].connection));
}

#include "proxy/io/pump.h"

typedef struct Side Side;
struct Side {
    SbxPump *pump;
    SbxWire *wire;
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
    if (other->held_up && sbx_wire_has_room(side->wire))
        sbx_wire_poke(other->wire);
    side->held_up = !side->ended && !sbx_wire_has_room(other->wire);
    gssize size =
        side->ended || side->held_up ? SBX_WIRE_WAIT : sbx_wire_pass(side->wire, other->wire);
    if (size > 0)
        sbx_wire_poke(side->wire);
    side->ended |= size == SBX_WIRE_END || size == SBX_WIRE_FAILED;
    /* Its last words are passed on before the reset is. */
    if (size == SBX_WIRE_FAILED || sbx_wire_has_failed(side->wire)) {
        sbx_wire_reset_on_close(other->wire);
        other->ended = TRUE;
    } else if (size == SBX_WIRE_END) {
        sbx_wire_end(other->wire);
    }
    if (size != SBX_WIRE_WAIT)
        sbx_wire_poke(other->wire);
    if (side->ended && other->ended && sbx_wire_is_flushed(side->wire) &&
        sbx_wire_is_flushed(other->wire))
        side->pump->done(side->pump->data);
}

SbxPump *sbx_pump_new(SbxWire *first, SbxWire *second, GSourceOnceFunc done, void *data)
{
    SbxPump *pump = g_new(SbxPump, 1);
    *pump =
        (SbxPump){{{pump, first, &pump->sides[1]}, {pump, second, &pump->sides[0]}}, done, data};
    sbx_wire_set_handler(first, step, &pump->sides[0]);
    sbx_wire_set_handler(second, step, &pump->sides[1]);
    return pump;
}

void sbx_pump_free(SbxPump *pump)
{
    g_free(pump);
}

gint64 sbx_pump_get_last_activity(const SbxPump *pump)
{
    return MAX(sbx_wire_get_last_activity(pump->sides[0].wire),
               sbx_wire_get_last_activity(pump->sides[1].wire));
}

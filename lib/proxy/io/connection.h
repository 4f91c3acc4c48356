/* A connection, under up to two layers of TLS, served by the main loop.
 *
 * Its one handler does all that can be done, and is called again when it may do more. Objects on
 * different wires never call each other: they leave data and poke, so none is freed under another.
 */
#pragma once

#include "net/gnutls.h"

typedef struct SbxWire SbxWire;

/* What sbx_wire_peek() returns in place of a size. */
enum {
    SBX_WIRE_END = 0,
    SBX_WIRE_WAIT = -1,
    SBX_WIRE_FAILED = -2,
};

/* Takes `fd`. */
SbxWire *sbx_wire_new(int fd);
void sbx_wire_clear(SbxWire **wire);

/* So that the peer sees an error, and does not take a cut stream for a whole one. */
void sbx_wire_reset_on_close(SbxWire *wire);

/* Also pokes. */
void sbx_wire_set_handler(SbxWire *wire, GSourceOnceFunc handler, void *data);

/* Has the handler called soon. `wire` may be NULL. */
void sbx_wire_poke(SbxWire *wire);

/* The unconsumed input, once that is more than `seen` bytes, which must be under 128 KiB. Only a
 * handler that got SBX_WIRE_WAIT is sure to be called for more input. */
gssize sbx_wire_peek(SbxWire *wire, gsize seen, const guint8 **data);
void sbx_wire_consume(SbxWire *wire, gsize size);

/* Takes it all, to be sent when the handler returns. A writer should first wait for room. */
void sbx_wire_write(SbxWire *wire, const void *data, gsize size);
gboolean sbx_wire_has_room(SbxWire *wire);
gboolean sbx_wire_is_flushed(SbxWire *wire);
gboolean sbx_wire_has_failed(const SbxWire *wire);

/* Ends the output, after what was written. */
void sbx_wire_end(SbxWire *wire);

/* Ends the output and drops the input, since closing with input unread could cost the peer our last
 * words. FALSE once there is nothing more to wait for. */
gboolean sbx_wire_linger(SbxWire *wire);

/* When bytes last moved, in monotonic microseconds. */
gint64 sbx_wire_get_last_activity(const SbxWire *wire);

/* Moves some input to `to`, which must have room. Returns as sbx_wire_peek() does. */
gssize sbx_wire_pass(SbxWire *from, SbxWire *to);

/* Takes the session. Unconsumed input becomes its first bytes. */
void sbx_wire_add_tls(SbxWire *wire, gnutls_session_t session);

/* One thing that the wire's TLS needs, to be released after it. */
void sbx_wire_keep(SbxWire *wire, void *kept, GDestroyNotify release);

/* The topmost layer's, or NULL. */
gnutls_session_t sbx_wire_get_tls(const SbxWire *wire);

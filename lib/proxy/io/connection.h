/* A connection, under up to two layers of TLS, served by the main loop.
 *
 * Its one handler does all that can be done, and is called again when it may do more. Objects on
 * different connections never call each other: they leave data and schedule, so none is freed under
 * another.
 */
#pragma once
#include <glib.h>
#include <gnutls/gnutls.h>

typedef struct SbxConnection SbxConnection;

/* What sbx_connection_peek() returns in place of a size. */
enum {
    SBX_CONNECTION_END = 0,
    SBX_CONNECTION_WAIT = -1,
    SBX_CONNECTION_FAILED = -2,
};

/* Takes `fd`. */
SbxConnection *sbx_connection_new(int fd);
void sbx_connection_clear(SbxConnection **connection);

/* A reset makes the peer see an error, so that it does not take a cut stream for a whole one. */
void sbx_connection_reset_on_close(SbxConnection *connection);

/* This also schedules the handler. */
void sbx_connection_set_handler(SbxConnection *connection, GSourceOnceFunc handler, void *data);

/* Has the handler called soon. `connection` may be NULL. */
void sbx_connection_schedule(SbxConnection *connection);

/* The unconsumed input, once that is more than `seen` bytes, which must be under 128 KiB. Only a
 * handler that got SBX_CONNECTION_WAIT is sure to be called for more input. */
gssize sbx_connection_peek(SbxConnection *connection, gsize seen, const guint8 **data);
void sbx_connection_consume(SbxConnection *connection, gsize size);

/* Takes it all, to be sent when the handler returns. A writer should first wait for room. */
void sbx_connection_write(SbxConnection *connection, const void *data, gsize size);
gboolean sbx_connection_has_room(SbxConnection *connection);
gboolean sbx_connection_is_flushed(SbxConnection *connection);
gboolean sbx_connection_has_failed(const SbxConnection *connection);

/* Ends the output, after what was written. */
void sbx_connection_end(SbxConnection *connection);

/* Ends the output and drops the input, since closing with input unread could cost the peer our last
 * words. FALSE once there is nothing more to wait for. */
gboolean sbx_connection_linger(SbxConnection *connection);

/* Returns when bytes last moved, in monotonic microseconds. */
gint64 sbx_connection_get_last_activity(const SbxConnection *connection);

/* Moves some input to `to`, which must have room. Returns as sbx_connection_peek() does. */
gssize sbx_connection_pass(SbxConnection *from, SbxConnection *to);

/* Takes the session. Unconsumed input becomes its first bytes. */
void sbx_connection_add_tls(SbxConnection *connection, gnutls_session_t session);

/* One thing that the connection's TLS needs, to be released after it. */
void sbx_connection_keep(SbxConnection *connection, void *kept, GDestroyNotify release);

/* The topmost layer's, or NULL. */
gnutls_session_t sbx_connection_get_tls(const SbxConnection *connection);

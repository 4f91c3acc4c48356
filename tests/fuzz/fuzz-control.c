/* A guest's bytes on the control channel: frames, messages and streams. The link reports
 * its end exactly once, and an error's text is safe for a terminal. */
#include <fcntl.h>

#include "base/fd.h"
#include "fuzz.h"
#include "ipc/relay.h"

typedef struct {
    SbxRelays relays;
    guint ends;
} Host;

static void on_message(SbxMessage *message, void *data)
{
    Host *host = data;
    g_autoptr(GError) error = NULL;
    g_autoptr(SbxMessage) copy = sbx_message_copy(message);
    g_strfreev(sbx_message_dup_texts(copy, SBX_KEY_ARGV));
    g_assert_cmpuint(host->ends, ==, 0);
    if (sbx_message_is(copy, SBX_MSG_RELAY))
        sbx_relays_accept(&host->relays, copy, -1);
    if (!sbx_message_check(copy, &error))
        for (const char *next = error->message; *next; next++)
            g_assert_true(*next == '\n' || !g_ascii_iscntrl(*next));
}

static void on_closed(const GError *cause, void *host)
{
    g_assert_nonnull(cause);
    ((Host *)host)->ends++;
}

static void on_stream_done(guint32 stream, SbxStreamOutcome outcome, void *data)
{
    g_assert_cmpuint(stream, <, SBX_STREAMS_PER_COMMAND);
}

int LLVMFuzzerTestOneInput(const guint8 *data, size_t size)
{
    static const SbxLinkHandlers handlers = {on_message, on_closed};
    Host host = {0};
    sbx_autofd int guest = -1;
    sbx_autofd int writer = -1;
    sbx_autofd int input = -1;
    sbx_autofd int output = open("/dev/null", O_WRONLY | O_CLOEXEC);
    g_assert_true(sbx_fd_socketpair(&writer, &input, NULL));
    sbx_fd_set_nonblocking(input);
    SbxLink *link =
        sbx_link_new(fuzz_open_socket(data, size, &guest), SBX_FRAME_DATA_MAX, &handlers, &host);
    host.relays = (SbxRelays){link, sbx_mux_new(link), TRUE};
    sbx_mux_add_source(host.relays.mux, 0, input, on_stream_done, NULL);
    sbx_mux_add_sink(host.relays.mux, 1, output, on_stream_done, NULL);
    sbx_mux_add_sink(host.relays.mux, 2, output, on_stream_done, NULL);
    fuzz_settle();
    g_assert_cmpuint(host.ends, ==, 1);
    sbx_mux_free(host.relays.mux);
    sbx_link_clear(&link);
    return 0;
}

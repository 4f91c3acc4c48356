#include <signal.h>
#include <string.h>

#include "base/error.h"
#include "base/fd.h"
#include "ipc/mux.h"

typedef struct {
    SbxLink *link;
    SbxMux *mux;
    GError *closed;
} End;

static void on_message(SbxMessage *message, void *data)
{
}

static void on_closed(const GError *cause, void *end)
{
    ((End *)end)->closed = g_error_copy(cause);
}

static void open_end(End *end, int fd)
{
    static const SbxLinkHandlers handlers = {on_message, on_closed};
    *end = (End){.link = sbx_link_new(fd, SBX_FRAME_DATA_MAX, &handlers, end)};
    end->mux = sbx_mux_new(end->link);
}

static void close_end(End *end)
{
    sbx_mux_free(end->mux);
    sbx_link_clear(&end->link);
    g_clear_error(&end->closed);
}

static void open_ends(End *first, End *second)
{
    int fds[2];
    g_assert_true(sbx_fd_socketpair(&fds[0], &fds[1], NULL));
    open_end(first, fds[0]);
    open_end(second, fds[1]);
}

static void settle(void)
{
    while (g_main_context_iteration(NULL, FALSE)) {
    }
}

static void note_outcome(guint32 stream, SbxStreamOutcome outcome, void *noted)
{
    *(int *)noted = (int)outcome;
}

static void test_a_stalled_stream_holds_up_no_other(void)
{
    End sender;
    End receiver;
    open_ends(&sender, &receiver);
    const gsize size = (gsize)6 * SBX_MUX_WINDOW;
    g_autofree char *data = g_malloc(size);
    for (gsize i = 0; i < size; i++)
        data[i] = (char)(i % 251);
    sbx_autofd int stalled_source = sbx_fd_from_data(data, size, NULL);
    sbx_autofd int source = sbx_fd_from_data(data, size, NULL);
    sbx_autofd int sink = sbx_fd_from_data("", 0, NULL);
    sbx_autofd int stalled_sink = -1;
    sbx_autofd int unread = -1;
    g_assert_true(sbx_fd_socketpair(&stalled_sink, &unread, NULL));
    int outcomes[] = {-1, -1, -1, -1};
    sbx_mux_add_source(sender.mux, 1, stalled_source, note_outcome, &outcomes[0]);
    sbx_mux_add_sink(receiver.mux, 1, stalled_sink, note_outcome, &outcomes[1]);
    sbx_mux_add_source(sender.mux, 2, source, note_outcome, &outcomes[2]);
    sbx_mux_add_sink(receiver.mux, 2, sink, note_outcome, &outcomes[3]);
    settle();
    g_assert_cmpint(outcomes[0], ==, -1);
    g_assert_cmpint(lseek(stalled_source, 0, SEEK_CUR), <=, (off_t)2 * SBX_MUX_WINDOW);
    g_assert_cmpint(outcomes[3], ==, SBX_STREAM_ENDED);
    g_autofree char *copy = g_malloc(size);
    g_assert_cmpint(pread(sink, copy, size, 0), ==, size);
    g_assert_cmpmem(copy, size, data, size);

    sbx_fd_close(&unread);
    settle();
    g_assert_cmpint(outcomes[0], ==, SBX_STREAM_ABANDONED);
    close_end(&sender);
    close_end(&receiver);
}

typedef struct {
    SbxFrameKind kind;
    guint32 stream; /* 1 is a sink that nobody reads, and 2 a source */
    gsize size;
    int count;
} Offence;

static void test_offence(const void *data)
{
    const Offence *offence = data;
    End guest;
    End host;
    open_ends(&guest, &host);
    sbx_autofd int stream = -1;
    sbx_autofd int far_side = -1;
    g_assert_true(sbx_fd_socketpair(&stream, &far_side, NULL));
    int outcome = -1;
    sbx_mux_add_sink(host.mux, 1, stream, note_outcome, &outcome);
    sbx_mux_add_source(host.mux, 2, stream, note_outcome, &outcome);
    g_autofree char *payload = g_strnfill(offence->size, 'x');
    for (int i = 0; i < offence->count; i++)
        sbx_link_send_frame(guest.link, offence->kind, offence->stream, payload, offence->size);
    settle();
    g_assert_true(sbx_error_is(host.closed, SBX_ERROR_PROTOCOL));
    close_end(&guest);
    close_end(&host);
}

static void test_messages(void)
{
    static const char *const texts[] = {"", "\xff", NULL};
    g_autoptr(SbxMessage) sent = sbx_message_new(SBX_MSG_EXEC);
    sbx_message_set_texts(sent, SBX_KEY_ARGV, texts);
    sbx_message_set_number(sent, SBX_KEY_ID, -7);
    g_autoptr(GBytes) bytes = sbx_message_encode(sent);
    gsize size = g_bytes_get_size(bytes);
    g_autoptr(SbxMessage) message = sbx_message_decode(g_bytes_get_data(bytes, NULL), size, NULL);
    g_auto(GStrv) argv = sbx_message_dup_texts(message, SBX_KEY_ARGV);
    g_assert_true(g_strv_equal((const char *const *)argv, texts));
    g_assert_cmpint(sbx_message_get_number(message, SBX_KEY_ID), ==, -7);
    g_assert_cmpstr(sbx_message_get_text(message, SBX_KEY_ID), ==, "");

    g_autoptr(GRand) random = g_rand_new_with_seed(4);
    guint refused = 0;
    for (int round = 0; round < 5000; round++) {
        g_autofree guint8 *mangled = g_memdup2(g_bytes_get_data(bytes, NULL), size);
        mangled[g_rand_int_range(random, 0, (int)size)] = (guint8)g_rand_int(random);
        g_autoptr(SbxMessage) decoded = sbx_message_decode(mangled, size, NULL);
        refused += !decoded;
        if (decoded)
            g_assert_cmpuint(strlen(sbx_message_get_text(decoded, SBX_KEY_TYPE)), <, size);
    }
    g_assert_cmpuint(refused, >, 1000);
}

int main(int argc, char **argv)
{
    static const Offence oversized = {SBX_FRAME_DATA, 1, SBX_FRAME_DATA_MAX + 1, 1};
    static const Offence flood = {SBX_FRAME_DATA, 1, SBX_FRAME_DATA_MAX, 40};
    static const Offence false_credit = {SBX_FRAME_CREDIT, 2, 4, 1};
    static const Offence wrong_way = {SBX_FRAME_DATA, 2, 1, 1};
    static const Offence unknown_kind = {0, 1, 0, 1};
    static const Offence garbage = {SBX_FRAME_MESSAGE, 0, 100, 1};
    g_test_init(&argc, &argv, NULL);
    (void)signal(SIGPIPE, SIG_IGN);
    g_test_add_func("/protocol/stalled-stream", test_a_stalled_stream_holds_up_no_other);
    g_test_add_func("/protocol/messages", test_messages);
    g_test_add_data_func("/protocol/oversized", &oversized, test_offence);
    g_test_add_data_func("/protocol/flood", &flood, test_offence);
    g_test_add_data_func("/protocol/false-credit", &false_credit, test_offence);
    g_test_add_data_func("/protocol/wrong-way", &wrong_way, test_offence);
    g_test_add_data_func("/protocol/unknown-kind", &unknown_kind, test_offence);
    g_test_add_data_func("/protocol/garbage", &garbage, test_offence);
    return g_test_run();
}

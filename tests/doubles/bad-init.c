/* Stands in for sbx-init, and misbehaves. The sandbox's name says how. */
#include <limits.h>

#include "base/fd.h"
#include "ipc/channel.h"
#include "ipc/guest.h"

static SbxChannel *host;

G_GNUC_NORETURN static void fall_silent(void)
{
    for (;;)
        pause();
}

static void flush(void)
{
    while (sbx_channel_flush(host, NULL) && sbx_channel_get_backlog(host) > 0)
        sbx_wait_fd(sbx_wait_unlimited(NULL), STDIN_FILENO, POLLOUT, NULL);
}

static void say(SbxMessage *taken)
{
    g_autoptr(SbxMessage) message = taken;
    sbx_channel_queue_message(host, message);
    flush();
}

static SbxMessage *about(const char *type, gint64 id)
{
    SbxMessage *message = sbx_message_new(type);
    sbx_message_set_number(message, SBX_KEY_ID, id);
    return message;
}

static void send_frame(guint32 kind, gint64 stream, gsize size)
{
    static const guint8 zeros[SBX_FRAME_DATA_MAX];
    sbx_channel_queue(host, (SbxFrameKind)kind, (guint32)stream, zeros, size);
    flush();
}

/* Answers pings meanwhile. Returns the message's "id", or -1 if none has come and it may not wait.
 */
static gint64 hear(const char *type, gboolean waits)
{
    SbxFrame frame;
    for (SbxReadResult result;
         (result = sbx_channel_read(host, &frame, NULL)) != SBX_READ_FAILED;) {
        if (result == SBX_READ_PENDING && !waits)
            return -1;
        if (result == SBX_READ_PENDING)
            sbx_wait_fd(sbx_wait_unlimited(NULL), STDIN_FILENO, POLLIN, NULL);
        if (result == SBX_READ_PENDING || frame.kind != SBX_FRAME_MESSAGE)
            continue;
        g_autoptr(SbxMessage) message = sbx_message_decode(frame.payload, frame.size, NULL);
        if (sbx_message_is(message, type))
            return sbx_message_get_number(message, SBX_KEY_ID);
        if (sbx_message_is(message, SBX_MSG_PING))
            say(sbx_message_new(SBX_MSG_PONG));
    }
    _exit(1);
}

static void boot(void)
{
    say(sbx_message_new(SBX_MSG_HELLO));
    hear("configure", TRUE);
    say(sbx_message_new(SBX_MSG_READY));
}

static gint64 start_command(void)
{
    boot();
    gint64 id = hear("exec", TRUE);
    say(about("started", id));
    return id;
}

static void ready_first(void)
{
    say(sbx_message_new(SBX_MSG_READY));
}

static void go_deaf(void)
{
    boot();
    hear("exec", TRUE);
}

static void oversized(void)
{
    start_command();
    const guint32 header[] = {GUINT32_TO_LE(SBX_FRAME_MESSAGE), 0, G_MAXUINT32};
    sbx_fd_write_all(STDIN_FILENO, header, sizeof header);
}

static void unknown_frame(void)
{
    send_frame(99, start_command(), 0);
}

static void malformed(void)
{
    send_frame(SBX_FRAME_MESSAGE, start_command(), 1001);
}

static void backwards(void)
{
    send_frame(SBX_FRAME_DATA, start_command() + STDIN_FILENO, 1);
}

static void overrun(void)
{
    for (gint64 id = start_command();;)
        send_frame(SBX_FRAME_DATA, id + STDOUT_FILENO, SBX_FRAME_DATA_MAX);
}

static void out_of_order(void)
{
    static const char *const types[] = {"exit",   "hello", "ready",  "flushed",
                                        "frozen", "stop",  "denied", "notice"};
    boot();
    gint64 id = hear("exec", TRUE);
    for (gsize i = 0; i < G_N_ELEMENTS(types); i++) {
        SbxMessage *message = about(types[i], id);
        sbx_message_set_text(message, SBX_KEY_TEXT, "forged");
        say(message);
    }
    SbxMessage *error = about("error", id);
    sbx_message_set_text(error, SBX_KEY_TEXT, "\033]0;title\a\nsbx: a line of its own");
    say(error);
    hear("", TRUE);
}

static void flooding(void)
{
    static const char *const types[] = {"pong", "relay", "started", "unknown"};
    gint64 id = start_command();
    for (guint count = 0;; count++) {
        g_autofree char *path = g_strdup_printf("/%0300u", count);
        SbxMessage *message = about(types[count % G_N_ELEMENTS(types)], id);
        sbx_message_set_text(message, SBX_KEY_PATH, path);
        sbx_message_set_number(message, SBX_KEY_SLOT, count % 1031);
        sbx_message_set_number(message, SBX_KEY_PORT,
                               count % 3 == 0 ? SBX_MCP_PORT : count % 3 - 1);
        say(message);
        hear("", FALSE);
    }
}

/* Each relay that is refused is answered, and it reads no answer. */
static void unread(void)
{
    for (start_command();;) {
        SbxMessage *message = sbx_message_new(SBX_MSG_RELAY);
        sbx_message_set_number(message, SBX_KEY_PORT, 1);
        say(message);
    }
}

int main(void)
{
    static const struct {
        const char *name;
        void (*act)(void);
    } ways[] = {{"ready-first", ready_first}, {"deaf", go_deaf},
                {"oversized", oversized},     {"unknown-frame", unknown_frame},
                {"malformed", malformed},     {"backwards", backwards},
                {"overrun", overrun},         {"out-of-order", out_of_order},
                {"flooding", flooding},       {"unread", unread}};
    char name[HOST_NAME_MAX + 1] = "";
    gethostname(name, sizeof name - 1);
    sbx_fd_set_nonblocking(STDIN_FILENO);
    host = sbx_channel_new(STDIN_FILENO, SBX_FRAME_MAX);
    for (gsize i = 0; i < G_N_ELEMENTS(ways); i++)
        if (g_str_equal(name, ways[i].name))
            ways[i].act();
    fall_silent();
}

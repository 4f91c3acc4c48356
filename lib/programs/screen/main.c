/* sbx-screen keeps the screen of one job. It reads the job's output, which is hostile, so it gives
 * up all but its one socket. Stream data is that output. "resize" has "rows" and "columns". "draw"
 * gets a "drawing", and a question to the terminal gets an "answer". */
#include <seccomp.h>

#include "ipc/channel.h"
#include "programs/screen/screen.h"

enum {
    SIDE_MAX = 1000,
    HISTORY_LINES = 1000,
    HISTORY_LINE_MAX = 2048,
    DRAWING_MAX = SBX_FRAME_MAX - 4096,
};

static VTerm *terminal;
static GQueue history = G_QUEUE_INIT;
static gboolean is_alternate;
static GString *answers;

static int keep_line(int columns, const VTermScreenCell *cells, void *unused)
{
    GString *line = g_string_new(NULL);
    sbx_draw_cells(line, cells, columns);
    if (line->len > HISTORY_LINE_MAX)
        g_string_truncate(line, 0);
    g_queue_push_tail(&history, g_string_free(line, FALSE));
    if (history.length > HISTORY_LINES)
        g_free(g_queue_pop_head(&history));
    return 1;
}

static int take_property(VTermProp property, VTermValue *value, void *unused)
{
    if (property == VTERM_PROP_ALTSCREEN)
        is_alternate = value->boolean;
    return 1;
}

static void take_answer(const char *bytes, size_t size, void *unused)
{
    g_string_append_len(answers, bytes, (gssize)size);
}

static SbxMessage *draw(gint64 number)
{
    int rows = 0;
    int columns = 0;
    vterm_get_size(terminal, &rows, &columns);
    /* What the viewer's terminal shows goes into its own history. */
    g_autoptr(GString) drawing = g_string_new("\033[0m\r\n");
    for (GList *line = history.head; line; line = line->next)
        g_string_append_printf(drawing, "%s\r\n", (char *)line->data);
    g_string_append(drawing, is_alternate ? "\033[?1049h\033[H\033[2J" : "");
    for (int row = 0; row < rows && drawing->len < DRAWING_MAX / 2; row++) {
        g_autofree VTermScreenCell *cells = g_new0(VTermScreenCell, (gsize)columns);
        for (int column = 0; column < columns; column++)
            vterm_screen_get_cell(vterm_obtain_screen(terminal), (VTermPos){row, column},
                                  &cells[column]);
        g_string_append(drawing, row > 0 ? "\r\n" : "");
        sbx_draw_cells(drawing, cells, columns);
    }
    sbx_modes_draw(drawing);
    VTermPos cursor;
    vterm_state_get_cursorpos(vterm_obtain_state(terminal), &cursor);
    g_string_append_printf(drawing, "\033[%d;%dH", cursor.row + 1, cursor.col + 1);
    sbx_draw_pen(drawing, vterm_obtain_state(terminal));
    SbxMessage *message = sbx_message_new(SBX_MSG_DRAWING);
    sbx_message_set_number(message, SBX_KEY_NUMBER, number);
    sbx_message_set_text(message, SBX_KEY_TEXT, drawing->str);
    return message;
}

/* Returns the reply, if there is one. */
static SbxMessage *serve(const SbxFrame *frame)
{
    if (frame->kind == SBX_FRAME_DATA) {
        sbx_modes_scan(frame->payload, frame->size);
        vterm_input_write(terminal, (const char *)frame->payload, frame->size);
        SbxMessage *answer = answers->len > 0 ? sbx_message_new(SBX_MSG_ANSWER) : NULL;
        if (answer)
            sbx_message_set_text(answer, SBX_KEY_TEXT, answers->str);
        g_string_truncate(answers, 0);
        return answer;
    }
    g_autoptr(SbxMessage) message = sbx_message_decode(frame->payload, frame->size, NULL);
    if (message && sbx_message_is(message, SBX_MSG_DRAW))
        return draw(sbx_message_get_number(message, SBX_KEY_NUMBER));
    if (message)
        vterm_set_size(terminal,
                       (int)CLAMP(sbx_message_get_number(message, SBX_KEY_ROWS), 2, SIDE_MAX),
                       (int)CLAMP(sbx_message_get_number(message, SBX_KEY_COLUMNS), 2, SIDE_MAX));
    return NULL;
}

static gboolean confine(void)
{
    static const int calls[] = {SCMP_SYS(recvmsg),       SCMP_SYS(sendmsg),   SCMP_SYS(sendto),
                                SCMP_SYS(read),          SCMP_SYS(write),     SCMP_SYS(poll),
                                SCMP_SYS(ppoll),         SCMP_SYS(brk),       SCMP_SYS(mmap),
                                SCMP_SYS(mremap),        SCMP_SYS(munmap),    SCMP_SYS(futex),
                                SCMP_SYS(clock_gettime), SCMP_SYS(exit_group)};
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    gboolean is_built = filter != NULL;
    for (gsize i = 0; is_built && i < G_N_ELEMENTS(calls); i++)
        is_built = seccomp_rule_add(filter, SCMP_ACT_ALLOW, calls[i], 0) == 0;
    return is_built && seccomp_load(filter) == 0;
}

int main(void)
{
    static const VTermScreenCallbacks callbacks = {.settermprop = take_property,
                                                   .sb_pushline = keep_line};
    answers = g_string_new(NULL);
    terminal = vterm_new(24, 80);
    vterm_set_utf8(terminal, 1);
    vterm_output_set_callback(terminal, take_answer, NULL);
    VTermScreen *screen = vterm_obtain_screen(terminal);
    vterm_screen_set_callbacks(screen, &callbacks, NULL);
    vterm_screen_enable_altscreen(screen, 1);
    vterm_screen_reset(screen, 1);
    SbxChannel *channel = sbx_channel_new(STDIN_FILENO, SBX_FRAME_DATA_MAX);
    SbxWait wait = sbx_wait_unlimited(NULL);
    if (!confine())
        return 1;
    while (sbx_wait_fd(wait, STDIN_FILENO, POLLIN, NULL)) {
        SbxFrame frame;
        SbxReadResult result = sbx_channel_read(channel, &frame, NULL);
        g_autoptr(SbxMessage) reply = result == SBX_READ_DONE ? serve(&frame) : NULL;
        if (result == SBX_READ_FAILED ||
            (reply && !sbx_channel_send(channel, reply, NULL, 0, wait, NULL)))
            break;
    }
    return 0;
}

/* tui */
#include "tui/tui.h"

#include <curses.h>
#include <locale.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "output/output.h"
#include "terminal/signals.h"
#include "terminal/terminal.h"

enum {
    TICK_MS = 200,
    PAGE_ROWS = 10
};

static void clear_tui(Tui *tui)
{
    sbx_cancel_trigger(tui->cancel);
    for (guint i = 0; i < tui->workers->len; i++)
        g_thread_join(tui->workers->pdata[i]);
    tui_close_review(tui);
    g_ptr_array_unref(tui->workers);
    g_async_queue_unref(tui->outcomes);
    g_clear_pointer(&tui->log, g_ptr_array_unref);
    g_clear_pointer(&tui->usage, json_node_unref);
    json_node_unref(tui->sandboxes);
    g_free(tui->selected_sandbox);
    g_free(tui->message);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Tui, clear_tui)

static void take_key(Tui *tui, int key)
{
    static const int moves[][2] = {
        {KEY_UP, -1},          {'k', -1}, {KEY_DOWN, 1}, {'j', 1}, {KEY_PPAGE, -PAGE_ROWS},
        {KEY_NPAGE, PAGE_ROWS}};
    gboolean reviews = tui->review.is_shown;
    gboolean settles = reviews && key < 128 && key && strchr("pdur", key);
    if (key != 's' && key != 'A' && !settles)
        g_clear_pointer(&tui->message, g_free);
    for (gsize i = 0; i < G_N_ELEMENTS(moves); i++)
        if (key == moves[i][0] && reviews && tui->is_log_focused)
            tui_move_in_review(&tui->review, moves[i][1]);
        else if (key == moves[i][0])
            tui_move_selection(tui, moves[i][1]);
    if (key == '\t')
        tui->is_log_focused = !tui->is_log_focused;
    else if (key == 'c')
        tui->review.is_shown = !reviews;
    else if (settles)
        tui_settle_changes(tui, key);
    else if (reviews && key == '\n')
        tui_toggle_patch(tui);
    else if (!reviews && (key == 'a' || key == 'A'))
        tui_allow_selected(tui, key == 'A');
    else if (key == 's')
        tui_start_or_stop_selected(tui);
}

/* The signal thread has taken SIGWINCH, so curses never hears of it. */
static void follow_size(void)
{
    guint16 rows = 0;
    guint16 columns = 0;
    if (terminal_get_size(STDOUT_FILENO, &rows, &columns) && is_term_resized(rows, columns))
        resizeterm(rows, columns);
}

static void serve(Tui *tui)
{
    struct pollfd sources[] = {{STDIN_FILENO, POLLIN, 0},
                               {sbx_client_get_fd(tui->client), POLLIN, 0}};
    while (!signals_get_interruption() && !(sources[0].revents & (POLLHUP | POLLERR))) {
        for (int key = getch(); key != ERR; key = getch()) {
            if (key == 'q')
                return;
            if (key != KEY_RESIZE)
                take_key(tui, key);
        }
        sbx_client_dispatch(tui->client);
        g_autofree char *outcome = g_async_queue_try_pop(tui->outcomes);
        if (outcome) {
            tui_set_message(tui, "%s", outcome);
            tui->review.loaded_at = 0;
        }
        if (g_get_monotonic_time() - tui->measured_at >= G_USEC_PER_SEC)
            tui_refresh_sandboxes(tui);
        tui_refresh_review(tui);
        follow_size();
        tui_draw(tui);
        poll(sources, G_N_ELEMENTS(sources), TICK_MS);
    }
}

static int show(Call *call)
{
    if (!terminal_is_interactive())
        return usage_error(
            call, "this needs a terminal; without one, use `sbx ls`, `sbx stats` and `sbx events`");
    g_auto(Tui) tui = {.client = call->client,
                       .cancel = call->cancel,
                       .is_log_focused = TRUE,
                       .sandboxes = json_from_string("[]", NULL),
                       .workers = g_ptr_array_new(),
                       .outcomes = g_async_queue_new_full(g_free)};
    g_autoptr(SbxError) error = NULL;
    g_autoptr(SbxSubscription) records =
        sbx_audit_subscribe(call->client, NULL, tui_take_record, &tui, NULL, &error);
    if (!records || !tui_load_log(&tui, &error))
        return failure(call, error);
    /* Progress would be printed over the screen. */
    sbx_client_set_event_handler(call->client, NULL, NULL, NULL);
    (void)setlocale(LC_CTYPE, "");
    SCREEN *screen = newterm(NULL, stdout, stdin);
    if (!screen) {
        say("the terminal type '%.100s' is unknown here; try TERM=xterm", g_getenv("TERM"));
        return EXIT_FAILED;
    }
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, TRUE);
    nodelay(stdscr, TRUE);
    serve(&tui);
    endwin();
    delscreen(screen);
    return signals_get_interruption() ? 128 + signals_get_interruption() : EXIT_OK;
}

const Command tui_command = {
    .name = "tui",
    .operands = "",
    .summary = "Watch sandboxes, their network and their changes, and act on them with a key",
    .example = "sbx tui",
    .run = show,
};

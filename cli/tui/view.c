/* Draws the live view. */
#include <curses.h>
#include <string.h>

#include "commands/history.h"
#include "output/output.h"
#include "tui/tui.h"

enum {
    /* Two headings, the gap between the lists, the message and the keys. */
    FIXED_LINES = 5,
    NAME_WIDTH = 20,
    HOST_WIDTH = 24
};

/* Adds a cell of that many columns, or for 0 of the rest of the line. Text that is too long loses
 * its start, since the end of a host's name is what says whose it is. */
static void draw_cell(const char *text, int width)
{
    int left = COLS - 1 - getcurx(stdscr);
    int room = width > 0 ? MIN(width, left) : left;
    glong length = g_utf8_strlen(text, -1);
    int end = getcurx(stdscr) + MIN(room + 1, left);
    if (width > 0 && length > room && room > 1) {
        addch('<');
        text = g_utf8_offset_to_pointer(text, length - --room);
    }
    for (; *text; text = g_utf8_next_char(text)) {
        room -= g_unichar_iswide(g_utf8_get_char(text)) ? 2 : 1;
        if (room < 0)
            break;
        addnstr(text, (int)(g_utf8_next_char(text) - text));
    }
    while (getcurx(stdscr) < end && addch(' ') != ERR)
        continue;
}

static void draw_row(int line, attr_t style, const char *mark, const char *const *cells,
                     const int *widths)
{
    if (line >= LINES || move(line, 0) == ERR)
        return;
    attrset(style);
    draw_cell(mark, 1);
    for (; *cells; cells++, widths++)
        draw_cell(*cells, *widths);
    attrset(A_NORMAL);
}

static void draw_text(int line, attr_t style, const char *text)
{
    draw_row(line, style, "", (const char *[]){text, NULL}, (int[]){0});
}

/* Returns the first row to show, so that the selected row is visible. */
static guint scroll_to(int selected, int lines)
{
    return (guint)MAX(0, selected - lines + 1);
}

static void draw_sandboxes(const Tui *tui, int lines)
{
    static const char *const keys[] = {"name", "agent",  "isolation", "status",
                                       "cpu",  "memory", "workspaces"};
    static const int widths[] = {NAME_WIDTH, 9, 9, 7, 5, 9, 0};
    draw_row(0, A_BOLD, "",
             (const char *[]){"SANDBOX", "AGENT", "ISOLATION", "STATUS", "CPU", "MEMORY",
                              "WORKSPACE", NULL},
             widths);
    JsonArray *rows = json_node_get_array(tui->sandboxes);
    if (json_array_get_length(rows) == 0)
        draw_text(1, A_DIM, "None yet. Start one with: sbx run shell");
    int selected = tui_find_selected(tui, FALSE);
    guint index = scroll_to(selected, lines);
    for (int line = 1; line <= lines && index < json_array_get_length(rows); line++, index++) {
        g_auto(GStrv) cells = g_new0(char *, G_N_ELEMENTS(keys) + 1);
        for (gsize i = 0; i < G_N_ELEMENTS(keys); i++)
            cells[i] = format_member(json_array_get_object_element(rows, index), keys[i]);
        gboolean is_selected = (int)index == selected;
        draw_row(line, is_selected && !tui->is_log_focused ? A_REVERSE : A_NORMAL,
                 is_selected ? ">" : "", (const char *const *)cells, widths);
    }
}

static char *print_local_time(const char *stamp)
{
    g_autoptr(GDateTime) utc = g_date_time_new_from_iso8601(stamp, NULL);
    g_autoptr(GDateTime) local = utc ? g_date_time_to_local(utc) : NULL;
    return local ? g_date_time_format(local, "%T") : g_strdup("");
}

static void draw_log(const Tui *tui, int top, int lines)
{
    static const char *const states[] = {[TRAFFIC_WAITING] = "waiting",
                                         [TRAFFIC_BLOCKED] = "blocked",
                                         [TRAFFIC_ALLOWED] = "allowed"};
    const int widths[] = {8, 7, MAX(HOST_WIDTH, COLS / 4), CLAMP(COLS / 6, 7, NAME_WIDTH), 5, 0};
    draw_row(top, A_BOLD, "",
             (const char *[]){"TIME", "NETWORK", "HOST", "SANDBOX", "COUNT", "WHY", NULL}, widths);
    int selected = tui_find_selected(tui, TRUE);
    guint index = scroll_to(selected, lines);
    for (int line = 1; line <= lines && index < tui->log->len; line++, index++) {
        const Traffic *traffic = tui->log->pdata[index];
        g_autofree char *time = print_local_time(traffic->time);
        g_autofree char *count = g_strdup_printf("%ld", traffic->count);
        gboolean is_selected = (int)index == selected;
        attr_t style = traffic->state == TRAFFIC_ALLOWED ? A_NORMAL : A_BOLD;
        draw_row(top + line, style | (is_selected && tui->is_log_focused ? A_REVERSE : 0),
                 is_selected ? ">" : "",
                 (const char *[]){time, states[traffic->state], traffic->host, traffic->sandbox,
                                  count, traffic->reason, NULL},
                 widths);
    }
}

static void draw_patch(const Review *review, int top, int lines)
{
    char **text = review->patch + review->patch_top;
    int width = MAX(COLS - 4, 1);
    /* A long line wraps, since its end may be what matters. */
    for (int line = 1; *text && line <= lines; text++) {
        const char *rest = *text;
        do {
            const char *end = rest;
            for (int room = width; *end && room > 1; end = g_utf8_next_char(end))
                room -= g_unichar_iswide(g_utf8_get_char(end)) ? 2 : 1;
            g_autofree char *piece = g_strndup(rest, (gsize)(end - rest));
            draw_text(top + line++, **text == '+' ? A_BOLD : A_NORMAL, piece);
            rest = end;
        } while (*rest && line <= lines);
    }
}

static void draw_review(const Tui *tui, int top, int lines)
{
    const Review *review = &tui->review;
    g_autofree char *heading =
        g_strdup_printf("CHANGES of %s: its latest run, and all that is held",
                        review->sandbox ? review->sandbox : "no sandbox");
    draw_text(top, A_BOLD, heading);
    if (review->patch) {
        draw_patch(review, top, lines);
        return;
    }
    gsize count = review->changes ? sbx_changes_count(review->changes) : 0;
    if (review->changes && count == 0)
        draw_text(top + 1, A_DIM, "None");
    int selected = tui_find_selected_change(review);
    guint index = scroll_to(selected, lines);
    for (int line = 1; line <= lines && index < count; line++, index++) {
        const SbxChange *change = sbx_changes_get(review->changes, index);
        g_autofree char *text = describe_change(change);
        gboolean is_selected = (int)index == selected;
        attr_t style = change->flags & SBX_CHANGE_IS_HELD ? A_BOLD : A_NORMAL;
        draw_row(top + line, style | (is_selected && tui->is_log_focused ? A_REVERSE : 0),
                 is_selected ? ">" : "", (const char *[]){text, NULL}, (int[]){0});
    }
}

void tui_draw(const Tui *tui)
{
    int room = MAX(LINES - FIXED_LINES, 2);
    int sandboxes = (int)json_array_get_length(json_node_get_array(tui->sandboxes));
    int upper = CLAMP(sandboxes, 1, room / 2);
    erase();
    draw_sandboxes(tui, upper);
    (tui->review.is_shown ? draw_review : draw_log)(tui, upper + 2, room - upper);
    draw_text(LINES - 2, A_NORMAL, tui->message ? tui->message : "");
    draw_text(LINES - 1, A_REVERSE,
              tui->review.is_shown
                  ? "Enter view  p apply  d discard  u undo  r redo  c network  Tab other  q quit"
                  : "a allow host  A everywhere  s start/stop  c changes  Tab other list  q quit");
    refresh();
}

/* Turns the cells of a screen into the escape sequences that draw them. */
#include "programs/screen/screen.h"

static void add_color(GString *style, int base, const VTermColor *color)
{
    if (VTERM_COLOR_IS_DEFAULT_FG(color) || VTERM_COLOR_IS_DEFAULT_BG(color))
        return;
    if (VTERM_COLOR_IS_INDEXED(color) && color->indexed.idx < 8)
        g_string_append_printf(style, ";%d", base + color->indexed.idx);
    else if (VTERM_COLOR_IS_INDEXED(color))
        g_string_append_printf(style, ";%d;5;%d", base + 8, color->indexed.idx);
    else
        g_string_append_printf(style, ";%d;2;%d;%d;%d", base + 8, color->rgb.red, color->rgb.green,
                               color->rgb.blue);
}

static char *dup_style(const VTermScreenCell *cell)
{
    GString *style = g_string_new("\033[0");
    g_string_append_printf(style, "%s%s%s%s%s%s", cell->attrs.bold ? ";1" : "",
                           cell->attrs.italic ? ";3" : "", cell->attrs.underline ? ";4" : "",
                           cell->attrs.blink ? ";5" : "", cell->attrs.reverse ? ";7" : "",
                           cell->attrs.strike ? ";9" : "");
    add_color(style, 30, &cell->fg);
    add_color(style, 40, &cell->bg);
    return g_string_free(g_string_append_c(style, 'm'), FALSE);
}

static gboolean is_blank(const VTermScreenCell *cell)
{
    return cell->chars[0] == 0 && VTERM_COLOR_IS_DEFAULT_BG(&cell->bg) && !cell->attrs.reverse;
}

void sbx_draw_cells(GString *drawing, const VTermScreenCell *cells, int count)
{
    g_autofree char *current = g_strdup("\033[0m");
    while (count > 0 && is_blank(&cells[count - 1]))
        count--;
    for (int column = 0; column < count; column += MAX(cells[column].width, 1)) {
        const VTermScreenCell *cell = &cells[column];
        g_autofree char *style = dup_style(cell);
        if (!g_str_equal(style, current)) {
            g_string_append(drawing, style);
            g_free(current);
            current = g_steal_pointer(&style);
        }
        for (int i = 0;
             i == 0 || (i < VTERM_MAX_CHARS_PER_CELL && cell->chars[0] && cell->chars[i]); i++)
            g_string_append_unichar(drawing, g_unichar_validate(cell->chars[i]) &&
                                                     !g_unichar_iscntrl(cell->chars[i])
                                                 ? cell->chars[i]
                                                 : ' ');
    }
    g_string_append(drawing, "\033[0m");
}

static VTermValue read_pen(VTermState *state, VTermAttr attribute)
{
    VTermValue value = {0};
    vterm_state_get_penattr(state, attribute, &value);
    return value;
}

void sbx_draw_pen(GString *drawing, VTermState *state)
{
    VTermScreenCell cell = {.fg = read_pen(state, VTERM_ATTR_FOREGROUND).color,
                            .bg = read_pen(state, VTERM_ATTR_BACKGROUND).color};
    cell.attrs.bold = read_pen(state, VTERM_ATTR_BOLD).boolean != 0;
    cell.attrs.italic = read_pen(state, VTERM_ATTR_ITALIC).boolean != 0;
    cell.attrs.underline = read_pen(state, VTERM_ATTR_UNDERLINE).number != 0;
    cell.attrs.reverse = read_pen(state, VTERM_ATTR_REVERSE).boolean != 0;
    g_autofree char *style = dup_style(&cell);
    g_string_append(drawing, style);
}

/* A terminal in memory, which can be drawn onto a real one. */
#pragma once

#include <glib.h>
#include <vterm.h>

/* These are in drawing.c. */
void sbx_draw_cells(GString *drawing, const VTermScreenCell *cells, int count);
void sbx_draw_pen(GString *drawing, VTermState *state);

/* These are in modes.c. They track the modes that libvterm does not keep, such as those for pasting
 * and for keys. */
void sbx_modes_scan(const guint8 *output, gsize size);
void sbx_modes_draw(GString *drawing);

/* The user's terminal: finding it, its size, and raw mode. */
#pragma once

#include <glib.h>

/* Returns the first of standard input, output and error that is a terminal, or -1. */
int terminal_find(void);

/* Whether input and output are a terminal that can show a whole screen. */
gboolean terminal_is_interactive(void);

gboolean terminal_get_size(int fd, guint16 *rows, guint16 *columns);

/* Puts standard input in raw mode if it is a terminal, so that keys such as Ctrl-C act inside the
 * sandbox. */
void terminal_make_raw(void);
gboolean terminal_wants_raw(void);
void terminal_restore(void);

/* Whether we are not in a shell's background. */
gboolean terminal_is_ours(void);
/* From the first call on, raw mode waits for the foreground. Each call enters it if it is due. */
void terminal_follow_foreground(void);

/* Undoes what a program that goes on has switched: the other screen, the mouse, keys and the like.
 */
void terminal_reset_modes(void);

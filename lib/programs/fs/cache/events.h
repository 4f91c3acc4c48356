/* Turns the host's inotify events into changes of the table, and into tasks for init. */
#pragma once

#include <glib.h>

/* Takes all events that have arrived, and clears the expected echoes. Returns whether the host has
 * changed anything. */
gboolean sbx_fs_events_drain(void);

/* Something has been mounted at this path of the view, which raises no event. */
void sbx_fs_events_note_path(const char *path);
/* Anything may have changed. Call this and the next only between requests. */
void sbx_fs_events_note_unknown(void);
/* Does the same if events were lost. */
void sbx_fs_events_recover(void);

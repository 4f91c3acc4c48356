/* The server's inotify watches on the host's folders, and the echoes of its own changes. */
#pragma once

#include <glib.h>
#include <sys/inotify.h>

/* Call this before the others. Without an inotify instance it returns -1, and nothing is watched.
 */
int sbx_fs_watches_open(void);
int sbx_fs_watches_get_fd(void);

/* Returns the watch's number, or 0 if the folder cannot be watched for this owner. */
int sbx_fs_watch_add(int folder, void *owner);
void sbx_fs_watch_remove(int *watch);
void *sbx_fs_watch_get_owner(int watch);

/* The server has just caused these events, on a node or on a name in a folder. The name is
 * borrowed until the echoes are cleared. */
void sbx_fs_echo_expect(guint64 node, const char *name, guint32 mask);

/* Whether an event is such an echo. One on a name counts once. */
gboolean sbx_fs_echo_take(guint64 node, const char *name, guint32 mask);
gboolean sbx_fs_echoes_are_expected(void);
void sbx_fs_echoes_clear(void);

/* The threads that have taken a lock and may be git at work (ipc/git-thread.h). A release would
 * give a file of the work tree another inode, so it waits for them. */
#pragma once

#include <glib.h>

/* The thread belongs to the present command. */
void sbx_lockers_add(guint32 thread);
/* The file server has found that the thread is not git, or has exited. */
void sbx_lockers_remove(guint32 thread);
/* A command has ended. SBX_NO_COMMAND stands for all of them. */
void sbx_lockers_remove_command(guint32 id);

gboolean sbx_lockers_are_at_work(void);

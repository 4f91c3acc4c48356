/* Every process carries the id of the command that it comes from, so that the history can tell
 * overlapping commands apart. The tag is the limit on file locks, which Linux does not enforce and
 * which all descendants inherit. A process that changes it only misleads about its own sandbox. */
#pragma once

#include <glib.h>

/* This stands for a process that has no tag, such as one of Docker's. */
#define SBX_NO_COMMAND G_MAXUINT32

void sbx_command_tag_set(guint32 id);
guint32 sbx_command_tag_read(pid_t thread);

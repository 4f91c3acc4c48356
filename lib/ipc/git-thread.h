/* Git remembers the inode and the times of each file. If they change between two of its steps, it
 * gives up halfway. So the keeper has to know when git is at work: from when it takes a lock until
 * it exits. */
#pragma once

#include <glib.h>

#include "ipc/file-change.h"

/* The most such threads that anyone follows at a time. */
#define SBX_LOCKERS_MAX 256

gboolean sbx_file_change_takes_lock(const SbxFileChange *change);
/* Returns FALSE once the thread has exited. It takes no lock of GLib's. */
gboolean sbx_thread_is_git(pid_t thread);

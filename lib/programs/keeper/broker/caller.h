/* What the broker needs to know of a thread that has made a call. These set errno on failure. */
#pragma once

#include <fcntl.h>
#include <glib.h>

typedef struct SbxCaller SbxCaller;

/* It lasts until the next call is served. */
SbxCaller *sbx_caller_get(pid_t thread);

gboolean sbx_caller_read(const SbxCaller *caller, guint64 address, void *into, gsize size);
/* Reads a text of less than `size` bytes. */
gboolean sbx_caller_read_text(const SbxCaller *caller, guint64 address, char *into, gsize size);

/* Opens with O_PATH what one of its descriptors refers to, or for AT_FDCWD its working folder. */
int sbx_caller_reach(SbxCaller *caller, int fd);
/* Returns our copy of the very descriptor. */
int sbx_caller_borrow(SbxCaller *caller, int fd);
/* The owner's bits say whether the descriptor can read and write. It has none with O_PATH. */
mode_t sbx_caller_get_access(SbxCaller *caller, int fd);

mode_t sbx_caller_get_umask(SbxCaller *caller);
void sbx_callers_forget_umasks(void);

/* What /proc/self or /proc/thread-self leads to in the sandbox. */
char *sbx_caller_dup_self(SbxCaller *caller, gboolean is_thread);
/* The path of its terminal in the sandbox, or NULL. */
char *sbx_caller_dup_terminal(SbxCaller *caller);

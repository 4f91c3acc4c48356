/* While several commands run, the keeper needs to know which one a change comes from. A request
 * names only its thread, so it waits here while init looks that up (ipc/share.h). Init also tells
 * whether a thread that has taken a lock is git, and still at work. */
#pragma once

#include "programs/fs/virtio/call.h"

/* A request that returns this has changed nothing, and is served again once its caller is known. */
#define SBX_FS_UNKNOWN_CALLER EINPROGRESS

/* Call this before a request is served. */
void sbx_fs_caller_set(guint32 thread);
/* Returns FALSE if the present caller's command has yet to be looked up. */
gboolean sbx_fs_caller_get_command(guint32 *command);

/* The present caller takes a lock. Returns its thread, or 0 if too many are followed already. */
guint32 sbx_fs_caller_follow(void);
/* Returns a followed thread that is not git or has exited, or 0. */
guint32 sbx_fs_callers_take_ended(void);

/* Keeps the call. Returns FALSE if too many wait, and the caller then counts as of no command. */
gboolean sbx_fs_caller_await(const SbxFsCall *call);
/* Returns a kept call that can now be served, or NULL. */
SbxFsCall *sbx_fs_callers_take_known(gint64 now);
/* Init gives the last answer, and waits for the next question. Returns 0 or an errno value. */
int sbx_fs_callers_serve(const SbxFsCall *call, guint32 command, gboolean is_git);

/* Call this between requests. It returns when it is next due. */
gint64 sbx_fs_callers_advance(void);
void sbx_fs_callers_clear(void);

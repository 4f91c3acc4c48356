/* The functions that serve the broker's calls. */
#pragma once

#include <linux/seccomp.h>

#include "programs/keeper/broker/caller.h"

/* Each returns 0, an errno value, or one of these. */
enum {
    SBX_LEAVE_TO_KERNEL = -1,
    SBX_ANSWERED = -2, /* or will be, by another thread */
};

/* An older call is given the arguments of the one that has replaced it. */
typedef struct {
    guint64 id;
    int number;
    SbxCaller *caller;
    guint32 thread;
    int folder;   /* the descriptor that a path starts at, or that the call is on */
    guint64 path; /* Its address is 0 for a call on a descriptor. */
    int to_folder;
    guint64 to_path;
    int flags;
    guint64 values[4];
} SbxCall;

typedef int SbxServe(const SbxCall *call);

/* These are in listener.c. Any thread may answer. */
void sbx_calls_listen(int fd);
gboolean sbx_calls_receive(struct seccomp_notif *notice);
/* `result` is what a server returns. */
void sbx_call_answer(guint64 id, int result);
/* Gives the caller a copy of the descriptor as the call's result. Returns as a server does. */
int sbx_call_answer_with(guint64 id, int fd, gboolean closes_on_exec);
/* Whether the caller still waits, so that what was read by its pid was its own. */
gboolean sbx_call_is_waiting(const SbxCall *call);
/* For a call that may block. Returns FALSE if too many do. */
gboolean sbx_call_run_in_thread(void (*work)(void *data), void *data);

/* These are in open.c. */
SbxServe sbx_serve_open, sbx_serve_exec;

/* These are in names.c. */
SbxServe sbx_serve_mkdir, sbx_serve_mknod, sbx_serve_symlink, sbx_serve_link, sbx_serve_unlink,
    sbx_serve_rename;

/* These are in attributes.c. */
SbxServe sbx_serve_access, sbx_serve_truncate, sbx_serve_chmod, sbx_serve_chown,
    sbx_serve_utimensat, sbx_serve_utimes, sbx_serve_utime, sbx_serve_setxattr,
    sbx_serve_removexattr;

/* These are in sockets.c. */
SbxServe sbx_serve_bind, sbx_serve_connect, sbx_serve_listen;

/* System calls that may take long run in threads, so that they hold up no other request. A thread
 * touches nothing but its job. */
#pragma once

#include <fcntl.h>
#include <pthread.h>

#include "programs/fs/virtio/call.h"

typedef struct SbxFsJob SbxFsJob;

struct SbxFsJob {
    /* This runs in the thread, and returns as a system call does. */
    int (*work)(const SbxFsJob *job);
    /* This runs in the main thread, and answers the call. */
    void (*finish)(const SbxFsJob *job);
    int fd;
    int argument;
    struct flock range;
    void *data;
    /* A signal to the caller ends the work with EINTR. */
    gboolean is_interruptible;
    /* The fields below are the workers' own. */
    SbxFsCall *call;
    int error_number;
    pthread_t thread;
};

/* Returns a descriptor that is readable when a job has ended, or -1. */
int sbx_fs_workers_open(void);

/* Copies the job and its descriptor, and keeps the call. Returns FALSE if too many are running. */
gboolean sbx_fs_workers_start(const SbxFsJob *job, const SbxFsCall *call);
void sbx_fs_workers_collect(void);

/* Call this between requests. It returns when it is next due. */
gint64 sbx_fs_workers_check_callers(gint64 now);

/* Interrupts every job, and waits for it. */
void sbx_fs_workers_stop(void);

/* What the file server and sbx-init agree on.
 *
 * virtio-fs gives a server no way to speak first. So a thread of init asks for a task by reading an
 * extended attribute of the share's root, and the server answers once it has one. Only the guest's
 * root can read these attributes. */
#pragma once

#include <glib.h>
#include <limits.h>

/* Each asks for the next task, and gives the outcome of the last. */
#define SBX_SHARE_NEXT_AFTER_NO "trusted.sbx.no"
#define SBX_SHARE_NEXT_AFTER_YES "trusted.sbx.yes"
/* The answer comes once the guest's caches show all that the host has done so far. */
#define SBX_SHARE_BARRIER "trusted.sbx.barrier"

/* Another thread of init asks with this for the id of a thread, and appends the command of the last
 * one (ipc/command-tag.h). It cannot be a task, since a task may wait for that thread's locks. */
#define SBX_SHARE_NEXT_CALLER "trusted.sbx.caller."
/* This follows if that thread is git (ipc/git-thread.h). */
#define SBX_SHARE_CALLER_IS_GIT ".git"

/* Beside each kind stand the fields that it uses. */
typedef enum {
    /* These keep the guest's caches right. */
    SBX_TASK_REFRESH_NODE, /* node, mode */
    SBX_TASK_REFRESH_NAME, /* node (the folder), name */
    SBX_TASK_DROP_ALL,
    /* folder (the path of a guest folder), mask (its number) */
    SBX_TASK_MOUNT,
    /* These are questions. */
    SBX_TASK_IS_INTERRUPTED, /* node (a thread's id) */
    SBX_TASK_HAS_WATCHERS,
    /* These replay a change of the host's, so that the guest's kernel raises its inotify events. */
    SBX_TASK_CREATE, /* folder, name, mode */
    SBX_TASK_DELETE, /* folder, name, mode */
    SBX_TASK_MOVE,   /* folder, name, to_folder, to_name */
    SBX_TASK_CHANGE, /* folder, name, mask */
} SbxShareTaskKind;

/* Paths are relative to the share's root. */
typedef struct {
    guint32 kind;
    guint32 mode;
    guint32 mask;
    guint64 node;
    char name[NAME_MAX + 1];
    char to_name[NAME_MAX + 1];
    char folder[PATH_MAX];
    char to_folder[PATH_MAX];
} SbxShareTask;

/* What init has yet to do (ipc/share.h), and the calls that wait for it.
 *
 * Refreshes keep the guest's caches right, so they go first and none is ever left out. Replays only
 * raise inotify events, and are dropped when too many pile up. */
#pragma once

#include "ipc/share.h"
#include "programs/fs/tree/nodes.h"
#include "programs/fs/virtio/call.h"

/* A folder without a name is known to init by this and its id. */
#define SBX_FS_NAMELESS ".nameless-"

/* Nodes are given by their ids, since the guest may forget them meanwhile. An id of 0 stands for a
 * file that the guest does not know, or a folder outside those that it knows. */
typedef struct {
    SbxShareTaskKind kind;
    guint64 number;
    gint64 due_at;
    guint64 node;
    mode_t mode;
    guint32 mask;
    guint64 folder;
    char *name;
    guint64 to_folder;
    char *to_name;
    guint64 replaced; /* the node that a move lands on */
    gboolean is_recheck;
    void (*on_yes)(guint64 node);
    guint lookups; /* a bit for each of its two names that init has looked up */
} SbxFsTask;

void sbx_fs_refresh_node(SbxFsNode *node);
void sbx_fs_refresh_name(const SbxFsNode *folder, const char *name);
/* Use this when it is not known what has changed. */
void sbx_fs_refresh_all(void);
gboolean sbx_fs_is_refreshing(const SbxFsNode *node);

/* Questions that are asked regularly must wait while this is so, or they would pile up. */
gboolean sbx_fs_is_init_behind(void);

/* Each copies the task and its names. A replay is returned, unless it was dropped. */
void sbx_fs_ask_init(const SbxFsTask *task);
SbxFsTask *sbx_fs_replay(const SbxFsTask *task);
/* Returns the replay of a move whose destination is not known yet, by inotify's cookie. */
SbxFsTask *sbx_fs_find_move(guint32 cookie);
void sbx_fs_finish_move(SbxFsTask *move, SbxFsNode *folder, const char *name);

/* Returns what the thread is doing for us, or NULL if it is not init's. */
SbxFsTask *sbx_fs_get_task(guint32 thread);
/* Init asks for its next task. Returns 0 or an errno value, as the next one does. */
int sbx_fs_tasks_serve(const SbxFsCall *call, gboolean outcome);

/* Answers the call once the refreshes that are queued now are done. */
int sbx_fs_answer_when_fresh(SbxFsCall *call, int error_number, const void *body, gsize size);
/* This also waits a moment for the replays, which a new command should not see. */
void sbx_fs_answer_when_quiet(SbxFsCall *kept);

/* Call this between requests. It returns when it is next due. */
gint64 sbx_fs_tasks_advance(gint64 now);
void sbx_fs_tasks_clear(void);

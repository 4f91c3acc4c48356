#include "programs/fs/cache/barriers.h"

#include <errno.h>
#include <linux/fuse.h>
#include <string.h>

#define REPLAYS_PATIENCE_US ((gint64)G_USEC_PER_SEC)
#define REFRESHES_PATIENCE_US ((gint64)60 * G_USEC_PER_SEC)

typedef struct {
    SbxFsCall *call;
    guint64 number;
    gint64 since;
    gboolean is_strict;
    int error_number;
    guint8 body[sizeof(struct fuse_open_out)];
    gsize size;
} Barrier;

static GQueue barriers = G_QUEUE_INIT;

static Barrier *add(SbxFsCall *kept, guint64 number)
{
    Barrier *barrier = g_new(Barrier, 1);
    *barrier = (Barrier){kept, number, g_get_monotonic_time()};
    g_queue_push_tail(&barriers, barrier);
    return barrier;
}

int sbx_fs_barrier_add(SbxFsCall *call, guint64 number, int error_number, const void *body,
                       gsize size)
{
    SbxFsCall *kept = call->is_kept ? call : sbx_fs_call_keep(call);
    /* What the answer reports has been done, so it cannot become a failure. */
    if (!kept)
        return error_number ? error_number : sbx_fs_answer(call, body, size);
    Barrier *barrier = add(kept, number);
    g_assert(size <= sizeof barrier->body);
    barrier->error_number = error_number;
    barrier->size = size;
    if (body)
        memcpy(barrier->body, body, size);
    return 0;
}

void sbx_fs_barrier_add_strict(SbxFsCall *kept, guint64 number)
{
    add(kept, number)->is_strict = TRUE;
}

gboolean sbx_fs_barriers_await_replays(void)
{
    for (const GList *link = barriers.head; link; link = link->next)
        if (((const Barrier *)link->data)->is_strict)
            return TRUE;
    return FALSE;
}

gint64 sbx_fs_barriers_advance(guint64 refresh, guint64 replay, gint64 now)
{
    gint64 due_at = G_MAXINT64;
    for (GList *link = barriers.head, *next = NULL; link; link = next) {
        Barrier *barrier = link->data;
        gboolean is_fresh = refresh >= barrier->number;
        gboolean awaits_replays = barrier->is_strict && replay < barrier->number;
        gint64 ends_at = barrier->since + (!is_fresh        ? REFRESHES_PATIENCE_US
                                           : awaits_replays ? REPLAYS_PATIENCE_US
                                                            : 0);
        next = link->next;
        if (ends_at > now) {
            due_at = MIN(due_at, ends_at);
            continue;
        }
        int error_number = barrier->is_strict && !is_fresh ? ETIMEDOUT : barrier->error_number;
        if (error_number)
            sbx_fs_refuse(barrier->call, error_number);
        else
            sbx_fs_answer(barrier->call, barrier->body, barrier->size);
        g_free(barrier);
        g_queue_delete_link(&barriers, link);
    }
    return due_at;
}

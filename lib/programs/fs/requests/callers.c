#include "programs/fs/requests/callers.h"

#include <errno.h>

#include "ipc/command-tag.h"
#include "ipc/git-thread.h"

enum {
    KNOWN_MAX = 61,
    /* The guest gives a thread's id to another only after it has used all others. */
    KNOWN_US = G_USEC_PER_SEC,
    PATIENCE_US = 10 * G_USEC_PER_SEC,
    FOLLOW_US = 100000,
};

typedef struct {
    guint32 thread;
    guint32 command;
    gint64 until;
} Caller;

static Caller known[KNOWN_MAX];
static Caller present;
static GQueue waiting = G_QUEUE_INIT; /* of SbxFsCall, and init is asked about the first */
static gint64 gives_up_at;
static guint32 asked_about;
static SbxFsCall *idle_init;
static GQueue followed = G_QUEUE_INIT; /* Init is asked about these threads in turn. */
static GQueue ended = G_QUEUE_INIT;
static gint64 follows_at;

static void note(guint32 thread, guint32 command)
{
    known[thread % KNOWN_MAX] = (Caller){thread, command, g_get_monotonic_time() + KNOWN_US};
}

static const Caller *find(guint32 thread, gint64 now)
{
    const Caller *caller = &known[thread % KNOWN_MAX];
    return caller->thread == thread && caller->until > now ? caller : NULL;
}

void sbx_fs_caller_set(guint32 thread)
{
    present = (Caller){thread};
}

gboolean sbx_fs_caller_get_command(guint32 *command)
{
    /* All the questions of one request get the same answer. */
    const Caller *caller = present.until ? &present : find(present.thread, g_get_monotonic_time());
    present = caller ? *caller : present;
    *command = present.command;
    return caller != NULL;
}

guint32 sbx_fs_caller_follow(void)
{
    void *thread = GUINT_TO_POINTER(present.thread);
    g_queue_remove(&followed, thread);
    if (!thread || followed.length == SBX_LOCKERS_MAX)
        return 0;
    g_queue_push_tail(&followed, thread);
    return present.thread;
}

guint32 sbx_fs_callers_take_ended(void)
{
    return GPOINTER_TO_UINT(g_queue_pop_head(&ended));
}

gboolean sbx_fs_caller_await(const SbxFsCall *call)
{
    SbxFsCall *kept = sbx_fs_call_keep(call);
    if (!kept) {
        note(call->thread, SBX_NO_COMMAND);
        return FALSE;
    }
    if (!waiting.head)
        gives_up_at = g_get_monotonic_time() + PATIENCE_US;
    g_queue_push_tail(&waiting, kept);
    return TRUE;
}

SbxFsCall *sbx_fs_callers_take_known(gint64 now)
{
    const SbxFsCall *first = g_queue_peek_head(&waiting);
    if (first && !find(first->thread, now) && now >= gives_up_at)
        note(first->thread, SBX_NO_COMMAND);
    return first && find(first->thread, now) ? g_queue_pop_head(&waiting) : NULL;
}

int sbx_fs_callers_serve(const SbxFsCall *call, guint32 command, gboolean is_git)
{
    if (idle_init)
        return EBUSY;
    idle_init = sbx_fs_call_keep_inits(call);
    note(asked_about, command);
    gives_up_at = g_get_monotonic_time() + PATIENCE_US;
    void *thread = GUINT_TO_POINTER(asked_about);
    if (g_queue_remove(&followed, thread)) {
        g_queue_push_tail(is_git ? &followed : &ended, thread);
        follows_at = is_git ? g_get_monotonic_time() + FOLLOW_US : 0;
    }
    return 0;
}

gint64 sbx_fs_callers_advance(void)
{
    const SbxFsCall *first = g_queue_peek_head(&waiting);
    if (idle_init && (first || (followed.head && g_get_monotonic_time() >= follows_at))) {
        asked_about = first ? first->thread : GPOINTER_TO_UINT(followed.head->data);
        sbx_fs_answer(g_steal_pointer(&idle_init), &asked_about, sizeof asked_about);
    }
    return first ? gives_up_at : idle_init && followed.head ? follows_at : G_MAXINT64;
}

void sbx_fs_callers_clear(void)
{
    while (waiting.head)
        sbx_fs_refuse(g_queue_pop_head(&waiting), ENOTCONN);
    while (followed.head)
        g_queue_push_tail(&ended, g_queue_pop_head(&followed));
    if (idle_init)
        sbx_fs_refuse(g_steal_pointer(&idle_init), ENOTCONN);
}

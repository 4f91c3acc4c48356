#include "programs/fs/cache/revalidation.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "programs/fs/cache/tasks.h"
#include "programs/fs/tree/reach.h"

enum {
    NODES_PER_STEP = 128,
    /* Passes that no command waits for take at most a hundredth of the time. */
    REST_PER_WORK = 100,
    REST_MIN_US = G_USEC_PER_SEC,
};

static GArray *unchecked; /* the ids that this pass has left, or NULL between passes */
static gint64 worked_us;
static gint64 rests_until;
static GQueue waiting = G_QUEUE_INIT;
static guint waiting_for_this_pass;

int sbx_fs_answer_when_revalidated(const SbxFsCall *call)
{
    SbxFsCall *kept = sbx_fs_call_keep(call);
    if (kept)
        g_queue_push_tail(&waiting, kept);
    return kept ? 0 : EAGAIN;
}

static int compare_ids(const void *first, const void *second)
{
    guint64 one = *(const guint64 *)first;
    guint64 other = *(const guint64 *)second;
    return (one > other) - (one < other);
}

static void begin_pass(void)
{
    g_clear_pointer(&unchecked, g_array_unref);
    unchecked = sbx_fs_nodes_list();
    /* The files of one folder mostly have neighboring ids, so it is reached only once. */
    g_array_sort(unchecked, compare_ids);
    waiting_for_this_pass = waiting.length;
    worked_us = 0;
}

/* The next folder is likely beside this one, so their parent is held as well. */
static int reach_with_parent(SbxFsNode *folder)
{
    if (!folder->hold && folder->names)
        sbx_fs_reach(folder->names->folder, 0);
    return sbx_fs_reach(folder, 0);
}

static void check(SbxFsNode *node)
{
    const SbxFsName *name = node && node->is_leased && S_ISREG(node->mode) ? node->names : NULL;
    int folder = name ? reach_with_parent(name->folder) : -1;
    struct statx info;
    /* An event tells of a name that has gone. */
    if (folder < 0 || statx(folder, name->text, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS, &info) < 0)
        return;
    SbxFsStamp stamp = sbx_fs_get_stamp(&info);
    if (memcmp(&stamp, &node->stamp, sizeof stamp) != 0)
        sbx_fs_refresh_node(node);
}

static void end_pass(gint64 now)
{
    g_clear_pointer(&unchecked, g_array_unref);
    rests_until = now + MAX(worked_us * REST_PER_WORK, REST_MIN_US);
    for (; waiting_for_this_pass > 0; waiting_for_this_pass--)
        sbx_fs_answer_when_quiet(g_queue_pop_head(&waiting));
}

gint64 sbx_fs_revalidation_advance(gint64 now, gboolean is_guest_active)
{
    if (waiting.length > 0 ? waiting_for_this_pass == 0
                           : !unchecked && is_guest_active && now >= rests_until)
        begin_pass();
    if (!unchecked)
        return G_MAXINT64;
    guint left = unchecked->len - MIN(unchecked->len, NODES_PER_STEP);
    for (guint i = left; i < unchecked->len; i++)
        check(sbx_fs_node_get_known(g_array_index(unchecked, guint64, i)));
    g_array_set_size(unchecked, left);
    worked_us += g_get_monotonic_time() - now;
    if (left == 0)
        end_pass(now);
    return unchecked || waiting.length > 0 ? now : G_MAXINT64;
}

void sbx_fs_revalidation_clear(void)
{
    waiting_for_this_pass = waiting.length;
    end_pass(0);
}

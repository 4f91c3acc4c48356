#include "programs/fs/cache/tasks.h"

#include <errno.h>
#include <linux/fuse.h>
#include <string.h>

#include "programs/fs/cache/barriers.h"

enum {
    /* Past this many, dropping the whole cache is quicker. */
    REFRESHES_MAX = 2048,
    REPLAYS_MAX = 65536,
    /* Past this many, it pays to ask whether any program would see them. */
    REPLAYS_UNASKED_MAX = 256,
    /* Meanwhile the two halves of a move meet, and the writes to one file merge. */
    REPLAY_DELAY_US = 10000,
    MOVE_DISTANCE_MAX = 16,
    ASK_AGAIN_US = G_USEC_PER_SEC,
};

static GQueue refreshes = G_QUEUE_INIT;
static GQueue replays = G_QUEUE_INIT;
static GHashTable *changes; /* the queued replays of changes that a later one may merge with */
static guint64 next_number;
static SbxFsTask *current;
static SbxFsCall *idle_init;
static guint32 init_thread;

/* After the cache was dropped, the guest still has the nodes that it uses. */
static GArray *survivors;
static guint64 survivors_number;

static gboolean is_replay(const SbxFsTask *task)
{
    return task->kind >= SBX_TASK_CREATE;
}

static guint hash_change(const void *data)
{
    const SbxFsTask *task = data;
    return g_str_hash(task->name) + (guint)task->folder;
}

static gboolean equal_changes(const void *first, const void *second)
{
    const SbxFsTask *one = first;
    const SbxFsTask *other = second;
    return one->folder == other->folder && g_str_equal(one->name, other->name);
}

static SbxFsTask *copy_task(const SbxFsTask *task, guint64 number)
{
    SbxFsTask *copy = g_memdup2(task, sizeof *task);
    copy->number = number;
    copy->name = g_strdup(task->name);
    copy->to_name = g_strdup(task->to_name);
    return copy;
}

static void count_replay(guint64 id, int step)
{
    SbxFsNode *folder = sbx_fs_node_get(id);
    if (folder)
        folder->replays += step;
}

static void unqueue(const SbxFsTask *task)
{
    SbxFsNode *node = task->kind == SBX_TASK_REFRESH_NODE ? sbx_fs_node_get(task->node) : NULL;
    if (node)
        node->is_queued = FALSE;
    if (task->kind == SBX_TASK_CHANGE && g_hash_table_lookup(changes, task) == task)
        g_hash_table_remove(changes, task);
}

static void free_task(SbxFsTask *task)
{
    if (is_replay(task) && task->kind != SBX_TASK_CHANGE) {
        count_replay(task->folder, -1);
        count_replay(task->to_folder, -1);
    }
    g_free(task->name);
    g_free(task->to_name);
    g_free(task);
}

static void drop_task(void *task)
{
    unqueue(task);
    free_task(task);
}

void sbx_fs_ask_init(const SbxFsTask *task)
{
    g_queue_push_tail(&refreshes, copy_task(task, next_number++));
}

/* It stands in for all the refreshes that are queued, so it gets the number of the first. */
void sbx_fs_refresh_all(void)
{
    guint64 number = refreshes.head ? ((SbxFsTask *)refreshes.head->data)->number : next_number++;
    for (GList *link = refreshes.head, *next = NULL; link; link = next) {
        next = link->next;
        if (((SbxFsTask *)link->data)->kind > SBX_TASK_DROP_ALL)
            continue;
        drop_task(link->data);
        g_queue_delete_link(&refreshes, link);
    }
    SbxFsTask task = {SBX_TASK_DROP_ALL, .is_recheck = TRUE};
    g_queue_push_head(&refreshes, copy_task(&task, number));
}

static gboolean will_drop_all(void)
{
    const SbxFsTask *first = g_queue_peek_head(&refreshes);
    return first && first->kind == SBX_TASK_DROP_ALL && first->is_recheck;
}

static gboolean add_refresh(const SbxFsTask *task)
{
    if (refreshes.length >= REFRESHES_MAX)
        sbx_fs_refresh_all();
    if (will_drop_all())
        return FALSE;
    sbx_fs_ask_init(task);
    return TRUE;
}

void sbx_fs_refresh_node(SbxFsNode *node)
{
    node->has_stale_pages = TRUE;
    if (node->is_cached && !node->is_queued && node->lookups > 0)
        node->is_queued = add_refresh(&(SbxFsTask){SBX_TASK_REFRESH_NODE, .node = node->id});
}

void sbx_fs_refresh_name(const SbxFsNode *folder, const char *name)
{
    add_refresh(&(SbxFsTask){SBX_TASK_REFRESH_NAME, .folder = folder->id, .name = (char *)name});
}

gboolean sbx_fs_is_refreshing(const SbxFsNode *node)
{
    return node->is_queued ||
           (current && current->kind == SBX_TASK_REFRESH_NODE && current->node == node->id);
}

gboolean sbx_fs_is_init_behind(void)
{
    return refreshes.length >= REFRESHES_MAX / 2;
}

static void stop_merging(guint64 folder, const char *name)
{
    g_hash_table_remove(changes, &(SbxFsTask){.folder = folder, .name = (char *)name});
}

SbxFsTask *sbx_fs_replay(const SbxFsTask *task)
{
    changes = changes ? changes : g_hash_table_new(hash_change, equal_changes);
    SbxFsTask *queued = task->kind == SBX_TASK_CHANGE ? g_hash_table_lookup(changes, task) : NULL;
    if (queued)
        queued->mask |= task->mask;
    if (queued || replays.length >= REPLAYS_MAX)
        return queued;
    queued = copy_task(task, next_number++);
    queued->due_at = g_get_monotonic_time() + REPLAY_DELAY_US;
    g_queue_push_tail(&replays, queued);
    if (task->kind == SBX_TASK_CHANGE) {
        g_hash_table_add(changes, queued);
    } else {
        stop_merging(task->folder, task->name);
        count_replay(task->folder, 1);
    }
    return queued;
}

SbxFsTask *sbx_fs_find_move(guint32 cookie)
{
    const GList *link = replays.tail;
    for (guint i = 0; link && i < MOVE_DISTANCE_MAX; i++, link = link->prev) {
        SbxFsTask *task = link->data;
        if (task->kind == SBX_TASK_MOVE && task->mask == cookie && !task->to_name)
            return task;
    }
    return NULL;
}

void sbx_fs_finish_move(SbxFsTask *move, SbxFsNode *folder, const char *name)
{
    move->to_folder = folder->id;
    move->to_name = g_strdup(name);
    folder->replays++;
    stop_merging(folder->id, name);
}

SbxFsTask *sbx_fs_get_task(guint32 thread)
{
    return thread == init_thread ? current : NULL;
}

/* A replay may have taken a folder that is in use out of its place, where a lookup puts it back. */
static void restore_name(guint64 id, const char *name)
{
    const SbxFsNode *folder = sbx_fs_node_get(id);
    const SbxFsNode *node = folder && name ? sbx_fs_name_get_node(folder, name) : NULL;
    if (node && node->lookups > 0 && S_ISDIR(node->mode))
        sbx_fs_refresh_name(folder, name);
}

static void finish(SbxFsTask *task, gboolean outcome)
{
    if (task->kind == SBX_TASK_DROP_ALL && task->is_recheck) {
        survivors_number = survivors ? MIN(survivors_number, task->number) : task->number;
        g_clear_pointer(&survivors, g_array_unref);
        survivors = sbx_fs_nodes_list();
    }
    while (task->kind == SBX_TASK_HAS_WATCHERS && !outcome && replays.head &&
           ((SbxFsTask *)replays.head->data)->number < task->number)
        drop_task(g_queue_pop_head(&replays));
    if (is_replay(task) && task->kind != SBX_TASK_CHANGE) {
        const SbxFsNode *moved = sbx_fs_node_get(task->node);
        restore_name(task->folder, task->name);
        restore_name(task->to_folder, task->to_name);
        if (moved && moved->names)
            restore_name(moved->names->folder->id, moved->names->text);
    }
    if (outcome && task->on_yes)
        task->on_yes(task->node);
    free_task(task);
}

int sbx_fs_tasks_serve(const SbxFsCall *call, gboolean outcome)
{
    if (idle_init)
        return EBUSY;
    idle_init = sbx_fs_call_keep_inits(call);
    init_thread = call->thread;
    if (current)
        finish(g_steal_pointer(&current), outcome);
    return 0;
}

static guint64 find_oldest(GQueue *queue)
{
    const SbxFsTask *first = g_queue_peek_head(queue);
    guint64 number = first ? first->number : G_MAXUINT64;
    if (current && is_replay(current) == (queue == &replays))
        number = MIN(number, current->number);
    return survivors && queue == &refreshes ? MIN(number, survivors_number) : number;
}

int sbx_fs_answer_when_fresh(SbxFsCall *call, int error_number, const void *body, gsize size)
{
    return sbx_fs_barrier_add(call, next_number, error_number, body, size);
}

void sbx_fs_answer_when_quiet(SbxFsCall *kept)
{
    sbx_fs_barrier_add_strict(kept, next_number);
}

/* A folder that has lost its name gets one at the root, which only init can look up. */
static gboolean put_path(guint64 id, char *place)
{
    const SbxFsNode *folder = sbx_fs_node_get(id);
    g_autoptr(GString) path = g_string_new(NULL);
    guint64 start = folder ? sbx_fs_node_append_path(folder, path)->id : 0;
    if (id && !folder)
        return FALSE;
    return (start == FUSE_ROOT_ID ? g_snprintf(place, PATH_MAX, ".%s", path->str)
                                  : g_snprintf(place, PATH_MAX, SBX_FS_NAMELESS "%lu%s", start,
                                               path->str)) < PATH_MAX;
}

/* The other end of a move may still be watched, so a forgotten folder counts as the outside. */
static gboolean keep_known_ends(SbxFsTask *move)
{
    if (!sbx_fs_node_get(move->folder))
        move->folder = 0;
    if (!sbx_fs_node_get(move->to_folder))
        move->to_folder = 0;
    return move->folder || move->to_folder;
}

/* Returns FALSE if the guest has meanwhile forgotten what the task is about. */
static gboolean spell_out(const SbxFsTask *task, SbxShareTask *order)
{
    *order = (SbxShareTask){task->kind, task->mode, task->mask, task->node};
    g_strlcpy(order->name, task->name ? task->name : "", sizeof order->name);
    g_strlcpy(order->to_name, task->to_name ? task->to_name : order->name, sizeof order->to_name);
    SbxFsNode *node = sbx_fs_node_get_known(task->node);
    switch (task->kind) {
    case SBX_TASK_REFRESH_NODE:
        if (!node)
            return FALSE;
        order->mode = node->mode;
        node->is_cached = node->is_leased = FALSE;
        return TRUE;
    case SBX_TASK_REFRESH_NAME:
        order->node = task->folder;
        return sbx_fs_node_get_known(task->folder) != NULL;
    case SBX_TASK_MOUNT:
        return put_path(task->node, order->folder);
    default:
        return !is_replay(task) || (put_path(task->folder, order->folder) &&
                                    put_path(task->to_folder, order->to_folder));
    }
}

static void recheck_one(void)
{
    SbxFsNode *node = sbx_fs_node_get_known(g_array_index(survivors, guint64, survivors->len - 1));
    for (const SbxFsName *name = node ? node->names : NULL; name; name = name->next) {
        SbxFsTask task = {SBX_TASK_REFRESH_NAME, .folder = name->folder->id,
                          .name = (char *)name->text};
        g_queue_push_head(&refreshes, copy_task(&task, survivors_number));
    }
    if (node) {
        SbxFsTask task = {SBX_TASK_REFRESH_NODE, .node = node->id};
        node->has_stale_pages = TRUE;
        g_queue_push_head(&refreshes, copy_task(&task, survivors_number));
    }
    if (g_array_set_size(survivors, survivors->len - 1)->len == 0)
        g_clear_pointer(&survivors, g_array_unref);
}

static void shed_load(gint64 now)
{
    static gint64 asked_at;
    /* This many were still in use after the last drop, so another would not free them either. */
    static gsize in_use;
    gsize count = sbx_fs_nodes_count();
    in_use = MIN(in_use, count);
    if (count > MAX(SBX_FS_TABLE_SOFT_MAX, in_use + SBX_FS_TABLE_SOFT_MAX / 4)) {
        in_use = count;
        sbx_fs_ask_init(&(SbxFsTask){SBX_TASK_DROP_ALL});
    } else if (replays.length > REPLAYS_UNASKED_MAX && now - asked_at > ASK_AGAIN_US) {
        asked_at = now;
        sbx_fs_ask_init(&(SbxFsTask){SBX_TASK_HAS_WATCHERS});
    }
}

static SbxFsTask *take_next(gint64 now)
{
    while (survivors && !will_drop_all() &&
           (!refreshes.head || ((SbxFsTask *)refreshes.head->data)->number > survivors_number))
        recheck_one();
    if (!refreshes.head)
        shed_load(now);
    const SbxFsTask *replay = g_queue_peek_head(&replays);
    if (refreshes.head || !replay)
        return g_queue_pop_head(&refreshes);
    return replay->due_at <= now || sbx_fs_barriers_await_replays() ? g_queue_pop_head(&replays)
                                                                    : NULL;
}

gint64 sbx_fs_tasks_advance(gint64 now)
{
    for (SbxFsTask *task = NULL; idle_init && (task = take_next(now));) {
        static SbxShareTask order;
        unqueue(task);
        if ((task->kind == SBX_TASK_MOVE && !keep_known_ends(task)) || !spell_out(task, &order)) {
            free_task(task);
            continue;
        }
        current = task;
        sbx_fs_answer(g_steal_pointer(&idle_init), &order, sizeof order);
    }
    gint64 due_at = sbx_fs_barriers_advance(find_oldest(&refreshes), find_oldest(&replays), now);
    const SbxFsTask *replay = idle_init ? g_queue_peek_head(&replays) : NULL;
    return replay ? MIN(due_at, replay->due_at) : due_at;
}

void sbx_fs_tasks_clear(void)
{
    g_queue_clear_full(&refreshes, drop_task);
    g_queue_clear_full(&replays, drop_task);
    g_clear_pointer(&current, free_task);
    g_clear_pointer(&survivors, g_array_unref);
    if (idle_init)
        sbx_fs_refuse(g_steal_pointer(&idle_init), ENOTCONN);
    sbx_fs_barriers_advance(G_MAXUINT64, G_MAXUINT64, G_MAXINT64);
}

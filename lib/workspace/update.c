/* Keeps a scan true while the host and the sandbox change files. */
#include <string.h>

#include "base/file.h"
#include "workspace/scan-private.h"

int sbx_scan_get_fd(const SbxScan *scan)
{
    return sbx_watcher_get_fd(scan->watcher);
}

static void clear_change(void *change)
{
    g_free(((SbxChange *)change)->path);
}

static void on_appeared(SbxScan *scan, const char *folder, const char *name, const SbxStep *step)
{
    if (step->kind == SBX_STEP_SCAN)
        sbx_protector_note(scan->protector, folder, name);
    else if (step->kind == SBX_STEP_LIST)
        sbx_rebuilder_note(scan->rebuilder, folder, name);
    else
        sbx_walk_name(scan, folder, name, step);
}

/* Makes up for lost events. */
static void repeat_walks(SbxScan *scan)
{
    g_autoptr(GList) starts = g_hash_table_get_keys(scan->starts);
    for (GList *each = starts; each; each = each->next) {
        const SbxStart *start = each->data;
        sbx_walk(scan, start->folder, start->step);
    }
}

/* A path that was seen before and was only looked at again has not been replaced. */
static void forget_replacements(SbxScan *scan, guint from)
{
    for (guint i = from; i < scan->changes->len; i++) {
        SbxChange *change = &g_array_index(scan->changes, SbxChange, i);
        if (change->kind == SBX_CHANGE_REPLACED)
            change->rule = NULL;
    }
}

static SbxView *select_guards(const SbxScan *scan)
{
    g_autoptr(GHashTable) touched = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = 0; i < scan->changes->len; i++) {
        g_autofree char *path = g_strdup(g_array_index(scan->changes, SbxChange, i).path);
        while (*path && g_hash_table_add(touched, g_strdup(path)))
            *strrchr(path, '/') = '\0';
    }
    SbxView *guards = sbx_view_new();
    for (guint i = 0; scan->changes->len > 0 && i < scan->view->entries->len; i++) {
        const SbxViewEntry *entry = scan->view->entries->pdata[i];
        if ((entry->flags & SBX_ENTRY_GUARDS || entry->access == SBX_VIEW_PIN) &&
            g_hash_table_contains(touched, entry->path))
            sbx_view_add(guards, entry);
    }
    return guards;
}

SbxView *sbx_scan_update(SbxScan *scan, gboolean settle, SbxWait wait, GError **error)
{
    g_clear_pointer(&scan->changes, g_array_unref);
    scan->changes = g_array_new(FALSE, FALSE, sizeof(SbxChange));
    g_array_set_clear_func(scan->changes, clear_change);
    scan->wait = wait;
    guint marks = g_hash_table_size(scan->marks);
    gboolean whole = sbx_watcher_read(scan->watcher, on_appeared, scan);
    guint witnessed = scan->changes->len;
    if (!whole) {
        repeat_walks(scan);
        sbx_protector_note_overflow(scan->protector);
        sbx_rebuilder_note_overflow(scan->rebuilder);
    }
    if (settle)
        sbx_protector_settle(scan->protector);
    forget_replacements(scan, witnessed);
    if (marks != g_hash_table_size(scan->marks))
        sbx_scan_plan(scan);
    return sbx_scan_end_pass(scan, error) ? select_guards(scan) : NULL;
}

void sbx_scan_report(SbxScan *scan, SbxChangeFunc report, void *data)
{
    g_autoptr(GHashTable) told = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < scan->changes->len; i++) {
        const SbxChange *change = &g_array_index(scan->changes, SbxChange, i);
        g_autofree char *folder = g_path_get_dirname(change->path);
        /* What is new beyond the sandbox's reach is the host's own doing, and no news. */
        gboolean is_news = change->kind == SBX_CHANGE_REPLACED
                               ? g_hash_table_contains(scan->view->by_path, change->path)
                               : sbx_scan_may_write(scan, folder);
        if (change->rule && is_news && !sbx_path_find_above(told, change->path)) {
            g_hash_table_add(told, change->path);
            report(change->kind, change->path, change->rule, data);
        }
    }
}

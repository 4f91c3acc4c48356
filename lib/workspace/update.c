/* Keeps a scan true while the host changes the folders that the sandbox cannot write. */
#include "workspace/scan-private.h"

int sbx_scan_get_fd(const SbxScan *scan)
{
    return sbx_watcher_get_fd(scan->watcher);
}

static void on_appeared(SbxScan *scan, const char *folder, const char *name, const SbxStep *step)
{
    if (step->kind == SBX_STEP_LIST)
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

SbxView *sbx_scan_update(SbxScan *scan, SbxWait wait, GError **error)
{
    g_clear_pointer(&scan->changed, g_hash_table_unref);
    scan->changed = sbx_path_set_new();
    scan->wait = wait;
    guint marks = g_hash_table_size(scan->marks);
    if (!sbx_watcher_read(scan->watcher, on_appeared, scan)) {
        repeat_walks(scan);
        sbx_rebuilder_note_overflow(scan->rebuilder);
    }
    if (marks != g_hash_table_size(scan->marks))
        sbx_scan_plan(scan);
    if (!sbx_scan_end_pass(scan, error))
        return NULL;
    SbxView *guards = sbx_view_new();
    for (guint i = 0; g_hash_table_size(scan->changed) > 0 && i < scan->view->entries->len; i++) {
        const SbxViewEntry *entry = scan->view->entries->pdata[i];
        if (entry->flags & SBX_ENTRY_GUARDS && g_hash_table_contains(scan->changed, entry->path))
            sbx_view_add(guards, entry);
    }
    return guards;
}

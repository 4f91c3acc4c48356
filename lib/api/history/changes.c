/* The list of changes that each call returns. */
#include "api/history/review.h"
#include "base/error.h"
#include "base/file.h"
#include "client/client.h"
#include "held/listing.h"
#include "held/stage.h"

#define GIT_FOLDER "a git folder"

static void free_row(void *data)
{
    SbxRow *row = data;
    g_free(row->whole);
    g_free(row->relative);
    g_free(row);
}

SbxChanges *sbx_changes_new(SbxClient *client, const SbxSelection *selection, guint32 flags,
                            GError **error)
{
    g_autoptr(SbxSettings) settings = sbx_check_given(selection, "the selection", error)
                                          ? sbx_settings_load(client->paths, error)
                                          : NULL;
    SbxHistory *history = settings ? sbx_history_open_with(client->paths, settings, error) : NULL;
    if (!history)
        return NULL;
    SbxChanges *self = g_new(SbxChanges, 1);
    *self = (SbxChanges){
        .history = history,
        .keeps_history = sbx_settings_get_number(settings, SBX_SETTING_HISTORY) != 0,
        .workspace = sbx_workspace_find(history, selection->folder, selection->sandbox),
        .holds = g_ptr_array_new_with_free_func((GDestroyNotify)sbx_holds_free),
        .rows = g_ptr_array_new_with_free_func(free_row),
        .summaries = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .summarizes = (flags & SBX_HISTORY_SUMMARIZE) != 0,
    };
    return self;
}

void sbx_changes_free(SbxChanges *self)
{
    if (!self)
        return;
    g_hash_table_unref(self->summaries);
    g_ptr_array_unref(self->rows);
    g_ptr_array_unref(self->holds);
    g_clear_pointer(&self->chains, g_ptr_array_unref);
    g_clear_pointer(&self->runs, g_ptr_array_unref);
    sbx_workspace_free(self->workspace);
    sbx_history_free(self->history);
    g_free(self);
}

/* A sandbox that was killed may have left its placeholders. */
static void open_holds(SbxChanges *self, SbxWorkRoot *root)
{
    for (guint i = 0; root && i < self->holds->len; i++)
        if (((SbxHolds *)self->holds->pdata[i])->root == root)
            return;
    SbxHolds *holds = root ? sbx_holds_new(self->history, root) : NULL;
    if (holds)
        g_ptr_array_add(self->holds, holds);
    if (holds && holds->fd >= 0 && sbx_holds_lock(holds, sbx_wait_for(NULL, 0), NULL)) {
        sbx_stage_leave(holds);
        sbx_holds_unlock(holds);
    }
}

gboolean sbx_changes_choose(SbxChanges *self, const SbxSelection *selection, SbxChoice choice,
                            GError **error)
{
    SbxWorkspace *workspace = self->workspace;
    if (!(self->runs = sbx_workspace_choose(workspace, choice, selection->since, error)))
        return FALSE;
    self->chains = sbx_chains_new(self->runs);
    for (guint i = 0; i < self->chains->len; i++) {
        SbxChain *chain = self->chains->pdata[i];
        chain->is_chosen = sbx_selection_has_path(selection, chain->path);
    }
    for (guint i = 0; i < workspace->roots->len; i++)
        if (sbx_path_is_within(workspace->top, ((SbxWorkRoot *)workspace->roots->pdata[i])->path))
            open_holds(self, workspace->roots->pdata[i]);
    for (guint i = 0; i < self->runs->len; i++) {
        const GPtrArray *roots = ((SbxRun *)self->runs->pdata[i])->roots;
        for (guint j = 0; j < roots->len; j++)
            open_holds(self, roots->pdata[j]);
    }
    return TRUE;
}

gboolean sbx_changes_check_paths(const SbxChanges *self, const SbxSelection *selection,
                                 const char *what, GError **error)
{
    const GPtrArray *paths = selection->paths;
    for (guint i = 0; i < paths->len; i += 2) {
        gboolean is_met = FALSE;
        for (guint j = 0; !is_met && j < 2 * self->rows->len; j++) {
            const char *whole = ((SbxRow *)self->rows->pdata[j / 2])->whole;
            const char *path = paths->pdata[i + j % 2];
            is_met = sbx_path_is_within(whole, path) || sbx_path_is_within(path, whole);
        }
        if (!is_met)
            return sbx_fail(error, SBX_ERROR_NOT_FOUND,
                            "%s %s; to see what there is, run: sbx diff", (char *)paths->pdata[i],
                            what);
    }
    return TRUE;
}

SbxRow *sbx_changes_add(SbxChanges *self, const char *whole, guint32 old_mode, guint32 new_mode,
                        guint32 flags)
{
    gboolean was_file = old_mode && !S_ISDIR(old_mode);
    gboolean is_file = new_mode && !S_ISDIR(new_mode);
    gboolean is_folder = !was_file && !is_file;
    SbxRow *row = g_new(SbxRow, 1);
    *row = (SbxRow){{.kind = !(is_folder ? old_mode != 0 : was_file)  ? SBX_CHANGE_ADDED
                             : !(is_folder ? new_mode != 0 : is_file) ? SBX_CHANGE_DELETED
                                                                      : SBX_CHANGE_MODIFIED,
                     .flags = flags | (is_folder ? SBX_CHANGE_IS_FOLDER : 0),
                     .count = 1},
                    g_strdup(whole)};
    const char *rest = sbx_relative_strip(row->whole, self->workspace->top);
    row->change.path = !rest ? row->whole : *rest ? rest : ".";
    g_ptr_array_add(self->rows, row);
    return row;
}

SbxRow *sbx_changes_sum_up(SbxChanges *self, const char *whole, gsize length, const char *note,
                           guint32 flags)
{
    g_autofree char *folder = g_strndup(whole, length);
    g_autofree char *key = g_strdup_printf("%u %s", flags, folder);
    SbxRow *row = g_hash_table_lookup(self->summaries, key);
    if (row) {
        row->change.count++;
        return row;
    }
    row = sbx_changes_add(self, folder, S_IFDIR, S_IFDIR, flags | SBX_CHANGE_IS_SUMMARY);
    row->change.note = note;
    g_hash_table_insert(self->summaries, g_steal_pointer(&key), row);
    return row;
}

static gsize measure_dependencies(const SbxChanges *self, const char *whole)
{
    static const char *const names[] = {"/node_modules/", "/.venv/", "/__pycache__/"};
    const char *rest = sbx_relative_strip(whole, self->workspace->top);
    gsize length = 0;
    for (gsize i = 0; self->summarizes && rest && i < G_N_ELEMENTS(names); i++) {
        const char *found = strstr(rest - 1, names[i]);
        gsize end = found ? (gsize)(found - whole) + strlen(names[i]) - 1 : 0;
        length = end && (!length || end < length) ? end : length;
    }
    return length;
}

static gboolean has_chain_below(const SbxChanges *self, guint index)
{
    const char *path = ((SbxChain *)self->chains->pdata[index])->path;
    for (guint i = index + 1; i < self->chains->len; i++) {
        const SbxChain *chain = self->chains->pdata[i];
        if (!sbx_path_is_within(chain->path, path))
            return FALSE;
        if (!g_str_equal(chain->path, path) && sbx_chain_get_step(chain, 0)->before.stamp.mode !=
                                                   sbx_chain_get_last(chain)->after.stamp.mode)
            return TRUE;
    }
    return FALSE;
}

SbxRow *sbx_changes_add_chain(SbxChanges *self, guint index, guint32 old_mode, guint32 new_mode,
                              guint32 flags)
{
    const SbxChain *chain = self->chains->pdata[index];
    gsize git = chain->site.is_private ? 0 : sbx_chain_measure_git_folder(chain);
    gsize dependencies = measure_dependencies(self, chain->path);
    gboolean is_folder = (!old_mode || S_ISDIR(old_mode)) && (!new_mode || S_ISDIR(new_mode));
    if (chain->is_unkept) {
        SbxRow *row = sbx_changes_add(self, chain->path, S_IFDIR, S_IFDIR, SBX_CHANGE_IS_UNKEPT);
        row->change.note = "it can be rebuilt, so its old state was not kept";
        return row;
    }
    if (is_folder && !(flags & SBX_CHANGE_IS_LEFT) &&
        (chain->site.is_private || (!(old_mode && new_mode) && has_chain_below(self, index))))
        return NULL;
    if (git || (dependencies && !flags))
        return sbx_changes_sum_up(self, chain->path, git ? git : dependencies,
                                  git ? GIT_FOLDER : "a dependency folder", flags);
    SbxRow *row = sbx_changes_add(self, chain->path, old_mode, new_mode, flags);
    row->chain = chain;
    return row;
}

/* What would be held in a git folder anyway always gets a row of its own. */
static void add_one_held(SbxChanges *self, const SbxHolds *holds, const char *relative,
                         guint32 flags, const char *note)
{
    struct stat own;
    g_auto(SbxVersion) host = SBX_NO_VERSION;
    g_auto(SbxBase) base = SBX_NO_BASE;
    g_autofree char *whole = sbx_path_join(holds->root->path, relative);
    sbx_holds_look(holds, relative, &own);
    sbx_stage_read_host(holds, relative, &host);
    gsize git = sbx_measure_git_folder(relative, FALSE);
    gboolean is_plain = sbx_holds_read_base(holds, relative, &base) && base.is_chosen &&
                        !S_ISLNK(own.st_mode) && !strstr(relative + git, "/hooks") &&
                        !g_str_has_prefix(sbx_relative_get_name(relative), "co");
    gsize length = git ? strlen(whole) - strlen(relative) + git : measure_dependencies(self, whole);
    SbxRow *row = NULL;
    if (is_plain && length) {
        row = sbx_changes_sum_up(self, whole, length, git ? GIT_FOLDER : "a dependency folder",
                                 flags);
    } else {
        row = sbx_changes_add(self, whole, host.stamp.mode, own.st_mode, flags);
        row->holds = holds;
        row->relative = g_strdup(relative);
    }
    row->change.note = note ? note : row->change.note;
}

void sbx_changes_add_held(SbxChanges *self, const SbxHolds *holds, const char *relative,
                          guint32 flags, const char *note)
{
    g_autoptr(GArray) replaced = sbx_holds_list_replaced(holds, relative);
    guint count = 0;
    for (guint i = 0; i < replaced->len; i++) {
        const SbxFound *found = &g_array_index(replaced, SbxFound, i);
        if (!S_ISDIR(found->type) && ++count)
            add_one_held(self, holds, found->path, flags, note);
    }
    if (count == 0 || sbx_holds_look(holds, relative, NULL) == SBX_PRIVATE_FILE)
        add_one_held(self, holds, relative, flags, note);
}

static int compare_rows(const void *first, const void *second)
{
    return sbx_path_compare((*(SbxRow *const *)first)->whole, (*(SbxRow *const *)second)->whole);
}

SbxChanges *sbx_changes_finish(SbxChanges **self)
{
    g_ptr_array_sort((*self)->rows, compare_rows);
    return g_steal_pointer(self);
}

size_t sbx_changes_count(const SbxChanges *changes)
{
    return changes->rows->len;
}

const SbxChange *sbx_changes_get(const SbxChanges *changes, size_t index)
{
    return index < changes->rows->len ? &((SbxRow *)changes->rows->pdata[index])->change : NULL;
}

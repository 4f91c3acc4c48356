/* What a caller asks about. */
#include "api/history/review.h"
#include "api/sandbox/snapshots.h"
#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "client/handle.h"
#include "held/listing.h"

enum {
    PATHS_MAX = 100000
};

SbxSelection *sbx_selection_new(const char *folder, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autofree char *real = sbx_path_resolve(folder ? folder : ".");
    if (!g_file_test(real, G_FILE_TEST_IS_DIR)) {
        sbx_error_set(error, SBX_ERROR_NOT_FOUND, "%s is no folder", real);
        return NULL;
    }
    SbxSelection *selection = g_new(SbxSelection, 1);
    *selection = (SbxSelection){g_steal_pointer(&real), .paths = sbx_strings_new()};
    return selection;
}

SbxSelection *sbx_selection_new_for_sandbox(SbxSandbox *sandbox, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(SbxRecord) record = sbx_sandbox_load_record(sandbox, error);
    const char *workspace = record ? sbx_options_get_workspace(record->options) : NULL;
    if (!record)
        return NULL;
    SbxSelection *selection = g_new(SbxSelection, 1);
    *selection =
        (SbxSelection){g_strdup(workspace ? workspace : "/"),
                       g_strdup(record->options->kind == SBX_SANDBOX_WRAP ? "wrap" : sandbox->name),
                       sbx_strings_new(), .since.not_before = record->created_at * G_USEC_PER_SEC};
    return selection;
}

SbxSelection *sbx_selection_new_for_snapshot(SbxSandbox *sandbox, const char *name, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    gint64 time = sbx_snapshots_find_time(sandbox, name, error);
    SbxSelection *selection = time < 0 ? NULL : sbx_selection_new_for_sandbox(sandbox, out);
    if (selection)
        selection->since = (SbxSince){.not_before = time, .takes_all = TRUE};
    return selection;
}

void sbx_selection_free(SbxSelection *selection)
{
    if (!selection)
        return;
    g_free(selection->folder);
    g_free(selection->sandbox);
    g_ptr_array_unref(selection->paths);
    g_free(selection);
}

bool sbx_selection_add_path(SbxSelection *selection, const char *path, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (!path || !*path || strlen(path) >= PATH_MAX)
        return sbx_fail(error, SBX_ERROR_INVALID, "a path is empty or too long");
    if (selection->paths->len >= 2 * PATHS_MAX)
        return sbx_fail(error, SBX_ERROR_LIMIT, "over the limit of %d paths", PATHS_MAX);
    g_autofree char *spelled = g_canonicalize_filename(path, selection->folder);
    g_autofree char *folder = g_path_get_dirname(spelled);
    g_autofree char *real = sbx_path_resolve(folder);
    g_autofree char *resolved = g_build_filename(real, sbx_relative_get_name(spelled), NULL);
    sbx_strings_add(selection->paths, spelled, resolved, NULL);
    selection->since.reaches_command = TRUE;
    return true;
}

bool sbx_selection_set_sandbox(SbxSelection *selection, const char *name, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (!sbx_check_given(name, "the sandbox's name", error))
        return false;
    sbx_text_replace(&selection->sandbox, name);
    return true;
}

bool sbx_selection_set_since(SbxSelection *selection, uint32_t run, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (run == 0)
        return sbx_fail(error, SBX_ERROR_INVALID, "runs are numbered from 1");
    selection->since.run = run;
    selection->since.takes_all = TRUE;
    return true;
}

gboolean sbx_selection_has_path(const SbxSelection *selection, const char *whole)
{
    for (guint i = 0; i < selection->paths->len; i++)
        if (sbx_path_is_within(whole, selection->paths->pdata[i]))
            return TRUE;
    return selection->paths->len == 0;
}

/* Without paths, a root above the workspace counts only for what is in the workspace. */
GArray *sbx_selection_list_held(const SbxSelection *selection, const SbxChanges *changes,
                                const SbxHolds *holds)
{
    const char *root = holds->root->path;
    const char *top = sbx_relative_strip(changes->workspace->top, root);
    GArray *held = sbx_holds_list(holds, selection->paths->len == 0 && top ? top : "");
    for (guint i = held->len; i-- > 0;) {
        SbxFound found = g_array_index(held, SbxFound, i);
        g_autofree char *whole = sbx_path_join(root, found.path);
        if (sbx_selection_has_path(selection, whole))
            continue;
        /* A file in a folder whose removal is held can be chosen by itself. */
        for (guint j = 0; !found.type && j < selection->paths->len; j += 2)
            if (sbx_path_is_within(selection->paths->pdata[j], whole))
                g_array_append_vals(
                    held,
                    &(SbxFound){g_strdup(sbx_relative_strip(selection->paths->pdata[j], root))}, 1);
        g_array_remove_index(held, i);
    }
    return held;
}

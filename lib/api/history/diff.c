/* What the runs did, what is held, and the patch for each. */
#include "api/history/review.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "held/listing.h"
#include "held/seen.h"
#include "held/stage.h"
#include "ipc/child.h"

enum {
    PATCHED_MAX = 16 << 20,
    SCRIPT_MAX = 64 << 10,
    DIFF_TIMEOUT_MS = 60000,
};

/* A step that has not been sealed is still at work, or was killed. */
static gboolean read_after(const SbxRunStep *step, SbxVersion *now)
{
    *now = SBX_NO_VERSION;
    return !step->is_sealed && sbx_version_read(now, sbx_site_get_fd(&step->site), step->site.path);
}

static void add_chain(SbxChanges *self, const SbxSelection *selection, guint index)
{
    const SbxChain *chain = self->chains->pdata[index];
    const SbxRunStep *last = sbx_chain_get_last(chain);
    const SbxVersion *before = &sbx_chain_get_step(chain, 0)->before;
    g_auto(SbxVersion) now = SBX_NO_VERSION;
    const SbxVersion *after = !chain->is_unkept && read_after(last, &now) ? &now : &last->after;
    gboolean is_same = chain->steps->len == 1 && last->is_sealed
                           ? last->is_same
                           : !chain->is_unkept && sbx_versions_are_alike(before, after);
    if (is_same)
        return;
    const char *root = chain->site.root->path;
    if (selection->paths->len == 0 && !sbx_path_is_within(chain->path, self->workspace->top))
        sbx_changes_sum_up(self, root, strlen(root), "another shared folder", 0);
    else
        sbx_changes_add_chain(self, index, before->stamp.mode, after->stamp.mode, 0);
}

SbxChanges *sbx_history_diff(SbxClient *client, const SbxSelection *selection, uint32_t flags,
                             SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(SbxChanges) self = sbx_check_flags(flags, SBX_HISTORY_SUMMARIZE, error)
                                     ? sbx_changes_new(client, selection, flags, error)
                                     : NULL;
    if (!self || !sbx_changes_choose(self, selection, SBX_CHOOSE_TO_SHOW, error))
        return NULL;
    for (guint i = 0; i < self->chains->len; i++) {
        const SbxChain *chain = self->chains->pdata[i];
        if (!sbx_wait_check(sbx_wait_unlimited(cancel), error))
            return NULL;
        if (chain->is_chosen && !chain->site.is_private)
            add_chain(self, selection, i);
    }
    for (guint i = 0; i < self->holds->len; i++) {
        const SbxHolds *holds = self->holds->pdata[i];
        g_autoptr(GArray) held = sbx_selection_list_held(selection, self, holds);
        for (guint j = 0; j < held->len; j++) {
            const char *path = g_array_index(held, SbxFound, j).path;
            if (!sbx_holds_is_moot(holds, path))
                sbx_changes_add_held(
                    self, holds, path,
                    SBX_CHANGE_IS_HELD |
                        (sbx_holds_has_conflict(holds, path) ? SBX_CHANGE_HAS_CONFLICT : 0),
                    NULL);
        }
    }
    return sbx_changes_finish(&self);
}

/* A tab, and a carriage return at a line's end, steer no terminal, and a patch needs them. */
static void append_escaped(GString *patch, GBytes *raw)
{
    gsize size = 0;
    const char *bytes = g_bytes_get_data(raw, &size);
    for (gsize start = 0, end = 0; start < size; start = end + 1) {
        end = start;
        while (end < size && bytes[end] && bytes[end] != '\t' && bytes[end] != '\n' &&
               !(bytes[end] == '\r' && end + 1 < size && bytes[end + 1] == '\n'))
            end++;
        g_autofree char *part = g_strndup(bytes + start, end - start);
        g_autofree char *escaped = sbx_escape(part);
        g_string_append(patch, escaped);
        if (end < size && bytes[end])
            g_string_append_c(patch, bytes[end]);
        else if (end < size)
            g_string_append(patch, "\\x00");
    }
}

static gboolean has_lines(const SbxVersion *version)
{
    return S_ISREG(version->stamp.mode) || S_ISLNK(version->stamp.mode);
}

static guint32 get_git_mode(const SbxVersion *version)
{
    guint32 mode = version->stamp.mode;
    return S_ISDIR(mode) ? 0 : S_ISLNK(mode) ? S_IFLNK : mode;
}

static void append_header(GString *patch, const char *name, const SbxVersion *old,
                          const SbxVersion *new)
{
    guint32 before = get_git_mode(old);
    guint32 after = get_git_mode(new);
    g_string_append_printf(patch, "diff --git a/%s b/%s\n", name, name);
    if (!before || !after)
        g_string_append_printf(patch, "%s file mode %06o\n", before ? "deleted" : "new",
                               before | after);
    else if (before != after)
        g_string_append_printf(patch, "old mode %06o\nnew mode %06o\n", before, after);
}

static gboolean add_side(SbxLaunch *launch, const char *side, const char *name,
                         const SbxVersion *version, GError **error)
{
    int fd = has_lines(version) ? sbx_version_open(version) : sbx_fd_from_data("", 0, NULL);
    if (fd < 0)
        return sbx_fail_errno(error, "cannot read a version of %s", name);
    g_autofree char *label =
        get_git_mode(version) ? g_strconcat(side, name, strchr(name, ' ') ? "\t" : "", NULL) : NULL;
    sbx_strings_add(launch->argv, "--label", label ? label : "/dev/null", NULL);
    sbx_strings_add_printf(launch->argv, "/dev/fd/%d", sbx_launch_take_fd(launch, fd));
    return TRUE;
}

static gboolean append_patch(GString *patch, const char *name, const SbxVersion *old,
                             const SbxVersion *new, gboolean is_held, SbxCancel *cancel,
                             GError **error)
{
    if (sbx_versions_are_alike(old, new))
        return TRUE;
    append_header(patch, name, old, new);
    if (MAX(old->stamp.size, new->stamp.size) > PATCHED_MAX) {
        g_string_append_printf(patch, "The file is over %d MiB, so its lines are not shown\n",
                               PATCHED_MAX >> 20);
        return TRUE;
    }
    if ((has_lines(old) && !sbx_version_has_content(old)) ||
        (has_lines(new) && !sbx_version_has_content(new))) {
        g_string_append(patch,
                        "The file has been changed since, so the run's lines are not known\n");
        return TRUE;
    }
    g_autoptr(SbxLaunch) launch = sbx_launch_new_tool("diff", "diffutils", error);
    if (!launch)
        return FALSE;
    sbx_strings_add(launch->argv, "--unified", NULL);
    /* A shell runs a script that has a NUL in it, so that must not hide its lines. */
    if (is_held && new->stamp.size <= SCRIPT_MAX)
        sbx_strings_add(launch->argv, "--text", NULL);
    g_autoptr(GBytes) output =
        add_side(launch, "a/", name, old, error) && add_side(launch, "b/", name, new, error)
            ? sbx_launch_read_output(launch, NULL, sbx_wait_for(cancel, DIFF_TIMEOUT_MS), error)
            : NULL;
    if (output)
        append_escaped(patch, output);
    return output != NULL;
}

/* What somebody else did between two steps is left out. */
static gboolean append_chain(SbxChanges *self, const SbxChain *chain, const char *name,
                             GString *patch, SbxCancel *cancel, GError **error)
{
    for (guint first = 0, last = 0; first < chain->steps->len; first = ++last) {
        while (last + 1 < chain->steps->len &&
               sbx_step_led_to(sbx_chain_get_step(chain, last),
                               &sbx_chain_get_step(chain, last + 1)->before))
            last++;
        const SbxRunStep *start = sbx_chain_get_step(chain, first);
        const SbxRunStep *end = sbx_chain_get_step(chain, last);
        g_auto(SbxVersion) old = SBX_NO_VERSION;
        g_auto(SbxVersion) new = SBX_NO_VERSION;
        sbx_version_find_content(self->workspace, start, &start->before, &old);
        if (!read_after(end, &new))
            sbx_version_find_content(self->workspace, end, &end->after, &new);
        if (!append_patch(patch, name, &old, &new, FALSE, cancel, error))
            return FALSE;
    }
    return TRUE;
}

char *sbx_changes_read_patch(SbxChanges *changes, size_t index, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    const SbxRow *row = index < changes->rows->len ? changes->rows->pdata[index] : NULL;
    if (!row) {
        sbx_error_set(error, SBX_ERROR_INVALID, "there is no change %zu", index);
        return NULL;
    }
    g_autoptr(GString) patch = g_string_new(NULL);
    g_autofree char *name = sbx_escape(row->change.path + (*row->change.path == '/'));
    g_auto(SbxVersion) host = SBX_NO_VERSION;
    g_auto(SbxVersion) own = SBX_NO_VERSION;
    gboolean is_file = !(row->change.flags & SBX_CHANGE_IS_FOLDER);
    if (is_file && row->chain && !append_chain(changes, row->chain, name, patch, cancel, error))
        return NULL;
    if (is_file && row->holds && sbx_stage_read_host(row->holds, row->relative, &host) &&
        sbx_holds_read_private(row->holds, row->relative, &own)) {
        sbx_holds_note_seen(row->holds, row->relative, &own);
        if (!append_patch(patch, name, &host, &own, TRUE, cancel, error))
            return NULL;
    }
    return g_string_free(g_steal_pointer(&patch), FALSE);
}

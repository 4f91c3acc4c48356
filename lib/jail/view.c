#include "jail/view.h"

#include <string.h>

#include "base/file.h"

typedef struct {
    const char *path;
    SbxMarkState marks;
    SbxViewAccess mounted; /* the access of the nearest mount at or above the path */
} State;

static void free_entry(void *data)
{
    SbxViewEntry *entry = data;
    g_free(entry->path);
    g_free(entry->source);
    g_free(entry);
}

SbxView *sbx_view_new(void)
{
    SbxView *view = g_new(SbxView, 1);
    *view = (SbxView){g_ptr_array_new_with_free_func(free_entry),
                      g_hash_table_new(g_str_hash, g_str_equal)};
    return view;
}

void sbx_view_free(SbxView *view)
{
    g_hash_table_unref(view->by_path);
    g_ptr_array_unref(view->entries);
    g_free(view);
}

void sbx_view_add(SbxView *view, const SbxViewEntry *entry)
{
    SbxViewEntry *copy = g_new(SbxViewEntry, 1);
    *copy =
        (SbxViewEntry){g_strdup(entry->path), entry->access, entry->flags, g_strdup(entry->source)};
    g_ptr_array_add(view->entries, copy);
    if (entry->access < SBX_VIEW_ABSENT)
        g_hash_table_insert(view->by_path, copy->path, copy);
}

SbxViewAccess sbx_view_get_access(const SbxView *view, const char *path)
{
    const SbxViewEntry *entry = sbx_path_find_above(view->by_path, path);
    return entry ? entry->access : SBX_VIEW_ABSENT;
}

static int compare_marks(const void *first, const void *second)
{
    const SbxMark *one = *(SbxMark *const *)first;
    const SbxMark *other = *(SbxMark *const *)second;
    int order = sbx_path_compare(one->path, other->path);
    return order ? order : (int)one->kind - (int)other->kind;
}

/* On one path come its place, what is mounted there, and what rebuilds that. */
static int get_layer(const SbxViewEntry *entry)
{
    return entry->access > SBX_VIEW_REBUILT ? 0 : entry->access < SBX_VIEW_REBUILT ? 1 : 2;
}

static int compare_entries(const void *first, const void *second)
{
    const SbxViewEntry *one = *(SbxViewEntry *const *)first;
    const SbxViewEntry *other = *(SbxViewEntry *const *)second;
    int order = sbx_path_compare(one->path, other->path);
    return order ? order : get_layer(one) - get_layer(other);
}

SbxView *sbx_view_merge(const SbxView *view, const SbxView *rebuilt)
{
    SbxView *merged = sbx_view_new();
    for (guint i = 0; i < view->entries->len; i++)
        sbx_view_add(merged, view->entries->pdata[i]);
    for (guint i = 0; i < rebuilt->entries->len; i++)
        sbx_view_add(merged, rebuilt->entries->pdata[i]);
    g_ptr_array_sort(merged->entries, compare_entries);
    return merged;
}

static SbxViewAccess decide(const SbxMarkState *state, const SbxMarksHere *here)
{
    if (!state->shown)
        return here->scratch ? SBX_VIEW_SCRATCH : SBX_VIEW_ABSENT;
    if (sbx_mark_state_is_hidden(state))
        return SBX_VIEW_HIDDEN;
    return sbx_mark_state_is_writable(state) ? SBX_VIEW_WRITABLE : SBX_VIEW_READ_ONLY;
}

static void add_mounts(SbxView *view, State *state, const SbxMarksHere *here)
{
    SbxViewAccess around = state->mounted;
    SbxViewAccess access = decide(&state->marks, here);
    SbxViewEntry entry = {(char *)state->path, access, here->loud ? 0 : SBX_ENTRY_QUIET};
    if (around > SBX_VIEW_READ_ONLY)
        entry.flags |= SBX_ENTRY_NEEDS_PLACE;
    else if (access > around)
        entry.flags |= SBX_ENTRY_GUARDS;
    if (here->link && !state->marks.is_private && around > SBX_VIEW_READ_ONLY) {
        entry.access = SBX_VIEW_LINK;
        sbx_view_add(view, &entry);
    } else if ((here->is_denied || (!here->link && !here->pin)) && access != around &&
               access != SBX_VIEW_ABSENT) {
        sbx_view_add(view, &entry);
        state->mounted = access;
    }
}

SbxView *sbx_view_plan(GPtrArray *marks)
{
    SbxView *view = sbx_view_new();
    g_autoptr(GArray) stack = g_array_new(FALSE, FALSE, sizeof(State));
    g_array_append_vals(stack, &(State){.path = "/", .mounted = SBX_VIEW_ABSENT}, 1);
    g_ptr_array_sort(marks, compare_marks);
    for (guint i = 0; i < marks->len;) {
        const char *path = ((SbxMark *)marks->pdata[i])->path;
        while (!sbx_path_is_within(path, g_array_index(stack, State, stack->len - 1).path))
            g_array_set_size(stack, stack->len - 1);
        State state = g_array_index(stack, State, stack->len - 1);
        SbxMarksHere here = {0};
        state.path = path;
        for (; i < marks->len && g_str_equal(((SbxMark *)marks->pdata[i])->path, path); i++)
            sbx_mark_apply(&state.marks, &here, marks->pdata[i]);
        /* The root is the jail's own. */
        if (path[1])
            add_mounts(view, &state, &here);
        g_array_append_val(stack, state);
    }
    return view;
}

GString *sbx_view_encode(const SbxView *view)
{
    GString *bytes = g_string_new(NULL);
    for (guint i = 0; i < view->entries->len; i++) {
        const SbxViewEntry *entry = view->entries->pdata[i];
        g_string_append_printf(bytes, "%c%c%s%c%s%c", 'a' + entry->access, 'a' + entry->flags,
                               entry->path, 0, entry->source ? entry->source : "", 0);
    }
    return bytes;
}

SbxView *sbx_view_decode(const char *bytes, gsize size)
{
    SbxView *view = sbx_view_new();
    for (const char *next = bytes; next < bytes + size;) {
        char *path = (char *)next + 2;
        char *source = strchr(path, '\0') + 1;
        sbx_view_add(view,
                     &(SbxViewEntry){path, next[0] - 'a', next[1] - 'a', *source ? source : NULL});
        next = strchr(source, '\0') + 1;
    }
    return view;
}

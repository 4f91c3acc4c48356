#include "jail/view.h"

#include <string.h>

#include "base/file.h"

/* What holds at a path, and is handed down to those below it. */
typedef struct {
    const char *path;
    gboolean shown;
    gboolean granted;
    gboolean denied;
    gboolean in_read_only_share;
    gboolean hidden;
    gboolean hidden_by_project;
    gboolean is_private;
    /* This is the access of the nearest mount at or above the path. */
    SbxViewAccess mounted;
    const char *mounted_at;
} State;

/* What the marks on one path say, which is not handed down. */
typedef struct {
    gboolean opened;
    gboolean opened_by_name[2];      /* by others, and by anyone */
    gboolean read_opened_by_name[2]; /* the same, counting only SBX_MARK_ALLOW_READ */
    gboolean scratch;
    gboolean link;
    gboolean pin;
    gboolean is_denied; /* so if it was a symlink once, it has also been none */
    gboolean loud;
} Here;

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

/* With '/' first, nothing comes between a folder and its contents. */
static int compare_paths(const char *one, const char *other)
{
    gsize at = 0;
    while (one[at] && one[at] == other[at])
        at++;
    return (one[at] == '/' ? 1 : (guchar)one[at] * 2) -
           (other[at] == '/' ? 1 : (guchar)other[at] * 2);
}

static int compare_marks(const void *first, const void *second)
{
    const SbxMark *one = *(SbxMark *const *)first;
    const SbxMark *other = *(SbxMark *const *)second;
    int order = compare_paths(one->path, other->path);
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
    int order = (one->access == SBX_VIEW_PIN) - (other->access == SBX_VIEW_PIN);
    order = order ? order : compare_paths(one->path, other->path);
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

static void reopen(State *state, Here *here, const SbxMark *mark)
{
    gboolean by_name = !(mark->flags & SBX_MARK_FROM_GLOB);
    gboolean by_project = (mark->flags & SBX_MARK_FROM_PROJECT) != 0;
    if (!by_name && mark->kind != SBX_MARK_ALLOW_READ)
        return;
    here->opened = TRUE;
    state->hidden_by_project = FALSE;
    state->hidden &= by_project;
    for (int i = by_project; by_name && i < 2; i++) {
        here->opened_by_name[i] = TRUE;
        here->read_opened_by_name[i] |= mark->kind == SBX_MARK_ALLOW_READ;
    }
}

/* On one path a deny wins, unless the allow names what the deny only catches in passing. */
static void hide(State *state, Here *here, const SbxMark *mark)
{
    gboolean by_project = (mark->flags & SBX_MARK_FROM_PROJECT) != 0;
    gboolean built_in = (mark->flags & SBX_MARK_BUILT_IN) != 0;
    if (built_in ? here->opened_by_name[0]
                 : mark->flags & SBX_MARK_FROM_GLOB && here->read_opened_by_name[by_project])
        return;
    *(by_project ? &state->hidden_by_project : &state->hidden) = TRUE;
    state->granted = FALSE;
    here->loud |= !built_in;
}

static void apply_mark(State *state, Here *here, const SbxMark *mark)
{
    SbxMarkKind kind = mark->kind;
    state->shown |= kind <= SBX_MARK_SHARE_READ_ONLY;
    state->granted |= kind == SBX_MARK_SHARE_WRITABLE || kind == SBX_MARK_ALLOW_WRITE;
    state->denied |= kind == SBX_MARK_DENY_WRITE;
    state->is_private |= kind == SBX_MARK_PRIVATE;
    here->link |= kind == SBX_MARK_LINK;
    here->pin |= kind == SBX_MARK_PIN;
    here->is_denied |= kind > SBX_MARK_SCRATCH && kind < SBX_MARK_PIN;
    if (kind == SBX_MARK_SHARE_WRITABLE || kind == SBX_MARK_SHARE_READ_ONLY)
        state->in_read_only_share = kind == SBX_MARK_SHARE_READ_ONLY;
    if (kind >= SBX_MARK_SHARE && kind <= SBX_MARK_ALLOW_READ)
        reopen(state, here, mark);
    if (kind == SBX_MARK_DENY_READ)
        hide(state, here, mark);
    if (kind == SBX_MARK_SCRATCH) {
        state->shown = state->granted || here->opened;
        here->scratch = !state->shown;
    }
}

static SbxViewAccess decide(const State *state, const Here *here)
{
    if (!state->shown)
        return here->scratch ? SBX_VIEW_SCRATCH : SBX_VIEW_ABSENT;
    if (state->hidden || state->hidden_by_project || state->is_private)
        return SBX_VIEW_HIDDEN;
    return state->granted && !state->denied && !state->in_read_only_share ? SBX_VIEW_WRITABLE
                                                                          : SBX_VIEW_READ_ONLY;
}

static void pin_ancestors(GHashTable *pins, const char *mount, const char *path, gboolean itself)
{
    g_autofree char *folder = g_strdup(path);
    if (!itself)
        *strrchr(folder, '/') = '\0';
    while (strlen(folder) > strlen(mount) && g_hash_table_add(pins, g_strdup(folder)))
        *strrchr(folder, '/') = '\0';
}

static void add_mounts(SbxView *view, GHashTable *pins, State *state, const Here *here)
{
    SbxViewAccess around = state->mounted;
    SbxViewAccess access = decide(state, here);
    SbxViewEntry entry = {(char *)state->path, access, here->loud ? 0 : SBX_ENTRY_QUIET};
    if (around > SBX_VIEW_READ_ONLY)
        entry.flags |= SBX_ENTRY_NEEDS_PLACE;
    else if (access > around)
        entry.flags |= SBX_ENTRY_GUARDS;
    if (around == SBX_VIEW_WRITABLE && (here->pin || access != around))
        pin_ancestors(pins, state->mounted_at, state->path, here->pin);
    if (here->link && !state->is_private && around > SBX_VIEW_READ_ONLY) {
        entry.access = SBX_VIEW_LINK;
        sbx_view_add(view, &entry);
    } else if ((here->is_denied || (!here->link && !here->pin)) && access != around &&
               access != SBX_VIEW_ABSENT) {
        sbx_view_add(view, &entry);
        state->mounted = access;
        state->mounted_at = state->path;
    }
}

SbxView *sbx_view_plan(GPtrArray *marks)
{
    SbxView *view = sbx_view_new();
    g_autoptr(GHashTable) pins = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GArray) stack = g_array_new(FALSE, FALSE, sizeof(State));
    g_array_append_vals(stack, &(State){.path = "/", .mounted = SBX_VIEW_ABSENT}, 1);
    g_ptr_array_sort(marks, compare_marks);
    for (guint i = 0; i < marks->len;) {
        const char *path = ((SbxMark *)marks->pdata[i])->path;
        while (!sbx_path_is_within(path, g_array_index(stack, State, stack->len - 1).path))
            g_array_set_size(stack, stack->len - 1);
        State state = g_array_index(stack, State, stack->len - 1);
        Here here = {0};
        state.path = path;
        for (; i < marks->len && g_str_equal(((SbxMark *)marks->pdata[i])->path, path); i++)
            apply_mark(&state, &here, marks->pdata[i]);
        /* The root is the jail's own. */
        if (path[1])
            add_mounts(view, pins, &state, &here);
        g_array_append_val(stack, state);
    }
    g_autoptr(GList) pinned = g_list_sort(g_hash_table_get_keys(pins), (GCompareFunc)strcmp);
    for (GList *path = pinned; path; path = path->next)
        sbx_view_add(view, &(SbxViewEntry){path->data, SBX_VIEW_PIN});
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

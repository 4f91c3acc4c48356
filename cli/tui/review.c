/* Keeps the live view's list of a sandbox's changes current. */
#include "tui/tui.h"

enum {
    RELOAD_US = 2 * G_USEC_PER_SEC
};

typedef struct {
    Tui *tui;
    char *sandbox;
    SbxChanges *changes;
    SbxError *error;
} Load;

static void free_load(Load *load)
{
    g_free(load->sandbox);
    sbx_changes_free(load->changes);
    sbx_error_free(load->error);
    g_free(load);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Load, free_load)

static void *load_changes(void *data)
{
    Load *load = data;
    Tui *tui = load->tui;
    g_autoptr(SbxSandbox) sandbox = sbx_sandbox_open(tui->client, load->sandbox, &load->error);
    g_autoptr(SbxSelection) selection =
        sandbox ? sbx_selection_new_for_sandbox(sandbox, &load->error) : NULL;
    if (selection)
        load->changes = sbx_history_diff(tui->client, selection, SBX_HISTORY_SUMMARIZE, tui->cancel,
                                         &load->error);
    g_atomic_int_set(&tui->review.has_loaded, TRUE);
    return load;
}

static void forget_changes(Review *review)
{
    g_clear_pointer(&review->changes, sbx_changes_free);
    g_clear_pointer(&review->sandbox, g_free);
    g_clear_pointer(&review->selected_path, g_free);
    g_clear_pointer(&review->patch, g_strfreev);
    review->loaded_at = 0;
}

static void take_loaded(Tui *tui)
{
    Review *review = &tui->review;
    g_autoptr(Load) load = g_thread_join(g_steal_pointer(&review->loader));
    if (g_strcmp0(load->sandbox, review->sandbox) != 0)
        return;
    if (load->error)
        tui_set_message(tui, "%s", sbx_error_get_message(load->error));
    sbx_changes_free(review->changes);
    review->changes = g_steal_pointer(&load->changes);
    review->loaded_at = g_get_monotonic_time();
    if (tui_find_selected_change(review) < 0)
        tui_move_in_review(review, 0);
}

void tui_refresh_review(Tui *tui)
{
    Review *review = &tui->review;
    if (!review->is_shown || g_strcmp0(review->sandbox, tui->selected_sandbox) != 0) {
        forget_changes(review);
        review->sandbox = review->is_shown ? g_strdup(tui->selected_sandbox) : NULL;
    }
    if (review->loader && g_atomic_int_get(&review->has_loaded))
        take_loaded(tui);
    if (review->loader || !review->sandbox || review->patch ||
        (review->loaded_at && g_get_monotonic_time() - review->loaded_at < RELOAD_US))
        return;
    review->has_loaded = FALSE;
    review->loader = g_thread_new("changes", load_changes,
                                  g_memdup2(&(Load){tui, g_strdup(review->sandbox)}, sizeof(Load)));
}

void tui_close_review(Tui *tui)
{
    if (tui->review.loader)
        free_load(g_thread_join(tui->review.loader));
    forget_changes(&tui->review);
}

int tui_find_selected_change(const Review *review)
{
    const SbxChange *change = NULL;
    for (gsize i = 0; review->changes && (change = sbx_changes_get(review->changes, i)); i++)
        if (g_strcmp0(change->path, review->selected_path) == 0)
            return (int)i;
    return -1;
}

void tui_move_in_review(Review *review, int step)
{
    int count = review->changes ? (int)sbx_changes_count(review->changes) : 0;
    int lines = review->patch ? (int)g_strv_length(review->patch) : 0;
    int index = tui_find_selected_change(review) + step;
    if (lines > 0) {
        review->patch_top = CLAMP(review->patch_top + step, 0, lines - 1);
    } else if (count > 0) {
        g_free(review->selected_path);
        review->selected_path =
            g_strdup(sbx_changes_get(review->changes, (gsize)CLAMP(index, 0, count - 1))->path);
    }
}

void tui_toggle_patch(Tui *tui)
{
    Review *review = &tui->review;
    int index = tui_find_selected_change(review);
    if (review->patch || index < 0) {
        g_clear_pointer(&review->patch, g_strfreev);
        return;
    }
    g_autoptr(SbxError) error = NULL;
    char *patch = sbx_changes_read_patch(review->changes, (gsize)index, tui->cancel, &error);
    if (!patch || !*patch)
        tui_set_message(tui, "%s", patch ? "A folder has no lines" : sbx_error_get_message(error));
    else
        review->patch = g_strsplit(g_strdelimit(patch, "\t", ' '), "\n", -1);
    review->patch_top = 0;
    sbx_free(patch);
}

#include "policy/marks.h"

static void reopen(SbxMarkState *state, SbxMarksHere *here, const SbxMark *mark)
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
static void hide(SbxMarkState *state, SbxMarksHere *here, const SbxMark *mark)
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

void sbx_mark_apply(SbxMarkState *state, SbxMarksHere *here, const SbxMark *mark)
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

gboolean sbx_mark_state_is_hidden(const SbxMarkState *state)
{
    return state->hidden || state->hidden_by_project || state->is_private;
}

gboolean sbx_mark_state_is_writable(const SbxMarkState *state)
{
    return state->granted && !state->denied && !state->in_read_only_share;
}

/* A rename is decided for both names, and that of a folder also for all that is in it. */
#include <errno.h>
#include <stdio.h>

#include "base/file.h"
#include "held/listing.h"
#include "held/stage.h"
#include "programs/keeper/covers.h"
#include "programs/keeper/gate-private.h"

typedef struct {
    SbxTarget from;
    SbxTarget to;
    mode_t mode;
    GArray *tree;      /* what is in a folder */
    gboolean captures; /* Something in it is held at its new place, and was not at the old one. */
} Move;

static void clear_move(Move *move)
{
    g_clear_pointer(&move->tree, g_array_unref);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Move, clear_move)

static char *dup_inner(const Move *move, const SbxTarget *side, guint index)
{
    const char *path = g_array_index(move->tree, SbxFound, index).path;
    return sbx_path_join(side->path, sbx_relative_strip(path, move->from.relative));
}

static int check_inner(Move *move, guint index, gboolean leads_to_held)
{
    SbxFileOutcome outcome = SBX_OUTCOME_GO_AHEAD;
    mode_t type = g_array_index(move->tree, SbxFound, index).type;
    g_autofree char *old_path = dup_inner(move, &move->from, index);
    g_autofree char *new_path = dup_inner(move, &move->to, index);
    if (strlen(new_path) >= PATH_MAX)
        return ENAMETOOLONG;
    SbxTarget old = sbx_target_decide(old_path, sbx_use_to_place(type) | SBX_USE_UNNAME);
    sbx_targets_assume_move(move->from.path, move->to.path);
    SbxTarget new = sbx_target_decide(new_path, sbx_use_to_place(type));
    sbx_targets_assume_move(NULL, NULL);
    int failure = sbx_gate_check(&old, &outcome);
    failure = failure ? failure : sbx_gate_check(&new, &outcome);
    if (failure || outcome == SBX_OUTCOME_OWN)
        return failure ? failure : EBUSY;
    move->captures |=
        new.verdict.effect == SBX_FILE_HOLD &&
        (old.verdict.effect != SBX_FILE_HOLD || old.verdict.reason != new.verdict.reason ||
         (leads_to_held && new.verdict.reason == SBX_HELD_AS_EXECUTED));
    /* A program that then copies and removes each file gets each one decided. */
    return old.verdict.reason == SBX_HELD_BY_CHOICE && !move->from.is_held ? EXDEV : 0;
}

static int check_tree(Move *move)
{
    if (!S_ISDIR(move->mode))
        return 0;
    move->tree = sbx_overlay_list(move->from.holds, move->from.relative, TRUE);
    int failure = move->tree ? 0 : errno;
    /* A folder such as .claude changes what the files in it mean. */
    gboolean leads_to_held =
        sbx_target_decide(move->to.path, SBX_USE_CHANGE | SBX_USE_SYMLINK).is_held &&
        !strstr(move->to.path, "/.git");
    for (guint i = 0; move->tree && !failure && i < move->tree->len; i++)
        failure = check_inner(move, i, leads_to_held);
    return failure;
}

static int plan(Move *move, const char *from, const char *to, SbxFileOutcome *outcome)
{
    SbxFileOutcome others = SBX_OUTCOME_GO_AHEAD;
    move->from = sbx_target_decide(from, SBX_USE_CHANGE);
    move->mode = sbx_target_get_mode(&move->from);
    move->from = sbx_target_decide(from, SBX_USE_CHANGE | SBX_USE_UNNAME |
                                             (S_ISDIR(move->mode) ? SBX_USE_FOLDER : 0));
    move->to = sbx_target_decide(to, sbx_use_to_place(move->mode) | SBX_USE_UNNAME);
    if (!move->mode && sbx_target_is_writable(&move->from))
        return ENOENT;
    int failure = sbx_gate_check(&move->from, outcome);
    failure = failure ? failure : sbx_gate_check(&move->to, &others);
    if (failure || *outcome == SBX_OUTCOME_OWN || others == SBX_OUTCOME_OWN)
        return failure ? failure : *outcome == others ? 0 : EXDEV;
    const char *first = move->from.holds->root->path;
    const char *second = move->to.holds->root->path;
    if (!sbx_path_is_within(first, second) && !sbx_path_is_within(second, first))
        return EXDEV;
    return sbx_path_is_within(to, from) ? EINVAL : check_tree(move);
}

static gboolean has_holds(const SbxTarget *target)
{
    return target->is_held || (sbx_holds_exist(target->holds) &&
                               sbx_holds_look(target->holds, target->relative, NULL));
}

static gboolean is_plain(const Move *move)
{
    if (!S_ISDIR(move->mode))
        return !move->from.is_held && !move->to.is_held;
    return !move->captures && !has_holds(&move->from) && !has_holds(&move->to);
}

static int keep_both_sides(const Move *move, SbxKeep at_target)
{
    int failure = sbx_gate_keep(&move->from, SBX_KEEP_FOR_MOVE);
    failure = failure ? failure : sbx_gate_keep(&move->to, at_target);
    for (guint i = 0; !failure && move->tree && i < 2 * move->tree->len; i++) {
        g_autofree char *path = dup_inner(move, i % 2 ? &move->to : &move->from, i / 2);
        SbxTarget inner = sbx_target_locate(path);
        failure = sbx_gate_keep(&inner, SBX_KEEP_FOR_MOVE);
    }
    return failure;
}

/* What the kernel would say, for a rename that it does not get to see as it is. */
static int check_replacement(const Move *move, guint32 flags)
{
    mode_t replaced = sbx_overlay_get_mode(move->to.holds, move->to.relative);
    if (move->from.holds != move->to.holds)
        return EXDEV;
    if (!replaced || flags & RENAME_NOREPLACE)
        return replaced ? EEXIST : 0;
    if (S_ISDIR(replaced) != S_ISDIR(move->mode))
        return S_ISDIR(replaced) ? EISDIR : ENOTDIR;
    g_autoptr(GArray) entries = sbx_overlay_list(move->to.holds, move->to.relative, FALSE);
    return entries && entries->len > 0 ? ENOTEMPTY : 0;
}

static gboolean strands_writer(const SbxWorkRoot *root, const char *from, const char *to)
{
    g_auto(SbxVersion) copy = SBX_NO_VERSION;
    return sbx_version_read(&copy, root->private_fd, from) && sbx_version_is_being_written(&copy) &&
           sbx_target_decide(to, SBX_USE_CHANGE).verdict.effect == SBX_FILE_PASS;
}

/* From another mount only a copy reaches the host, and it would miss the later writes. */
static int check_writers(const Move *move)
{
    const SbxWorkRoot *root = move->from.holds->root;
    struct statx files;
    struct statx copies;
    if (statx(root->fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &files) < 0 ||
        statx(root->private_fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &copies) < 0 ||
        (files.stx_mnt_id == copies.stx_mnt_id && files.stx_dev_minor == copies.stx_dev_minor))
        return 0;
    for (guint i = 0; move->tree && i < move->tree->len; i++) {
        g_autofree char *to = dup_inner(move, &move->to, i);
        if (strands_writer(root, g_array_index(move->tree, SbxFound, i).path, to))
            return EXDEV;
    }
    return strands_writer(root, move->from.relative, move->to.path) ? EXDEV : 0;
}

static int move_folder_with_holds(const SbxOverlay *overlay, Move *move)
{
    SbxHolds *holds = overlay->holds;
    const char *from = move->from.relative;
    const char *to = move->to.relative;
    g_auto(SbxPlace) source = SBX_NO_PLACE;
    g_auto(SbxPlace) target = SBX_NO_PLACE;
    int failure = has_holds(&move->to) ? sbx_gate_remove_emptied(overlay, to) : 0;
    sbx_covers_remove(move->from.path);
    sbx_holds_announce(holds, from);
    if (failure || !sbx_unstage(holds, from))
        return failure ? failure : errno;
    g_array_unref(move->tree);
    move->tree = sbx_list_beneath(holds->root->fd, from, TRUE);
    failure = move->tree ? keep_both_sides(move, SBX_KEEP_FOR_REMOVAL) : errno;
    if (!failure && (!sbx_place_open(&source, holds->root->fd, from, FALSE) ||
                     !sbx_place_open(&target, holds->root->fd, to, FALSE) ||
                     renameat(source.folder, source.name, target.folder, target.name) < 0))
        failure = errno;
    return failure ? failure : sbx_overlay_follow_folder(overlay, from, to);
}

/* Otherwise it would look as if the host had removed them, and the held file with them. */
static int release_folders(const SbxOverlay *overlay, const char *held)
{
    g_autofree char *folder = sbx_target_find_missing_folder(overlay->holds, held);
    if (!folder)
        return 0;
    SbxVersion version = {{sbx_overlay_get_mode(overlay->holds, folder)}, .fd = -1};
    int failure = sbx_overlay_write_host(overlay, folder, &version);
    return failure || !S_ISDIR(version.stamp.mode) ? failure : release_folders(overlay, held);
}

/* Gives the host what is not held at its new place. */
static int release_rest(const SbxOverlay *overlay, const SbxTarget *to)
{
    g_autoptr(GArray) moved = sbx_holds_list(overlay->holds, to->relative);
    int failure = 0;
    for (guint i = 0; !failure && i < moved->len; i++) {
        const SbxFound *found = &g_array_index(moved, SbxFound, i);
        g_autofree char *path = sbx_path_join(overlay->holds->root->path, found->path);
        SbxFileVerdict verdict = sbx_target_decide(path, sbx_use_to_place(found->type)).verdict;
        failure = (verdict.effect == SBX_FILE_PASS ? sbx_overlay_let_go
                                                   : release_folders)(overlay, found->path);
    }
    return failure;
}

static int move_held(Move *move, guint32 flags)
{
    SbxOverlay overlay;
    int failure = sbx_gate_begin_held(&move->to, &overlay);
    if (failure)
        return failure;
    overlay.is_chosen |= move->from.verdict.reason == SBX_HELD_BY_CHOICE;
    /* Under another sandbox's rule, a name can be held without a verdict of ours. */
    gboolean stays_held = move->to.is_held && move->to.verdict.effect != SBX_FILE_HOLD;
    failure = check_replacement(move, flags);
    failure = failure || stays_held ? failure : check_writers(move);
    if (!failure && (move->from.is_held || move->to.is_held || move->captures))
        failure =
            sbx_overlay_move(&overlay, move->from.relative, move->from.is_held, move->to.relative);
    else if (!failure)
        failure = move_folder_with_holds(&overlay, move);
    if (!failure && !stays_held)
        failure = release_rest(&overlay, &move->to);
    return sbx_gate_end_held(&move->to, failure);
}

int sbx_gate_admit_rename(const SbxFileChange *change, SbxFileOutcome *outcome)
{
    g_auto(Move) move = {0};
    g_auto(Move) back = {0};
    gboolean exchanges = (change->flags & RENAME_EXCHANGE) != 0;
    if (change->flags & ~(guint32)(RENAME_EXCHANGE | RENAME_NOREPLACE))
        return EINVAL;
    if (g_str_equal(change->path, change->other)) {
        *outcome = SBX_OUTCOME_IGNORED;
        return change->flags & RENAME_NOREPLACE ? EEXIST : 0;
    }
    int failure = plan(&move, change->path, change->other, outcome);
    if (!failure && exchanges && *outcome != SBX_OUTCOME_OWN)
        failure = plan(&back, change->other, change->path, outcome);
    if (failure || *outcome == SBX_OUTCOME_OWN)
        return failure;
    if (!exchanges && is_plain(&move))
        return keep_both_sides(&move, SBX_KEEP_FOR_REMOVAL);
    if (!exchanges) {
        *outcome = SBX_OUTCOME_DONE;
        return move_held(&move, change->flags);
    }
    if (!is_plain(&move) || !is_plain(&back))
        return EINVAL;
    failure = keep_both_sides(&move, SBX_KEEP_FOR_MOVE);
    return failure ? failure : keep_both_sides(&back, SBX_KEEP_FOR_MOVE);
}

#include "programs/keeper/gate.h"

#include <errno.h>
#include <unistd.h>

#include "held/listing.h"
#include "held/stage.h"
#include "programs/keeper/covers.h"
#include "programs/keeper/gate-private.h"
#include "programs/keeper/notices.h"
#include "programs/keeper/release/release.h"
#include "programs/keeper/release/tips.h"
#include "programs/keeper/runs.h"

/* A process sandbox would leave an empty one on the host, at which git gives up. */
static gboolean is_stray_commondir(const SbxTarget *target)
{
    return target->verdict.effect == SBX_FILE_HOLD &&
           target->verdict.reason == SBX_HELD_AS_GIT_COMMONDIR &&
           !g_regex_match_simple("/worktrees/[^/]+/commondir$", target->path, G_REGEX_RAW, 0);
}

/* A program of the host's is at work on it. */
static gboolean is_hosts_draft(const SbxTarget *target)
{
    g_auto(SbxVersion) host = SBX_NO_VERSION;
    return target->verdict.effect == SBX_FILE_HOLD && target->verdict.reason == SBX_HELD_AS_DRAFT &&
           sbx_holds_look(target->holds, target->relative, NULL) == SBX_PRIVATE_NONE &&
           sbx_stage_read_host(target->holds, target->relative, &host) && host.stamp.mode;
}

int sbx_gate_check(SbxTarget *target, SbxFileOutcome *outcome)
{
    if (is_hosts_draft(target))
        return EEXIST;
    if (is_stray_commondir(target))
        target->verdict = (SbxFileVerdict){SBX_FILE_REFUSE};
    if (sbx_target_is_writable(target))
        return 0;
    int failure = target->verdict.effect == SBX_FILE_OWN ? 0 : sbx_refuse(target);
    /* The kernel refuses this too, and knows better which error comes first. */
    if (failure && !(keeper.jail && target->verdict.effect == SBX_FILE_READ_ONLY))
        return failure;
    *outcome = SBX_OUTCOME_OWN;
    return 0;
}

int sbx_gate_keep(const SbxTarget *target, SbxKeep why)
{
    SbxSite site = sbx_target_get_site(target);
    sbx_tips_note_before(&site);
    /* A checkout can make a removal harmless that was held before it. */
    if (g_str_has_suffix(target->path, "/index") && strstr(target->path, "/.git/"))
        sbx_release_note_change(target->holds);
    int failure = sbx_runs_keep(&site, why);
    return failure ? sbx_refuse_unkept(target, failure) : 0;
}

int sbx_gate_begin_held(const SbxTarget *target, SbxOverlay *overlay)
{
    SbxSite site = sbx_target_get_site(target);
    sbx_tips_note_before(&site);
    *overlay = (SbxOverlay){target->holds, sbx_runs_get_recorder(),
                            target->verdict.reason == SBX_HELD_BY_CHOICE};
    return sbx_holds_lock(target->holds, sbx_keeper_wait(), NULL) ? 0 : errno;
}

int sbx_gate_end_held(const SbxTarget *target, int failure)
{
    sbx_covers_follow(target->holds);
    sbx_holds_unlock(target->holds);
    sbx_release_note_change(target->holds);
    return failure == EDQUOT || failure == ENOSPC ? sbx_refuse_unkept(target, failure) : failure;
}

static int check_empty(const SbxHolds *holds, const char *path)
{
    g_autoptr(GArray) entries = sbx_overlay_list(holds, path, FALSE);
    return !entries ? errno : entries->len > 0 ? ENOTEMPTY : 0;
}

int sbx_gate_remove_emptied(const SbxOverlay *overlay, const char *path)
{
    int failure = check_empty(overlay->holds, path);
    g_autoptr(GArray) held = sbx_holds_list(overlay->holds, path);
    for (guint i = 0; !failure && i < held->len; i++)
        if (sbx_holds_has_conflict(overlay->holds, g_array_index(held, SbxFound, i).path))
            failure = ENOTEMPTY;
    failure = failure ? failure : sbx_overlay_write_host(overlay, path, &SBX_NO_VERSION);
    return failure ? failure : sbx_overlay_discard(overlay, path);
}

gboolean sbx_gate_has_chosen_holds(const SbxTarget *target)
{
    g_autoptr(GArray) held = sbx_holds_list(target->holds, target->relative);
    for (guint i = 0; i < held->len; i++) {
        g_auto(SbxBase) base = SBX_NO_BASE;
        if (sbx_holds_read_base(target->holds, g_array_index(held, SbxFound, i).path, &base) &&
            base.is_chosen)
            return TRUE;
    }
    return FALSE;
}

static int make_held(const SbxOverlay *overlay, const char *path, const SbxFileChange *change)
{
    const char *content = S_ISLNK(change->mode) ? change->other : "";
    /* Nothing could connect to the private copy of a socket. */
    if (!S_ISREG(change->mode) && !S_ISDIR(change->mode) && !S_ISLNK(change->mode) &&
        !S_ISFIFO(change->mode))
        return EPERM;
    g_auto(SbxVersion) version = {{change->mode, getegid(), .mtime = g_get_real_time() * 1000},
                                  g_bytes_new(content, strlen(content)),
                                  .fd = -1};
    return sbx_overlay_put(overlay, path, &version);
}

/* A private copy has one name, so that the history sees each change to it. */
static int link_held(const SbxOverlay *overlay, const char *path, const SbxTarget *source)
{
    g_auto(SbxVersion) version = SBX_NO_VERSION;
    const SbxHolds *holds = source->holds;
    gboolean is_private = source->is_held && sbx_holds_look(holds, source->relative, NULL);
    if (!sbx_version_read(&version, is_private ? holds->root->private_fd : holds->root->fd,
                          source->relative))
        return errno;
    return sbx_overlay_put(overlay, path, &version);
}

static int change_held(const SbxOverlay *overlay, const SbxTarget *target, const SbxTarget *source,
                       const SbxFileChange *change)
{
    const char *path = target->relative;
    mode_t mode = sbx_overlay_get_mode(target->holds, path);
    gboolean makes = change->operation == SBX_OP_MAKE || change->operation == SBX_OP_LINK;
    if (makes ? mode : !mode)
        return makes ? EEXIST : ENOENT;
    switch (change->operation) {
    case SBX_OP_MAKE:
        return make_held(overlay, path, change);
    case SBX_OP_LINK:
        return link_held(overlay, path, source);
    case SBX_OP_REMOVE:
        return S_ISDIR(mode) ? EISDIR : sbx_overlay_remove(overlay, path);
    case SBX_OP_REMOVE_FOLDER: {
        int failure = S_ISDIR(mode) ? check_empty(target->holds, path) : ENOTDIR;
        return failure ? failure : sbx_overlay_remove(overlay, path);
    }
    default:
        if (change->operation == SBX_OP_SET_MODE && S_ISDIR(mode) &&
            !sbx_stage_show_mode(target->holds, path, change->mode))
            return errno;
        return sbx_overlay_copy_up(overlay, path);
    }
}

/* Only a folder's entries are held, so one that the host has stays the host's. */
static gboolean is_hosts_folder(const SbxTarget *target, const SbxFileChange *change, mode_t mode)
{
    g_auto(SbxVersion) host = SBX_NO_VERSION;
    return S_ISDIR(mode) && change->operation <= SBX_OP_SET_ATTRIBUTES &&
           sbx_stage_read_host(target->holds, target->relative, &host) && S_ISDIR(host.stamp.mode);
}

static int remove_folder_with_holds(SbxTarget *target)
{
    SbxOverlay overlay;
    gboolean is_chosen = sbx_gate_has_chosen_holds(target);
    int failure = sbx_gate_begin_held(target, &overlay);
    if (failure)
        return failure;
    overlay.is_chosen = is_chosen;
    failure = is_chosen && keeper.jail ? ENOTEMPTY : check_empty(target->holds, target->relative);
    if (!failure)
        failure =
            (is_chosen ? sbx_overlay_remove : sbx_gate_remove_emptied)(&overlay, target->relative);
    return sbx_gate_end_held(target, failure);
}

static SbxKeep find_keep(SbxFileOperation operation)
{
    return operation <= SBX_OP_SET_TIMES        ? SBX_KEEP_FOR_WRITE
           : operation <= SBX_OP_SET_ATTRIBUTES ? SBX_KEEP_FOR_MODE
           : operation >= SBX_OP_REMOVE         ? SBX_KEEP_FOR_REMOVAL
                                                : SBX_KEEP_FOR_MOVE;
}

/* A second name must not be a way around the rules on the first. */
static int admit_source(const SbxFileChange *change, const SbxTarget *target, SbxTarget *source)
{
    if (!*change->other)
        return target->is_held ? EXDEV : 0;
    if (!sbx_target_is_writable(source) || source->holds != target->holds ||
        (source->is_held && !target->is_held))
        return EXDEV;
    SbxSite site = sbx_target_get_site(source);
    SbxSite link = sbx_target_get_site(target);
    sbx_aliases_note_link(sbx_runs_get_aliases(), &site, &link);
    return S_ISDIR(sbx_target_get_mode(source)) ? EPERM : 0;
}

/* A change to a file reaches it under all its names, so the rules on each of them count. */
static int check_aliases(const SbxTarget *target)
{
    SbxSite site = sbx_target_get_site(target);
    g_autoptr(GPtrArray) names = sbx_aliases_list(sbx_runs_get_aliases(), &site);
    if (!names)
        return errno;
    for (guint i = 0; i < names->len; i++) {
        g_autofree char *path = sbx_site_dup_path(names->pdata[i]);
        SbxTarget alias = sbx_target_decide(path, SBX_USE_CHANGE);
        if (alias.is_held || !sbx_target_is_writable(&alias))
            return sbx_refuse_alias(target, &alias);
    }
    return 0;
}

static SbxFileUse find_use(const SbxFileChange *change, const SbxTarget *source)
{
    switch (change->operation) {
    case SBX_OP_MAKE:
        return sbx_use_to_place(change->mode) | SBX_USE_NEW;
    case SBX_OP_LINK:
        return sbx_use_to_place(source->path ? sbx_target_get_mode(source) : S_IFREG);
    case SBX_OP_REMOVE:
        return SBX_USE_CHANGE | SBX_USE_UNNAME;
    case SBX_OP_REMOVE_FOLDER:
        return SBX_USE_CHANGE | SBX_USE_UNNAME | SBX_USE_FOLDER;
    default:
        return SBX_USE_CHANGE;
    }
}

static int admit_held(SbxTarget *target, const SbxTarget *source, const SbxFileChange *change,
                      SbxFileOutcome *outcome)
{
    SbxOverlay overlay;
    mode_t mode = sbx_target_get_mode(target);
    if (is_hosts_folder(target, change, mode)) {
        if (target->verdict.reason != SBX_HELD_BY_CHOICE)
            return sbx_gate_keep(target, SBX_KEEP_FOR_MODE);
        *outcome = SBX_OUTCOME_IGNORED;
        return change->operation == SBX_OP_SET_MODE && (change->mode ^ mode) & ACCESSPERMS ? EPERM
                                                                                           : 0;
    }
    *outcome = SBX_OUTCOME_DONE;
    int failure = sbx_gate_begin_held(target, &overlay);
    return failure ? failure
                   : sbx_gate_end_held(target, change_held(&overlay, target, source, change));
}

int sbx_gate_admit(const SbxFileChange *change, SbxFileOutcome *outcome)
{
    SbxFileOperation operation = change->operation;
    *outcome = SBX_OUTCOME_GO_AHEAD;
    if (operation == SBX_OP_RENAME)
        return sbx_gate_admit_rename(change, outcome);
    SbxTarget source = operation == SBX_OP_LINK && *change->other
                           ? sbx_target_decide(change->other, SBX_USE_CHANGE)
                           : (SbxTarget){0};
    SbxFileUse use = find_use(change, &source);
    SbxTarget target = sbx_target_decide(change->path, use);
    /* Some names, such as .git, are held only when they are no folders. */
    if (operation <= SBX_OP_SET_ATTRIBUTES && target.is_held &&
        S_ISDIR(sbx_target_get_mode(&target)))
        target = sbx_target_decide(change->path, use | SBX_USE_FOLDER);
    int failure = sbx_gate_check(&target, outcome);
    if (failure || *outcome == SBX_OUTCOME_OWN || operation == SBX_OP_MAKE_NAMELESS)
        return failure ? failure : target.is_held ? EOPNOTSUPP : 0;
    if (operation == SBX_OP_LINK && (failure = admit_source(change, &target, &source)))
        return failure;
    if (target.is_held)
        return admit_held(&target, &source, change, outcome);
    if (operation == SBX_OP_REMOVE_FOLDER && sbx_holds_exist(target.holds) &&
        sbx_holds_look(target.holds, target.relative, NULL) == SBX_PRIVATE_FOLDER) {
        *outcome = SBX_OUTCOME_DONE;
        return remove_folder_with_holds(&target);
    }
    failure = sbx_gate_keep(&target, find_keep(operation));
    /* Git renews the times of objects that it shares with a clone, which is not worth a search. */
    gboolean renews_object = operation == SBX_OP_SET_TIMES && strstr(target.path, ".git/objects/");
    return failure || operation > SBX_OP_SET_ATTRIBUTES || renews_object ? failure
                                                                         : check_aliases(&target);
}

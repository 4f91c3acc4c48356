#include "programs/keeper/target.h"

#include "base/fd.h"
#include "base/file.h"
#include "held/overlay.h"
#include "held/stage.h"
#include "programs/keeper/discovery.h"

static const char *moved_from;
static const char *moved_to;

void sbx_targets_assume_move(const char *from, const char *to)
{
    moved_from = from;
    moved_to = to;
}

SbxTarget sbx_target_locate(const char *path)
{
    SbxHolds *holds = sbx_path_find_above(keeper.by_path, path);
    return (SbxTarget){path, .holds = holds,
                       .relative = holds ? sbx_relative_strip(path, holds->root->path) : NULL};
}

static SbxGitHead find_head(const char *folder, void *unused)
{
    const char *rest = moved_to ? sbx_relative_strip(folder, moved_to) : NULL;
    g_autofree char *path =
        rest ? g_build_filename(moved_from, rest, "HEAD", NULL) : sbx_path_join(folder, "HEAD");
    SbxTarget head = sbx_target_locate(path);
    g_auto(SbxVersion) host = SBX_NO_VERSION;
    if (!head.holds)
        return access(path, F_OK) == 0 ? SBX_HEAD_ON_HOST : SBX_HEAD_ABSENT;
    if (!sbx_stage_read_host(head.holds, head.relative, &host))
        return SBX_HEAD_HELD;
    if (host.stamp.mode && !S_ISDIR(host.stamp.mode))
        return SBX_HEAD_ON_HOST;
    return sbx_holds_look(head.holds, head.relative, NULL) == SBX_PRIVATE_FILE ? SBX_HEAD_HELD
                                                                               : SBX_HEAD_ABSENT;
}

static gboolean may_ignore_case(const char *path, void *unused)
{
    g_autofree char *folder = g_strdup(path);
    for (char *slash = NULL; (slash = strrchr(folder, '/')) && slash > folder;) {
        *slash = '\0';
        SbxTarget place = sbx_target_locate(folder);
        sbx_autofd int fd = place.holds
                                ? sbx_open_beneath(place.holds->root->fd, place.relative, O_PATH)
                                : sbx_path_open(folder);
        if (fd >= 0)
            return sbx_folder_may_ignore_case(fd);
    }
    return FALSE;
}

/* Returns the path itself or its folder, if that is private and has no folder of the host's. */
static char *find_private(const SbxTarget *target)
{
    g_auto(SbxVersion) host = SBX_NO_VERSION;
    g_autofree char *folder = sbx_relative_dup_folder(target->relative);
    SbxPrivateKind kind = sbx_holds_look(target->holds, target->relative, NULL);
    const char *nearest = kind ? target->relative : folder;
    return kind == SBX_PRIVATE_FILE || kind == SBX_PRIVATE_REMOVED ||
                   ((kind || (*folder && sbx_holds_look(target->holds, folder, NULL))) &&
                    sbx_stage_read_host(target->holds, nearest, &host) && !S_ISDIR(host.stamp.mode))
               ? g_strdup(nearest)
               : NULL;
}

/* What is held stays so, whatever takes its name. A process sandbox does not see what was held by
 * another sandbox's choice, which may be more than it could mount. */
static gboolean is_private_already(const SbxTarget *target)
{
    g_auto(SbxBase) base = SBX_NO_BASE;
    g_autofree char *path = target->holds->fd < 0 ? NULL : find_private(target);
    return path &&
           !(keeper.jail && sbx_holds_read_base(target->holds, path, &base) && base.is_chosen);
}

SbxTarget sbx_target_decide(const char *path, SbxFileUse use)
{
    static const SbxFileFacts facts = {find_head, may_ignore_case};
    SbxTarget target = sbx_target_locate(path);
    if (use && target.holds)
        sbx_discover(target.holds->root, target.relative);
    target.verdict = *path == '/' ? sbx_file_rules_decide(keeper.rules, path, use, &facts)
                                  : (SbxFileVerdict){SBX_FILE_OWN};
    if (!use || !sbx_target_is_writable(&target))
        return target;
    if (!target.holds)
        target.verdict = (SbxFileVerdict){SBX_FILE_READ_ONLY};
    else if (target.verdict.effect == SBX_FILE_HOLD)
        sbx_holds_exist(target.holds);
    target.is_held =
        target.holds && (target.verdict.effect == SBX_FILE_HOLD || is_private_already(&target));
    return target;
}

SbxFileUse sbx_use_to_place(mode_t mode)
{
    return SBX_USE_CHANGE | (S_ISDIR(mode) ? SBX_USE_FOLDER : S_ISLNK(mode) ? SBX_USE_SYMLINK : 0);
}

mode_t sbx_target_get_mode(const SbxTarget *target)
{
    struct stat info;
    if (!target->holds)
        return lstat(target->path, &info) == 0 ? info.st_mode : 0;
    /* In a process sandbox, what it does not hold itself is as the host has it. */
    if (keeper.jail && !target->is_held)
        return sbx_stat_beneath(target->holds->root->fd, target->relative, &info) ? info.st_mode
                                                                                  : 0;
    return sbx_overlay_get_mode(target->holds, target->relative);
}

char *sbx_target_find_missing_folder(const SbxHolds *holds, const char *relative)
{
    for (const char *end = relative; (end = strchr(end, '/')); end++) {
        g_autofree char *folder = g_strndup(relative, (gsize)(end - relative));
        g_auto(SbxVersion) host = SBX_NO_VERSION;
        if (!sbx_stage_read_host(holds, folder, &host) || host.stamp.mode)
            continue;
        g_autofree char *path = sbx_path_join(holds->root->path, folder);
        SbxFileVerdict verdict = sbx_target_decide(path, sbx_use_to_place(S_IFLNK)).verdict;
        return verdict.effect == SBX_FILE_PASS || verdict.reason == SBX_HELD_AS_GIT_POINTER
                   ? g_steal_pointer(&folder)
                   : NULL;
    }
    return NULL;
}

/* The small files that tell git where a repository is. */
#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "held/stage.h"
#include "programs/keeper/release/release-private.h"

#define COMMONDIR "../..\n"

enum {
    SETTINGS_MAX = 1 << 20
};

static char *dup_text(GBytes *bytes)
{
    gsize size = 0;
    const char *text = bytes ? g_bytes_get_data(bytes, &size) : NULL;
    return size > 0 && size < PATH_MAX && !memchr(text, 0, size) ? g_strndup(text, size) : NULL;
}

/* It must lead to the git folder around it, whose own files are held. */
static gboolean is_harmless_commondir(const char *path, GBytes *content)
{
    g_autofree char *text = dup_text(content);
    return g_strcmp0(text, COMMONDIR) == 0 &&
           sbx_text_matches(path, ".*\\.git/(modules/.+/)?worktrees/[^/]+/commondir");
}

/* The file is written anew, so that no name or descriptor from before still leads to it. */
static gboolean check_sibling(const SbxCandidate *head, const char *folder, const char *name)
{
    const SbxHolds *holds = head->overlay->holds;
    g_autofree char *relative = sbx_relative_join(folder, name);
    g_autofree char *path = sbx_path_join(holds->root->path, relative);
    g_auto(SbxVersion) version = SBX_NO_VERSION;
    if (!sbx_stage_read_host(holds, relative, &version) || !version.stamp.mode)
        return !version.stamp.mode;
    if (version.fd < 0 || sbx_fd_has_writer(version.fd) ||
        !(version.bytes = sbx_version_load(&version, SETTINGS_MAX)))
        return FALSE;
    return (g_str_equal(name, "commondir") ? is_harmless_commondir(path, version.bytes)
                                           : sbx_settings_are_harmless(version.bytes, path)) &&
           sbx_overlay_write_host(head->overlay, relative, &version) == 0;
}

static gboolean has_only_samples(int root, const char *folder)
{
    struct stat info;
    g_autofree char *hooks = sbx_relative_join(folder, "hooks");
    g_autoptr(GArray) all = sbx_list_beneath(root, hooks, FALSE);
    for (guint i = 0; all && i < all->len; i++)
        if (!g_str_has_suffix(g_array_index(all, SbxFound, i).path, ".sample"))
            return FALSE;
    return all && sbx_stat_beneath(root, hooks, &info) && !S_ISLNK(info.st_mode);
}

/* Among a git folder's refs and logs, a HEAD does not count. So no repository may be in there. */
static gboolean has_repository_in(int root, const char *folder, const char *name)
{
    g_autofree char *path = sbx_relative_join(folder, name);
    g_autoptr(GArray) all = sbx_list_beneath(root, path, TRUE);
    for (guint i = 0; all && i < all->len; i++)
        if (sbx_text_is_one_of(sbx_relative_get_name(g_array_index(all, SbxFound, i).path),
                               "objects commondir"))
            return TRUE;
    return !all;
}

static gboolean is_harmless_head(const SbxCandidate *head)
{
    int root = head->overlay->holds->root->fd;
    g_autofree char *folder = sbx_relative_dup_folder(head->relative);
    return has_only_samples(root, folder) && !has_repository_in(root, folder, "logs") &&
           !has_repository_in(root, folder, "refs") && check_sibling(head, folder, "config") &&
           check_sibling(head, folder, "config.worktree") &&
           check_sibling(head, folder, "commondir");
}

/* Git makes these for worktrees and submodules, whose git folders are in another's. */
static gboolean is_harmless_pointer(const SbxCandidate *pointer)
{
    g_autofree char *text = dup_text(pointer->version.bytes);
    if (!text || !sbx_text_matches(text, "gitdir: (\\.\\./)*(?!.*(^|/)\\.\\./)[^\\r\\n]+\\n"))
        return FALSE;
    g_autofree char *folder = g_path_get_dirname(pointer->path);
    g_autofree char *git = g_canonicalize_filename(g_strchomp(text + strlen("gitdir: ")), folder);
    g_autofree char *config = sbx_path_join(git, "config");
    g_autofree char *head = sbx_path_join(git, "HEAD");
    SbxTarget target = sbx_target_decide(config, SBX_USE_CHANGE);
    SbxTarget proof = sbx_target_locate(head);
    g_auto(SbxVersion) version = SBX_NO_VERSION;
    return sbx_text_matches(git, ".*\\.git/(modules|worktrees)/.+") &&
           target.verdict.effect == SBX_FILE_HOLD &&
           sbx_stage_read_host(proof.holds, proof.relative, &version) && version.stamp.mode;
}

gboolean sbx_git_file_is_harmless(const SbxCandidate *candidate)
{
    /* Without one of these, git finds at most a repository that is further up. */
    if (!candidate->version.stamp.mode)
        return !S_ISDIR(candidate->base.version.stamp.mode);
    if (!S_ISREG(candidate->version.stamp.mode) || candidate->has_conflict)
        return FALSE;
    if (candidate->reason == SBX_HELD_AS_GIT_COMMONDIR)
        return is_harmless_commondir(candidate->path, candidate->version.bytes);
    return (candidate->reason == SBX_HELD_AS_GIT_HEAD ? is_harmless_head
                                                      : is_harmless_pointer)(candidate);
}

#include "held/overlay.h"

#include <stdio.h>

#include "held/marks.h"
#include "held/seen.h"
#include "held/stage.h"
#include "ipc/file-change.h"

static int keep(const SbxOverlay *self, gboolean is_private, const char *path, SbxKeep why)
{
    return sbx_recorder_keep_tree(self->recorder, &(SbxSite){self->holds->root, is_private, path},
                                  why);
}

static int keep_one(const SbxOverlay *self, gboolean is_private, const char *path, SbxKeep why)
{
    return sbx_recorder_keep(self->recorder, &(SbxSite){self->holds->root, is_private, path}, why);
}

static int as_failure(gboolean is_done)
{
    return is_done ? 0 : errno;
}

static mode_t get_hosts_mode(const SbxHolds *holds, const char *path)
{
    g_auto(SbxVersion) host = SBX_NO_VERSION;
    sbx_stage_read_host(holds, path, &host);
    return host.stamp.mode;
}

mode_t sbx_overlay_get_mode(const SbxHolds *holds, const char *path)
{
    struct stat info;
    SbxPrivateKind kind = sbx_holds_look(holds, path, &info);
    if (kind == SBX_PRIVATE_NONE && holds->fd < 0)
        return sbx_stat_beneath(holds->root->fd, path, &info) ? info.st_mode : 0;
    if (kind == SBX_PRIVATE_FILE || kind == SBX_PRIVATE_REMOVED)
        return info.st_mode;
    mode_t hosts = get_hosts_mode(holds, path);
    return kind == SBX_PRIVATE_NONE || S_ISDIR(hosts) ? hosts : info.st_mode;
}

GArray *sbx_overlay_list(const SbxHolds *holds, const char *path, gboolean is_deep)
{
    GArray *all = sbx_list_beneath(holds->root->fd, path, is_deep);
    if (!all || sbx_holds_look(holds, path, NULL) != SBX_PRIVATE_FOLDER)
        return all;
    for (guint i = all->len; i-- > 0;)
        if (sbx_holds_look(holds, g_array_index(all, SbxFound, i).path, NULL))
            g_array_remove_index(all, i);
    g_autoptr(GArray) own = sbx_list_beneath(holds->root->private_fd, path, is_deep);
    /* Each folder that has a private entry is private itself, so the order holds. */
    for (guint i = own ? own->len : 0; i-- > 0;) {
        SbxFound *found = &g_array_index(own, SbxFound, i);
        if (sbx_holds_look(holds, found->path, NULL) != SBX_PRIVATE_REMOVED)
            g_array_prepend_vals(all, &(SbxFound){g_steal_pointer(&found->path), found->type}, 1);
    }
    return all;
}

static int note_base(const SbxOverlay *self, const char *path)
{
    g_auto(SbxBase) base = {SBX_NO_VERSION, self->is_chosen};
    sbx_holds_forget_seen(self->holds, path);
    return as_failure(sbx_stage_read_host(self->holds, path, &base.version) &&
                      sbx_holds_write_base(self->holds, path, &base));
}

static int write_private(const SbxOverlay *self, const char *path, const SbxVersion *version)
{
    return as_failure(sbx_version_write(version, self->holds->root->private_fd, path));
}

static int mark_removed(const SbxOverlay *self, const char *path)
{
    g_auto(SbxVersion) mark = {{S_IFLNK | 0777, getegid(), .mtime = g_get_real_time() * 1000},
                               g_bytes_new_static(SBX_HELD_REMOVED, strlen(SBX_HELD_REMOVED)),
                               .fd = -1};
    int failure = keep_one(self, TRUE, path, SBX_KEEP_FOR_REMOVAL);
    return failure ? failure : write_private(self, path, &mark);
}

/* A folder that takes the place of a removed one must not show the host's entries. */
static int hide_hosts_entries(const SbxOverlay *self, const char *folder)
{
    g_autoptr(GArray) entries = sbx_list_beneath(self->holds->root->fd, folder, FALSE);
    int failure = as_failure(entries != NULL);
    for (guint i = 0; entries && !failure && i < entries->len; i++) {
        const char *path = g_array_index(entries, SbxFound, i).path;
        SbxPrivateKind kind = sbx_holds_look(self->holds, path, NULL);
        failure = kind == SBX_PRIVATE_NONE     ? mark_removed(self, path)
                  : kind == SBX_PRIVATE_FOLDER ? hide_hosts_entries(self, path)
                                               : 0;
    }
    return failure;
}

static int make_folder(const SbxOverlay *self, const char *path, mode_t mode)
{
    gboolean replaces = sbx_holds_look(self->holds, path, NULL) != SBX_PRIVATE_NONE;
    int failure = replaces ? as_failure(sbx_unstage(self->holds, path)) : 0;
    failure = failure ? failure : keep_one(self, TRUE, path, SBX_KEEP_FOR_REMOVAL);
    failure = failure ? failure : write_private(self, path, &(SbxVersion){{mode}, .fd = -1});
    if (replaces)
        sbx_holds_announce(self->holds, path);
    return failure || !replaces ? failure : hide_hosts_entries(self, path);
}

static int make_parents(const SbxOverlay *self, const char *path)
{
    g_autofree char *folder = sbx_relative_dup_folder(path);
    if (sbx_holds_look(self->holds, folder, NULL) == SBX_PRIVATE_FOLDER)
        return 0;
    int failure = make_parents(self, folder);
    return failure ? failure : make_folder(self, folder, S_IFDIR | 0755);
}

/* Clears the way for a new private entry. */
static int prepare(const SbxOverlay *self, const char *path)
{
    int failure = make_parents(self, path);
    SbxPrivateKind kind = sbx_holds_look(self->holds, path, NULL);
    if (!failure && (kind == SBX_PRIVATE_NONE || kind == SBX_PRIVATE_FOLDER))
        failure = note_base(self, path);
    failure = failure ? failure : keep(self, TRUE, path, SBX_KEEP_FOR_REMOVAL);
    if (!failure && kind == SBX_PRIVATE_FOLDER)
        failure = as_failure(sbx_unstage(self->holds, path) &&
                             sbx_remove_beneath(self->holds->root->private_fd, path));
    return failure;
}

static int announce(const SbxOverlay *self, const char *path, int failure)
{
    sbx_holds_announce(self->holds, path);
    return failure;
}

int sbx_overlay_put(const SbxOverlay *self, const char *path, const SbxVersion *version)
{
    int failure = prepare(self, path);
    if (!failure)
        failure = S_ISDIR(version->stamp.mode) ? make_folder(self, path, version->stamp.mode)
                                               : write_private(self, path, version);
    return announce(self, path, failure);
}

int sbx_overlay_copy_up(const SbxOverlay *self, const char *path)
{
    if (sbx_holds_look(self->holds, path, NULL) != SBX_PRIVATE_NONE)
        return keep_one(self, TRUE, path, SBX_KEEP_FOR_WRITE);
    g_auto(SbxVersion) host = SBX_NO_VERSION;
    if (!sbx_stage_read_host(self->holds, path, &host))
        return errno;
    return host.stamp.mode ? sbx_overlay_put(self, path, &host) : ENOENT;
}

/* A private folder that is empty, and that the host has too, leads to nothing any more. */
static void tidy_above(const SbxOverlay *self, const char *path)
{
    g_autofree char *folder = sbx_relative_dup_folder(path);
    g_autoptr(GArray) entries = sbx_list_beneath(self->holds->root->private_fd, folder, FALSE);
    if (*folder && entries && entries->len == 0 && S_ISDIR(get_hosts_mode(self->holds, folder)) &&
        keep_one(self, TRUE, folder, SBX_KEEP_FOR_REMOVAL) == 0 &&
        sbx_remove_beneath(self->holds->root->private_fd, folder))
        tidy_above(self, folder);
}

int sbx_overlay_discard(const SbxOverlay *self, const char *path)
{
    if (sbx_holds_look(self->holds, path, NULL) == SBX_PRIVATE_NONE)
        return 0;
    int failure = make_parents(self, path);
    failure = failure ? failure : keep(self, TRUE, path, SBX_KEEP_FOR_REMOVAL);
    if (!failure)
        failure = as_failure(sbx_unstage(self->holds, path) &&
                             sbx_remove_beneath(self->holds->root->private_fd, path));
    tidy_above(self, path);
    return announce(self, path, failure);
}

int sbx_overlay_discard_with_folders(const SbxOverlay *self, const char *path)
{
    int failure = sbx_overlay_discard(self, path);
    g_autofree char *folder = sbx_relative_dup_folder(path);
    g_autoptr(GArray) rest = sbx_list_beneath(self->holds->root->private_fd, folder, FALSE);
    return !failure && *folder && rest && rest->len == 0 &&
                   sbx_holds_look(self->holds, folder, NULL) == SBX_PRIVATE_FOLDER
               ? sbx_overlay_discard_with_folders(self, folder)
               : failure;
}

int sbx_overlay_remove(const SbxOverlay *self, const char *path)
{
    if (!get_hosts_mode(self->holds, path))
        return sbx_overlay_discard(self, path);
    int failure = prepare(self, path);
    return announce(self, path, failure ? failure : mark_removed(self, path));
}

/* Leaves a private tree that has all that the sandbox sees there, and no marks of removals. */
static int copy_all_up(const SbxOverlay *self, const char *path)
{
    g_autoptr(GArray) all = sbx_overlay_list(self->holds, path, TRUE);
    int failure = all ? sbx_overlay_copy_up(self, path) : errno;
    for (guint i = 0; all && !failure && i < all->len; i++)
        failure = sbx_overlay_copy_up(self, g_array_index(all, SbxFound, i).path);
    return failure ? failure : keep(self, TRUE, path, SBX_KEEP_FOR_MOVE);
}

/* `tree` lists what is about to move from below `from` to below `to`. */
static int prepare_below(const SbxOverlay *self, const GArray *tree, const char *from,
                         const char *to, gboolean keeps_bases)
{
    int failure = as_failure(tree != NULL);
    for (guint i = 0; tree && !failure && i < tree->len; i++) {
        const char *old = g_array_index(tree, SbxFound, i).path;
        g_autofree char *path = sbx_relative_join(to, sbx_relative_strip(old, from));
        g_auto(SbxBase) base = SBX_NO_BASE;
        if (!keeps_bases)
            failure = note_base(self, path);
        else if (sbx_holds_read_base(self->holds, old, &base))
            failure = as_failure(sbx_holds_write_base(self->holds, path, &base));
        failure = failure ? failure : keep_one(self, TRUE, path, SBX_KEEP_FOR_REMOVAL);
    }
    return failure;
}

static int drop_marks(const SbxOverlay *self, const GArray *tree, const char *from, const char *to)
{
    for (guint i = 0; i < tree->len; i++) {
        const SbxFound *found = &g_array_index(tree, SbxFound, i);
        g_autofree char *path = sbx_relative_join(to, sbx_relative_strip(found->path, from));
        if (sbx_holds_look(self->holds, path, NULL) == SBX_PRIVATE_REMOVED &&
            !sbx_remove_beneath(self->holds->root->private_fd, path))
            return errno;
    }
    return 0;
}

int sbx_overlay_move(const SbxOverlay *self, const char *from, gboolean is_held, const char *to)
{
    const SbxWorkRoot *root = self->holds->root;
    gboolean is_folder = S_ISDIR(sbx_overlay_get_mode(self->holds, from));
    /* A file keeps its inode if it can, since a program may still be writing to it. */
    gboolean is_private = is_held || sbx_holds_look(self->holds, from, NULL);
    int source = is_private ? root->private_fd : root->fd;
    int failure =
        is_folder ? as_failure(sbx_unstage(self->holds, from) && sbx_unstage(self->holds, to)) : 0;
    if (!failure && !is_held)
        failure = keep(self, FALSE, from, SBX_KEEP_FOR_WRITE);
    if (!failure && is_private)
        failure = copy_all_up(self, from);
    g_autoptr(GArray) tree = sbx_list_beneath(source, from, TRUE);
    failure = failure ? failure : prepare(self, to);
    failure = failure ? failure : prepare_below(self, tree, from, to, FALSE);
    if (failure)
        return announce(self, from, failure);
    if (is_folder)
        sbx_remove_beneath(root->private_fd, to);
    failure = as_failure(sbx_move_beneath(source, from, root->private_fd, to));
    /* Through a name that the host still has, a write to the private copy would reach the host. */
    if (!failure)
        failure = is_private ? drop_marks(self, tree, from, to)
                             : as_failure(sbx_unshare_beneath(root->private_fd, to));
    if (!failure && is_folder)
        failure = hide_hosts_entries(self, to);
    if (!failure && is_held && get_hosts_mode(self->holds, from))
        failure = mark_removed(self, from);
    else if (!failure && is_private)
        failure = as_failure(sbx_unstage(self->holds, from) &&
                             (is_held || sbx_remove_beneath(root->fd, from)));
    tidy_above(self, from);
    return announce(self, to, announce(self, from, failure));
}

int sbx_overlay_follow_folder(const SbxOverlay *self, const char *from, const char *to)
{
    int files = self->holds->root->private_fd;
    if (sbx_holds_look(self->holds, from, NULL) != SBX_PRIVATE_FOLDER)
        return 0;
    g_autoptr(GArray) tree = sbx_list_beneath(files, from, TRUE);
    int failure = keep(self, TRUE, from, SBX_KEEP_FOR_MOVE);
    failure = failure ? failure : make_parents(self, to);
    failure = failure ? failure : keep_one(self, TRUE, to, SBX_KEEP_FOR_REMOVAL);
    failure = failure ? failure : prepare_below(self, tree, from, to, TRUE);
    failure = failure ? failure : as_failure(sbx_move_beneath(files, from, files, to));
    tidy_above(self, from);
    return announce(self, to, announce(self, from, failure));
}

int sbx_overlay_write_host(const SbxOverlay *self, const char *path, const SbxVersion *version)
{
    int root = self->holds->root->fd;
    g_autofree char *folder = sbx_relative_dup_folder(path);
    struct stat info;
    int failure = 0;
    if (*folder && version->stamp.mode && !S_ISDIR(get_hosts_mode(self->holds, folder))) {
        sbx_holds_look(self->holds, folder, &info);
        failure = sbx_overlay_write_host(
            self, folder, &(SbxVersion){{S_IFDIR | (info.st_mode & ACCESSPERMS)}, .fd = -1});
    }
    /* A sandbox that reads the file meanwhile must not find it missing. */
    gboolean replaces = version->stamp.mode && sbx_stage_is_placeholder(self->holds, path);
    if (!failure && !replaces)
        failure = as_failure(sbx_unstage(self->holds, path));
    if (!failure)
        failure = replaces ? keep_one(self, FALSE, path, SBX_KEEP_AS_ABSENT)
                           : keep(self, FALSE, path, SBX_KEEP_FOR_REMOVAL);
    if (failure || !sbx_stat_beneath(root, path, &info))
        return failure ? failure : errno;
    if ((!version->stamp.mode || (S_ISDIR(info.st_mode) && !S_ISDIR(version->stamp.mode))) &&
        !sbx_remove_beneath(root, path))
        return errno;
    if (version->stamp.mode && !sbx_version_write(version, root, path))
        return errno;
    sbx_stage_forget(self->holds, path);
    return announce(self, path, 0);
}

static int give_to_host(const SbxOverlay *self, const char *path, gboolean keeps_writers)
{
    const SbxWorkRoot *root = self->holds->root;
    g_auto(SbxVersion) version = SBX_NO_VERSION;
    SbxPrivateKind kind = sbx_holds_look(self->holds, path, NULL);
    if (kind == SBX_PRIVATE_NONE)
        return 0;
    int failure = make_parents(self, path);
    if (!failure && kind != SBX_PRIVATE_REMOVED)
        failure = as_failure(sbx_version_read(&version, root->private_fd, path));
    failure = failure ? failure : sbx_overlay_write_host(self, path, &version);
    if (!failure && keeps_writers && sbx_version_is_being_written(&version))
        failure = as_failure(sbx_link_beneath(root->private_fd, path, root->fd, path));
    if (!failure)
        sbx_holds_unmark(self->holds, path, &version);
    return failure ? failure : sbx_overlay_discard(self, path);
}

int sbx_overlay_apply(const SbxOverlay *self, const char *path)
{
    return give_to_host(self, path, FALSE);
}

int sbx_overlay_let_go(const SbxOverlay *self, const char *path)
{
    return give_to_host(self, path, TRUE);
}

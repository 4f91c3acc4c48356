/* bubblewrap reads the whole mount table for each mount and takes 9,000 arguments at most, so it
 * cannot apply a large view. Here each mount costs a few system calls. */
#include "programs/mount/mount.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sched.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "programs/mount/mount-private.h"

#define BLANKS "/blanks/"
#define BLANK_FOLDER "folder"
#define BLANK_FILE "file"
#define LOCKED_FILE "locked"

int sbx_clone_tree(int fd, guint64 attributes)
{
    /* Private, or what the host mounts later would arrive writable. */
    struct mount_attr wanted = {.attr_set = attributes, .propagation = MS_PRIVATE};
    const unsigned flags = AT_EMPTY_PATH | AT_RECURSIVE;
    sbx_autofd int tree = fd < 0 ? -1 : open_tree(fd, "", OPEN_TREE_CLONE | flags);
    return tree >= 0 && mount_setattr(tree, "", flags, &wanted, sizeof wanted) == 0
               ? g_steal_fd(&tree)
               : -1;
}

int sbx_clone_from_host(const SbxMounter *work, const char *path, guint64 attributes)
{
    sbx_autofd int source = setns(work->host, CLONE_NEWNS) == 0 ? sbx_path_open(path) : -1;
    sbx_autofd int tree = sbx_clone_tree(source, attributes);
    int saved = errno;
    if (setns(work->jail, CLONE_NEWNS) < 0)
        return -1;
    errno = saved;
    return g_steal_fd(&tree);
}

static int clone_blank(const SbxMounter *work, mode_t type, gboolean quiet)
{
    const char *name = S_ISDIR(type) ? BLANK_FOLDER : quiet ? BLANK_FILE : LOCKED_FILE;
    g_autofree char *path = g_strconcat(work->vault, BLANKS, name, NULL);
    sbx_autofd int blank = sbx_path_open(path);
    return sbx_clone_tree(blank, SBX_MOUNT_READ_ONLY);
}

static int new_file_system(const char *type, const char *option, const char *value)
{
    sbx_autofd int context = fsopen(type, FSOPEN_CLOEXEC);
    if (context < 0 || fsconfig(context, FSCONFIG_SET_STRING, option, value, 0) < 0 ||
        fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    return fsmount(context, FSMOUNT_CLOEXEC,
                   g_str_equal(type, "tmpfs") ? SBX_MOUNT_PLAIN : MOUNT_ATTR_NOSUID);
}

gboolean sbx_attach_tree(int tree, const char *path)
{
    sbx_autofd int target = tree < 0 ? -1 : sbx_path_open(path);
    return target >= 0 &&
           move_mount(tree, "", target, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) == 0;
}

static gboolean seal(int fd)
{
    struct mount_attr wanted = {.attr_set = MOUNT_ATTR_RDONLY};
    return mount_setattr(fd, "", AT_EMPTY_PATH, &wanted, sizeof wanted) == 0;
}

static mode_t type_of(int fd)
{
    struct stat info = {0};
    fstat(fd, &info);
    return info.st_mode & S_IFMT;
}

static gboolean make_parents(const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);
    return g_mkdir_with_parents(parent, 0755) == 0;
}

static gboolean make_place(const char *path, mode_t type)
{
    return make_parents(path) &&
           ((S_ISDIR(type) ? mkdir(path, 0755) : mknod(path, S_IFREG | 0644, 0)) == 0 ||
            errno == EEXIST);
}

char *sbx_read_host_link(const SbxMounter *work, const char *path)
{
    g_autofree char *text =
        setns(work->host, CLONE_NEWNS) == 0 ? g_file_read_link(path, NULL) : NULL;
    return setns(work->jail, CLONE_NEWNS) == 0 ? g_steal_pointer(&text) : NULL;
}

static gboolean copy_link(const SbxMounter *work, const char *path, const char *target)
{
    g_autofree char *text = sbx_read_host_link(work, path);
    return !text || (make_parents(target) && symlink(text, target) == 0);
}

static int prepare_hiding(SbxMounter *work, const SbxViewEntry *entry, gboolean has_contents)
{
    if (has_contents) {
        int folder = new_file_system("tmpfs", "mode", "755");
        int copy = dup(folder);
        g_array_append_val(work->to_seal, copy);
        return folder;
    }
    sbx_autofd int real = setns(work->host, CLONE_NEWNS) == 0 ? sbx_path_open(entry->path) : -1;
    int saved = errno;
    if (setns(work->jail, CLONE_NEWNS) < 0)
        return -1;
    errno = saved;
    return real < 0 ? -1 : clone_blank(work, type_of(real), (entry->flags & SBX_ENTRY_QUIET) != 0);
}

static int prepare(SbxMounter *work, const SbxViewEntry *entry, gboolean has_contents)
{
    const char *source = entry->source ? entry->source : entry->path;
    switch (entry->access) {
    case SBX_VIEW_WRITABLE:
        return sbx_clone_from_host(work, source, SBX_MOUNT_PLAIN);
    case SBX_VIEW_READ_ONLY:
        return sbx_clone_from_host(work, source, SBX_MOUNT_READ_ONLY);
    case SBX_VIEW_DEVICE:
        return sbx_clone_from_host(work, source, MOUNT_ATTR_RDONLY);
    case SBX_VIEW_SCRATCH:
        return new_file_system("tmpfs", "mode", "1777");
    case SBX_VIEW_TERMINALS:
        return new_file_system("devpts", "ptmxmode", "666");
    default:
        return entry->source ? sbx_clone_from_host(work, source, SBX_MOUNT_READ_ONLY)
                             : prepare_hiding(work, entry, has_contents);
    }
}

static gboolean add_entry(SbxMounter *work, const SbxViewEntry *entry, gboolean has_contents)
{
    g_autofree char *target = g_strconcat(work->root, entry->path, NULL);
    if (entry->access >= SBX_VIEW_REBUILT)
        return sbx_rebuilt_add(work, entry);
    if (entry->access == SBX_VIEW_LINK)
        return copy_link(work, entry->path, target);
    sbx_autofd int tree = prepare(work, entry, has_contents);
    if (tree >= 0 && S_ISLNK(type_of(tree))) {
        errno = ELOOP;
        return FALSE;
    }
    return tree >= 0 &&
           (!(entry->flags & SBX_ENTRY_NEEDS_PLACE) || make_place(target, type_of(tree))) &&
           sbx_attach_tree(tree, target);
}

static gboolean holds(const SbxViewEntry *entry, const SbxViewEntry *next)
{
    return next->flags & SBX_ENTRY_NEEDS_PLACE && sbx_path_is_within(next->path, entry->path);
}

/* What has gone is watched for, and what we cannot reach, the jail cannot. */
static gboolean is_harmless_failure(const SbxViewEntry *entry)
{
    /* A name that is missing from a rebuilt folder opens nothing. */
    if (entry->access > SBX_VIEW_REBUILT)
        return errno != ENOSPC;
    return entry->access != SBX_VIEW_WRITABLE &&
           (errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == EACCES);
}

static gboolean fail_entry(const SbxViewEntry *entry, GError **error)
{
    if (errno == ENOSPC)
        return sbx_fail(error, SBX_ERROR_LIMIT,
                        "the file rules need more mounts than the sysctl fs.mount-max allows");
    return sbx_fail_errno(error, "cannot mount %s", entry->path);
}

static gboolean begin(SbxMounter *work, GError **error)
{
    umask(0);
    g_snprintf(work->vault, sizeof work->vault, "%s%s", work->root,
               *work->root ? "-vault" : SBX_JAIL_FOLDER "/vault");
    work->host = unshare(CLONE_NEWNS) == 0 ? open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC) : -1;
    return (work->host >= 0 && setns(work->jail, CLONE_NEWNS) == 0) ||
           sbx_fail_errno(error, "cannot join the jail's mounts");
}

/* Returns a descriptor of the new file system. */
static int mount_empty(const char *folder, const char *name, const char *mode)
{
    g_autofree char *path = g_strconcat(folder, name, NULL);
    sbx_autofd int tree = new_file_system("tmpfs", "mode", mode);
    return make_place(path, S_IFDIR) && sbx_attach_tree(tree, path) ? g_steal_fd(&tree) : -1;
}

static gboolean make_vault(const SbxMounter *work)
{
    sbx_autofd int rebuilt = mount_empty(work->vault, SBX_VAULT_REBUILT, "700");
    sbx_autofd int blanks = mount_empty(work->vault, BLANKS, "700");
    return rebuilt >= 0 && blanks >= 0 && mkdirat(blanks, BLANK_FOLDER, 0755) == 0 &&
           mknodat(blanks, BLANK_FILE, S_IFREG | 0644, 0) == 0 &&
           mknodat(blanks, LOCKED_FILE, S_IFREG, 0) == 0 && seal(blanks) &&
           chmod(work->vault, 0) == 0;
}

gboolean sbx_mount_view(int namespace_fd, const char *root, const SbxView *view, GError **error)
{
    g_autoptr(GArray) to_seal = g_array_new(FALSE, FALSE, sizeof(int));
    SbxMounter work = {.jail = namespace_fd, .root = root, .to_seal = to_seal};
    if (!begin(&work, error))
        return FALSE;
    /* A view below the top has its own file systems, so that it can be taken away again. */
    int tops[] = {*root ? mount_empty(root, "", "755") : sbx_path_open("/"),
                  *root ? mount_empty(work.vault, "", "700") : 0};
    g_array_append_vals(to_seal, tops, *root ? 2 : 1);
    if (tops[0] < 0 || tops[1] < 0 || !make_vault(&work))
        return sbx_fail_errno(error, "cannot prepare the jail's mounts");
    for (guint i = 0; i < view->entries->len; i++) {
        const SbxViewEntry *entry = view->entries->pdata[i];
        gboolean has_contents =
            i + 1 < view->entries->len && holds(entry, view->entries->pdata[i + 1]);
        if (add_entry(&work, entry, has_contents))
            continue;
        /* The places of its contents would be made among the host's files. */
        if (has_contents || !is_harmless_failure(entry))
            return fail_entry(entry, error);
    }
    for (guint i = 0; i < to_seal->len; i++)
        if (!seal(g_array_index(to_seal, int, i)))
            return sbx_fail_errno(error, "cannot make the view read-only");
    return TRUE;
}

static gboolean is_in_place(int fd, const SbxViewEntry *entry)
{
    struct statx info;
    struct statfs system;
    return statx(fd, "", AT_EMPTY_PATH, 0, &info) == 0 && fstatfs(fd, &system) == 0 &&
           info.stx_attributes & STATX_ATTR_MOUNT_ROOT && system.f_flags & ST_RDONLY &&
           (entry->access != SBX_VIEW_HIDDEN || system.f_type == TMPFS_MAGIC);
}

/* The copy is taken from the jail, so that it keeps the guards inside it. */
static gboolean add_guard(const SbxMounter *work, const SbxViewEntry *entry)
{
    g_autofree char *target = g_strconcat(work->root, entry->path, NULL);
    sbx_autofd int fd = sbx_path_open(target);
    if (fd < 0 || is_in_place(fd, entry))
        return fd >= 0;
    sbx_autofd int tree =
        entry->access == SBX_VIEW_HIDDEN
            ? clone_blank(work, type_of(fd), (entry->flags & SBX_ENTRY_QUIET) != 0)
            : sbx_clone_tree(fd, SBX_MOUNT_READ_ONLY);
    return tree >= 0 &&
           move_mount(tree, "", fd, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) == 0;
}

gboolean sbx_mount_more(int namespace_fd, const char *root, const SbxView *view, GError **error)
{
    SbxMounter work = {.jail = namespace_fd, .root = root};
    if (!begin(&work, error))
        return FALSE;
    /* Innermost first, so that programs that are already in a folder see its guards too. */
    for (guint i = view->entries->len; i-- > 0;) {
        const SbxViewEntry *entry = view->entries->pdata[i];
        if (!add_guard(&work, entry) && !is_harmless_failure(entry))
            return fail_entry(entry, error);
    }
    return TRUE;
}

gboolean sbx_mount_refresh(int namespace_fd, const char *root, const SbxView *view, GError **error)
{
    SbxMounter work = {.jail = namespace_fd, .root = root};
    if (!begin(&work, error))
        return FALSE;
    for (guint i = 0; i < view->entries->len; i++) {
        const SbxViewEntry *entry = view->entries->pdata[i];
        /* The host may have changed the name again, which brings another refresh. */
        if (!sbx_rebuilt_replace(&work, entry) && errno == ENOSPC)
            return fail_entry(entry, error);
    }
    return TRUE;
}

gboolean sbx_mount_drop(int namespace_fd, const char *root, const SbxView *view, GError **error)
{
    SbxMounter work = {.jail = namespace_fd, .root = root};
    if (!begin(&work, error))
        return FALSE;
    return (umount2(root, MNT_DETACH) == 0 && umount2(work.vault, MNT_DETACH) == 0) ||
           sbx_fail_errno(error, "cannot unmount the old view");
}

gboolean sbx_mount_lend(int namespace_fd, const char *root, const SbxView *view, GError **error)
{
    SbxMounter work = {.jail = namespace_fd, .root = root};
    if (!begin(&work, error))
        return FALSE;
    for (guint i = 0; i < view->entries->len; i++)
        if (!add_entry(&work, view->entries->pdata[i], FALSE))
            return fail_entry(view->entries->pdata[i], error);
    return TRUE;
}

gboolean sbx_mount_huge_pages(int namespace_fd, const char *root, const SbxView *view,
                              GError **error)
{
    /* The default size is half of the host's memory, and a guest may have more. */
    static const char options[] = "huge=within_size,size=0,mode=700";
    return (setns(namespace_fd, CLONE_NEWNS) == 0 && make_place(root, S_IFDIR) &&
            mount("tmpfs", root, "tmpfs", MS_NOSUID | MS_NODEV | MS_NOEXEC, options) == 0) ||
           sbx_fail_errno(error, "cannot mount memory with huge pages");
}

static gboolean cover(const SbxMounter *work, const SbxViewEntry *entry)
{
    sbx_autofd int tree =
        entry->source ? sbx_clone_from_host(work, entry->source, SBX_MOUNT_READ_ONLY) : -1;
    if (entry->flags & SBX_ENTRY_REPLACES)
        umount2(entry->path, MNT_DETACH | UMOUNT_NOFOLLOW);
    return !entry->source || sbx_attach_tree(tree, entry->path);
}

gboolean sbx_mount_cover(int namespace_fd, const char *root, const SbxView *view, GError **error)
{
    SbxMounter work = {.jail = namespace_fd, .root = root};
    if (!begin(&work, error))
        return FALSE;
    for (guint i = 0; i < view->entries->len; i++)
        if (!cover(&work, view->entries->pdata[i]) && !is_harmless_failure(view->entries->pdata[i]))
            return fail_entry(view->entries->pdata[i], error);
    return TRUE;
}

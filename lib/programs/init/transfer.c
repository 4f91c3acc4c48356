#include "programs/init/transfer.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>

#include "base/error.h"
#include "base/fd.h"
#include "ipc/guest.h"
#include "ipc/tree.h"
#include "programs/init/boot.h"

#define WRITABLE "/run/sbx/writable"
/* The host keeps the time. */
#define STALL_MS ((guint64)G_MAXINT32)

enum {
    /* The host reads these lines only after the files, so they must fit in a pipe. */
    LEFT_OUT_NAMED_MAX = 50
};

static void tell_left_out(const char *text, void *count)
{
    if (++*(guint *)count <= LEFT_OUT_NAMED_MAX)
        g_printerr("%s\n", text);
}

gboolean sbx_transfer_send(const char *path, gboolean follows, GError **error)
{
    char real[PATH_MAX];
    if (faccessat(AT_FDCWD, path, F_OK, follows ? 0 : AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT)
        return sbx_fail(error, SBX_ERROR_NOT_FOUND, "cannot read %s: %s", path,
                        strerrordesc_np(ENOENT));
    if (follows && !realpath(path, real))
        return sbx_fail_errno(error, "cannot read %s", path);
    g_autoptr(SbxTreeSink) sink = sbx_tree_sender_new(STDOUT_FILENO, NULL, STALL_MS);
    guint left_out = 0;
    SbxTreeWalk walk = {sink, sbx_wait_unlimited(NULL), .data = &left_out,
                        .left_out = tell_left_out};
    gboolean is_sent = sbx_tree_walk(&walk, AT_FDCWD, follows ? real : path, error);
    if (left_out > LEFT_OUT_NAMED_MAX)
        g_printerr("%u more sockets, named pipes or devices are left out\n",
                   left_out - LEFT_OUT_NAMED_MAX);
    return is_sent;
}

gboolean sbx_transfer_receive(const char *source, const char *destination, const SbxUser *owner,
                              GError **error)
{
    /* When the client goes, so does the input, and the file that was begun is then removed. */
    (void)signal(SIGHUP, SIG_IGN);
    g_autofree char *name = NULL;
    g_autofree char *folder = sbx_tree_choose_place(source, destination, &name, error);
    if (!folder)
        return FALSE;
    int fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return sbx_fail_errno(error, "cannot open %s", folder);
    g_autoptr(SbxTreeSink) sink = sbx_tree_extractor_new(fd, name, owner->uid, owner->gid);
    return sbx_tree_receive(STDIN_FILENO, sink, NULL, STALL_MS, error);
}

typedef struct {
    SbxTreeSink sink;
    const char *path;
    int fd;
} Rewriter;

static gboolean begin_rewrite(SbxTreeSink *sink, const SbxTreeEntry *entry, GError **error)
{
    Rewriter *self = (Rewriter *)sink;
    struct stat info;
    if (!S_ISREG(entry->mode) || (stat(self->path, &info) == 0 && !S_ISREG(info.st_mode)))
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "cannot write %s: both sides must be regular files", self->path);
    /* The source may be this very file, seen from the host, so it is cut only at the end. */
    self->fd = open(self->path, O_WRONLY | O_CREAT | O_CLOEXEC, entry->mode & ACCESSPERMS);
    if (self->fd >= 0)
        return TRUE;
    return sbx_fail(error, errno == ENOENT ? SBX_ERROR_NOT_FOUND : SBX_ERROR_FAILED,
                    "cannot write %s: %s", self->path, strerrordesc_np(errno));
}

static gboolean write_piece(SbxTreeSink *sink, const void *data, gsize size, GError **error)
{
    Rewriter *self = (Rewriter *)sink;
    return sbx_fd_write_all(self->fd, data, size) ||
           sbx_fail_errno(error, "cannot write %s", self->path);
}

static gboolean end_rewrite(SbxTreeSink *sink, GError **error)
{
    Rewriter *self = (Rewriter *)sink;
    sbx_autofd int fd = g_steal_fd(&self->fd);
    return ftruncate(fd, lseek(fd, 0, SEEK_CUR)) == 0 ||
           sbx_fail_errno(error, "cannot write %s", self->path);
}

gboolean sbx_transfer_rewrite(const char *path, const SbxUser *owner, GError **error)
{
    Rewriter rewriter = {{begin_rewrite, write_piece, end_rewrite}, path, -1};
    if (owner->groups && !sbx_user_become(owner))
        return sbx_fail_errno(error, "cannot act as %s", owner->name);
    return sbx_tree_receive(STDIN_FILENO, &rewriter.sink, NULL, STALL_MS, error);
}

gboolean sbx_transfer_send_layer(GError **error)
{
    /* A clone of the root has nothing mounted on it. */
    sbx_autofd int merged = open_tree(AT_FDCWD, "/", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (merged < 0 || unshare(CLONE_NEWNS) < 0 ||
        mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return sbx_fail_errno(error, "cannot reach the root's own files");
    g_autoptr(SbxTreeSink) sink = sbx_tree_sender_new(STDOUT_FILENO, NULL, STALL_MS);
    return sbx_mount_disk(SBX_GUEST_DISK_WRITABLE, WRITABLE, "ext4", MS_NOATIME, SBX_EXT4_OPTIONS,
                          error) &&
           sbx_tree_walk(&(SbxTreeWalk){sink, sbx_wait_unlimited(NULL), .merged = merged}, AT_FDCWD,
                         WRITABLE "/upper", error);
}

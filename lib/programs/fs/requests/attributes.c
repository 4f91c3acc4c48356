/* A file's attributes, and its extended attributes in the namespace "user". */
#include <fcntl.h>
#include <linux/limits.h>
#include <sys/statfs.h>
#include <sys/xattr.h>

#include "base/fd.h"
#include "programs/fs/cache/events.h"
#include "programs/fs/cache/leases.h"
#include "programs/fs/cache/revalidation.h"
#include "programs/fs/cache/tasks.h"
#include "programs/fs/cache/watches.h"
#include "programs/fs/requests/callers.h"
#include "programs/fs/requests/keeper.h"
#include "programs/fs/requests/request.h"
#include "programs/fs/tree/reach.h"

static int reach(const SbxFsRequest *request, mode_t need)
{
    /* A file that is open for reading may be the host's, of which there is a private copy now. */
    const SbxFsFile *file = request->file;
    return file && (!request->node->is_private || file->access != O_RDONLY || !request->node->names)
               ? file->fd
               : sbx_fs_reach(request->node, need);
}

int sbx_fs_getattr(SbxFsRequest *request)
{
    static guint32 turn;
    SbxFsNode *node = request->node;
    struct statx info;
    struct fuse_attr_out out;
    gboolean is_there = sbx_fs_examine(reach(request, 0), &info);
    /* A removed folder or pipe may still be open, and then fstat() must work. */
    if (!is_there && errno != ESTALE)
        return errno;
    sbx_fs_lease_attributes(node, is_there ? &info : NULL, &out);
    /* Only a read or a seek names its file here, so no program sees this time. The guest drops the
     * file's pages when its time changes. */
    if (request->file && !node->is_leased && sbx_fs_take_stale_pages(node))
        out.attr.mtimensec = (out.attr.mtimensec + 1 + turn++ % 1000000) % 1000000000;
    return sbx_fs_answer(request->call, &out, sizeof out);
}

static gboolean set_size(const SbxFsRequest *request, int fd)
{
    if (request->file)
        return ftruncate(fd, (off_t)request->in.setattr.size) == 0;
    errno = EINVAL;
    return S_ISREG(request->node->mode) &&
           truncate(sbx_fd_link(fd).path, (off_t)request->in.setattr.size) == 0;
}

static struct timespec choose_time(guint32 is_set, guint32 is_now, guint64 seconds, guint32 ns)
{
    return (struct timespec){(time_t)seconds, !is_set ? UTIME_OMIT : is_now ? UTIME_NOW : ns};
}

static gboolean set_times(const struct fuse_setattr_in *in, int fd)
{
    struct timespec times[] = {
        choose_time(in->valid & FATTR_ATIME, in->valid & FATTR_ATIME_NOW, in->atime, in->atimensec),
        choose_time(in->valid & FATTR_MTIME, in->valid & FATTR_MTIME_NOW, in->mtime,
                    in->mtimensec)};
    return utimensat(AT_FDCWD, sbx_fd_link(fd).path, times, 0) == 0;
}

/* What the keeper wants ignored is taken out of the request. */
static int ask_to_set(SbxFsRequest *request)
{
    struct fuse_setattr_in *in = &request->in.setattr;
    gboolean is_ignored = FALSE;
    SbxFileOperation operation = in->valid & FATTR_SIZE                    ? SBX_OP_WRITE
                                 : in->valid & (FATTR_ATIME | FATTR_MTIME) ? SBX_OP_SET_TIMES
                                 : in->valid & FATTR_MODE                  ? SBX_OP_SET_MODE
                                                                           : SBX_OP_IDLE;
    /* Such a descriptor truncates only if it can write, and then the keeper knows of it. */
    if (operation == SBX_OP_IDLE || (request->file && request->file->access != O_RDONLY))
        return 0;
    int failure = sbx_fs_ask_about_node(operation, in->mode, request->node, &is_ignored);
    in->valid = is_ignored ? 0 : in->valid;
    return failure;
}

/* A change of owner succeeds and does nothing, so the host's user owns every file. */
int sbx_fs_setattr(SbxFsRequest *request)
{
    const struct fuse_setattr_in *in = &request->in.setattr;
    SbxFsNode *node = request->node;
    if (in->valid & FATTR_MODE && S_ISLNK(node->mode))
        return EOPNOTSUPP;
    int failure = ask_to_set(request);
    int fd = failure ? -1 : reach(request, in->valid & FATTR_SIZE ? S_IWUSR : 0);
    if (fd < 0)
        return failure ? failure : errno;
    if (in->valid & (FATTR_SIZE | FATTR_MODE | FATTR_ATIME | FATTR_MTIME))
        sbx_fs_echo_expect(node->id, NULL, IN_MODIFY | IN_ATTRIB);
    if ((in->valid & FATTR_SIZE && !set_size(request, fd)) ||
        (in->valid & FATTR_MODE && chmod(sbx_fd_link(fd).path, sbx_fs_safe_mode(in->mode)) < 0) ||
        (in->valid & (FATTR_ATIME | FATTR_MTIME) && !set_times(in, fd)))
        return errno;
    /* A change of the host's that is taken for an echo is then in the answer. */
    sbx_fs_events_drain();
    struct statx info;
    struct fuse_attr_out out;
    if (!sbx_fs_examine(fd, &info))
        return errno;
    sbx_fs_lease_attributes(node, &info, &out);
    return sbx_fs_answer(request->call, &out, sizeof out);
}

int sbx_fs_statfs(SbxFsRequest *request)
{
    struct statfs system;
    int fd = reach(request, 0);
    if (fd < 0 || fstatfs(fd, &system) < 0)
        return errno;
    struct fuse_statfs_out out = {{system.f_blocks, system.f_bfree, system.f_bavail, system.f_files,
                                   system.f_ffree, (guint32)system.f_bsize,
                                   (guint32)system.f_namelen, (guint32)system.f_frsize}};
    return sbx_fs_answer(request->call, &out, sizeof out);
}

/* The other namespaces grant privileges, or hold the host's own users and labels. */
static gboolean is_shared(const char *attribute)
{
    return g_str_has_prefix(attribute, "user.");
}

static int answer_value(SbxFsRequest *request, const char *value, gsize size)
{
    struct fuse_getxattr_out out = {(guint32)size};
    if (request->in.getxattr.size == 0)
        return sbx_fs_answer(request->call, &out, sizeof out);
    return size > request->in.getxattr.size ? ERANGE : sbx_fs_answer(request->call, value, size);
}

static int serve_roots_attribute(SbxFsRequest *request)
{
    gboolean is_yes = g_str_equal(request->text, SBX_SHARE_NEXT_AFTER_YES);
    if (is_yes || g_str_equal(request->text, SBX_SHARE_NEXT_AFTER_NO))
        return sbx_fs_tasks_serve(request->call, is_yes);
    if (g_str_has_prefix(request->text, SBX_SHARE_NEXT_CALLER)) {
        char *rest = NULL;
        guint64 command =
            g_ascii_strtoull(request->text + strlen(SBX_SHARE_NEXT_CALLER), &rest, 10);
        return sbx_fs_callers_serve(request->call, (guint32)command,
                                    g_str_equal(rest, SBX_SHARE_CALLER_IS_GIT));
    }
    return g_str_equal(request->text, SBX_SHARE_BARRIER)
               ? sbx_fs_answer_when_revalidated(request->call)
               : ENODATA;
}

int sbx_fs_getxattr(SbxFsRequest *request)
{
    static char value[XATTR_SIZE_MAX];
    if (request->node->id == FUSE_ROOT_ID)
        return serve_roots_attribute(request);
    if (!is_shared(request->text))
        return ENODATA;
    int fd = reach(request, S_IRUSR);
    ssize_t size = fd < 0 ? -1 : getxattr(sbx_fd_link(fd).path, request->text, value, sizeof value);
    return size < 0 ? errno : answer_value(request, value, (gsize)size);
}

int sbx_fs_listxattr(SbxFsRequest *request)
{
    static char names[XATTR_LIST_MAX];
    int fd = reach(request, 0);
    ssize_t size = fd < 0 ? -1 : listxattr(sbx_fd_link(fd).path, names, sizeof names);
    if (size < 0)
        return errno;
    SbxReader all = {(const guint8 *)names, (gsize)size};
    g_autoptr(GString) shown = g_string_new(NULL);
    for (const char *name = NULL; sbx_reader_take_text(&all, &name) == 0;)
        if (is_shared(name))
            g_string_append_len(shown, name, (gssize)strlen(name) + 1);
    return answer_value(request, shown->str, shown->len);
}

int sbx_fs_change_xattr(SbxFsRequest *request)
{
    const struct fuse_setxattr_in *in = &request->in.setxattr;
    const void *value = sbx_reader_take(&request->rest, in->size);
    if (!value || !is_shared(request->text))
        return value ? EOPNOTSUPP : EINVAL;
    gboolean is_ignored = FALSE;
    int failure = sbx_fs_ask_about_node(SBX_OP_SET_ATTRIBUTES, 0, request->node, &is_ignored);
    if (failure || is_ignored)
        return failure ? failure : sbx_fs_answer(request->call, NULL, 0);
    int fd = reach(request, S_IWUSR);
    if (fd < 0)
        return errno;
    SbxFdLink link = sbx_fd_link(fd);
    if ((request->opcode == FUSE_SETXATTR
             ? setxattr(link.path, request->text, value, in->size, (int)in->flags)
             : removexattr(link.path, request->text)) < 0)
        return errno;
    sbx_fs_echo_expect(request->node->id, NULL, IN_ATTRIB);
    return sbx_fs_answer(request->call, NULL, 0);
}

#include "programs/fs/tree/loans.h"

#include <fcntl.h>
#include <unistd.h>

#include "programs/fs/cache/watches.h"

enum {
    LOANS_MAX = 32
};

static struct {
    guint64 node;
    int fd;
    mode_t bits;
} loans[LOANS_MAX];
static guint count;
static gboolean is_lending;

static gboolean change_mode(guint64 node, int fd, mode_t mode)
{
    if (chmod(sbx_fd_link(fd).path, mode & ALLPERMS) < 0)
        return FALSE;
    sbx_fs_echo_expect(node, NULL, IN_ATTRIB);
    return TRUE;
}

void sbx_fs_loans_begin(void)
{
    is_lending = TRUE;
}

void sbx_fs_loans_end(void)
{
    is_lending = FALSE;
    while (count > 0) {
        struct statx info;
        int fd = loans[--count].fd;
        if (sbx_fs_examine(fd, &info))
            change_mode(loans[count].node, fd, info.stx_mode & ~loans[count].bits);
        close(fd);
    }
}

void sbx_fs_lend(const SbxFsNode *node, int fd, mode_t bits)
{
    struct statx info;
    /* The jail refuses a mode that has a setuid or setgid bit, so such a file is left alone. */
    if (!is_lending || count == LOANS_MAX || !sbx_fs_examine(fd, &info) ||
        !(bits & ~info.stx_mode) || S_ISLNK(info.stx_mode))
        return;
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return;
    if (!change_mode(node->id, copy, info.stx_mode | bits)) {
        close(copy);
        return;
    }
    loans[count].node = node->id;
    loans[count].fd = copy;
    loans[count++].bits = bits & ~info.stx_mode;
}

mode_t sbx_fs_loans_hide(const SbxFsNode *node, mode_t mode)
{
    for (guint i = 0; i < count; i++)
        if (loans[i].node == node->id)
            mode &= ~loans[i].bits;
    return mode;
}

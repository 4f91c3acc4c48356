#include "programs/keeper/keeper.h"

#include "base/fd.h"

enum {
    WAIT_MS = 20000
};

SbxKeeper keeper = {.jail_root = -1};

void sbx_keeper_tell(SbxMessage *message)
{
    g_autoptr(SbxMessage) sent = message;
    int saved = errno;
    sbx_channel_queue_message(keeper.supervisor, sent);
    sbx_channel_flush(keeper.supervisor, NULL);
    errno = saved;
}

SbxWait sbx_keeper_wait(void)
{
    return sbx_wait_for(NULL, WAIT_MS);
}

ssize_t sbx_keeper_read_path(int fd, char path[PATH_MAX])
{
    /* This is on the way of every call, and the walk to this folder would be half of its time. */
    static int folder = -1;
    if (folder < 0)
        folder = open("/proc/self/fd", O_PATH | O_CLOEXEC);
    SbxFdLink link = sbx_fd_link(fd);
    ssize_t size = readlinkat(folder, sbx_relative_get_name(link.path), path, PATH_MAX);
    size = size < PATH_MAX ? size : -1;
    path[MAX(size, 0)] = '\0';
    return size;
}

char *sbx_keeper_dup_host_path(const SbxWorkRoot *root)
{
    char path[PATH_MAX];
    return g_strdup(sbx_keeper_read_path(root->fd, path) > 0 ? path : root->path);
}

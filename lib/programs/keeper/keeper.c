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

char *sbx_keeper_dup_host_path(const SbxWorkRoot *root)
{
    char *path = g_file_read_link(sbx_fd_link(root->fd).path, NULL);
    return path ? path : g_strdup(root->path);
}

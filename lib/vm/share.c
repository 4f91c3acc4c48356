#include "vm/share.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/paths.h"
#include "base/text.h"

#define SERVER "/run/sbx-fs"

SbxShare *sbx_share_start(const char *const *hidden, int listener, SbxWait wait, GError **error)
{
    sbx_autofd int socket = listener;
    g_autofree char *program = sbx_find_helper("sbx-fs", error);
    g_autoptr(SbxLaunch) launch =
        program ? sbx_bwrap_new(SBX_SECCOMP_FILE_SERVER, hidden, error) : NULL;
    int ours = -1;
    int theirs = -1;
    if (!launch || !sbx_fd_socketpair(&ours, &theirs, error))
        return NULL;
    g_autoptr(SbxShare) share = g_new0(SbxShare, 1);
    share->channel = sbx_channel_new(ours, SBX_FRAME_DATA_MAX);
    sbx_launch_take_stdio(launch, STDIN_FILENO, theirs);
    sbx_bwrap_bind(launch, program, SERVER, TRUE);
    sbx_strings_add(launch->argv, "--tmpfs", SBX_SHARE_VIEWS, NULL);
    g_autofree char *number =
        g_strdup_printf("%d", sbx_launch_take_fd(launch, g_steal_fd(&socket)));
    share->jail = sbx_jail_start(launch, (const char *[]){SERVER, number, NULL}, wait, error);
    return share->jail ? g_steal_pointer(&share) : NULL;
}

void sbx_share_free(SbxShare *share)
{
    g_clear_pointer(&share->jail, sbx_jail_free);
    sbx_channel_free(share->channel);
    g_free(share);
}

gboolean sbx_share_ask(SbxShare *share, SbxMessage *request, const int *fds, guint fd_count,
                       SbxWait wait, GError **error)
{
    g_autoptr(SbxMessage) sent = request;
    g_autoptr(SbxMessage) answer =
        sbx_channel_send(share->channel, sent, fds, fd_count, wait, error)
            ? sbx_channel_receive(share->channel, wait, error)
            : NULL;
    return answer || sbx_fail_prefix(error, "the file server");
}

#include "programs/common/nsenter.h"

#include <linux/nsfs.h>
#include <sched.h>
#include <sys/ioctl.h>

#include "base/error.h"
#include "base/fd.h"
#include "ipc/channel.h"

enum {
    TIMEOUT_MS = 5000
};

gboolean sbx_nsenter_join(GError **error)
{
    sbx_autofd int owner = ioctl(SBX_NSENTER_NAMESPACE_FD, NS_GET_USERNS);
    return (owner >= 0 && setns(owner, CLONE_NEWUSER) == 0) ||
           sbx_fail_errno(error, "cannot join the jail's user namespace");
}

void sbx_nsenter_answer(const GError *error, const int *fds, guint count)
{
    g_autoptr(SbxChannel) channel = sbx_channel_new(STDIN_FILENO, 0);
    g_autoptr(SbxMessage) answer =
        error ? sbx_message_new_error(error) : sbx_message_new(SBX_MSG_DONE);
    _exit(!sbx_channel_send(channel, answer, fds, error ? 0 : count, sbx_wait_for(NULL, TIMEOUT_MS),
                            NULL));
}

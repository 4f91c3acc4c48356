/* sbx-netns LINK: builds a jail's network, and answers with its sockets. */
#include <sched.h>

#include "base/error.h"
#include "base/file.h"
#include "programs/common/nsenter.h"
#include "programs/netns/netns.h"

enum {
    TIMEOUT_MS = 5000
};

/* bubblewrap announces a jail just before it maps the user into it. */
static gboolean await_user_map(GError **error)
{
    SbxWait wait = sbx_wait_for(NULL, TIMEOUT_MS);
    gsize size = 0;
    do
        g_free(sbx_file_read("/proc/self/uid_map", 4096, &size, NULL));
    while (size == 0 && sbx_wait_briefly(wait, error));
    return size > 0;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        g_printerr("sbx-netns is run by sbx-supervisor, not by hand\n");
        return 2;
    }
    GError *error = NULL;
    SbxNetnsSockets netns = {-1, -1, -1};
    if (sbx_nsenter_join(&error) &&
        (setns(SBX_NSENTER_NAMESPACE_FD, CLONE_NEWNET) == 0 ||
         sbx_fail_errno(&error, "cannot join the jail's network")) &&
        await_user_map(&error))
        sbx_netns_build(argv[1], &netns, &error);
    int fds[] = {netns.connections, netns.dns_udp, netns.dns_tcp};
    sbx_nsenter_answer(error, fds, G_N_ELEMENTS(fds));
}

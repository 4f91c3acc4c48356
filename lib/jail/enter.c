#include "jail/enter.h"

#include <fcntl.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/paths.h"
#include "base/text.h"

struct SbxNsenter {
    SbxChild *child;
    SbxChannel *channel;
    gboolean answered;
};

void sbx_nsenter_free(SbxNsenter *helper)
{
    if (helper->child)
        (helper->answered ? sbx_child_release : sbx_child_free)(helper->child);
    sbx_channel_free(helper->channel);
    g_free(helper);
}

/* Runs a helper with a channel as its standard input, the namespace as descriptor 3, and `input`
 * as descriptor 4. */
static SbxNsenter *begin(const SbxJail *jail, const char *namespace, const char *const *argv,
                         const GString *input, GError **error)
{
    g_autofree char *program = sbx_find_helper(argv[0], error);
    if (!program)
        return NULL;
    g_autofree char *path = g_strdup_printf("/proc/%d/ns/%s", jail->init_pid, namespace);
    sbx_autofd int namespace_fd = open(path, O_RDONLY | O_CLOEXEC);
    /* While the jail lives, the pid is still its own. */
    if (namespace_fd < 0 || sbx_jail_has_ended(jail)) {
        sbx_error_set(error, SBX_ERROR_STOPPED, "the jail has ended");
        return NULL;
    }
    sbx_autofd int file = input ? sbx_fd_from_data(input->str, input->len, error) : -1;
    int ours = -1;
    int theirs = -1;
    if ((input && file < 0) || !sbx_fd_socketpair(&ours, &theirs, error))
        return NULL;
    g_autoptr(SbxNsenter) helper = g_new0(SbxNsenter, 1);
    helper->channel = sbx_channel_new(ours, SBX_FRAME_DATA_MAX);
    g_autoptr(SbxLaunch) launch = sbx_launch_new(program);
    sbx_launch_take_stdio(launch, STDIN_FILENO, theirs);
    sbx_launch_take_fd(launch, g_steal_fd(&namespace_fd));
    sbx_launch_take_fd(launch, g_steal_fd(&file));
    sbx_strings_add_all(launch->argv, argv + 1);
    helper->child = sbx_launch_start(launch, error);
    return helper->child ? g_steal_pointer(&helper) : NULL;
}

static gboolean finish(SbxNsenter *helper, SbxWait wait, GError **error)
{
    g_autoptr(SbxMessage) answer = sbx_channel_receive(helper->channel, wait, error);
    helper->answered = answer != NULL;
    return helper->answered;
}

SbxNsenter *sbx_jail_begin_netns(const SbxJail *jail, const char *link, GError **error)
{
    return begin(jail, "net", (const char *[]){"sbx-netns", link, NULL}, NULL, error);
}

gboolean sbx_nsenter_finish_netns(SbxNsenter *helper, SbxNetnsSockets *netns, SbxWait wait,
                                  GError **error)
{
    if (!finish(helper, wait, error))
        return sbx_fail_prefix(error, "cannot build the sandbox's network");
    *netns = (SbxNetnsSockets){sbx_channel_take_fd(helper->channel, 0),
                               sbx_channel_take_fd(helper->channel, 1),
                               sbx_channel_take_fd(helper->channel, 2)};
    return TRUE;
}

gboolean sbx_jail_open_netns(const SbxJail *jail, const char *link, SbxNetnsSockets *netns,
                             SbxWait wait, GError **error)
{
    g_autoptr(SbxNsenter) helper = sbx_jail_begin_netns(jail, link, error);
    return helper && sbx_nsenter_finish_netns(helper, netns, wait, error);
}

void sbx_netns_sockets_close(SbxNetnsSockets *netns)
{
    sbx_fd_close(&netns->connections);
    sbx_fd_close(&netns->dns_udp);
    sbx_fd_close(&netns->dns_tcp);
}

static gboolean mount_view(const SbxJail *jail, const char *how, const char *root,
                           const SbxView *view, SbxWait wait, GError **error)
{
    g_autoptr(GString) input = sbx_view_encode(view);
    const char *const argv[] = {"sbx-mount", how, root, NULL};
    g_autoptr(SbxNsenter) helper = begin(jail, "mnt", argv, input, error);
    return helper && finish(helper, wait, error);
}

gboolean sbx_jail_mount(const SbxJail *jail, const char *root, const SbxView *view, gboolean first,
                        SbxWait wait, GError **error)
{
    return mount_view(jail, first ? "first" : "more", root, view, wait, error);
}

gboolean sbx_jail_unmount(const SbxJail *jail, const char *root, SbxWait wait, GError **error)
{
    g_autoptr(SbxView) none = sbx_view_new();
    return mount_view(jail, "drop", root, none, wait, error);
}

gboolean sbx_jail_refresh(const SbxJail *jail, const char *root, const SbxView *entries,
                          SbxWait wait, GError **error)
{
    return mount_view(jail, "refresh", root, entries, wait, error);
}

gboolean sbx_jail_mount_huge_pages(const SbxJail *jail, const char *path, SbxWait wait,
                                   GError **error)
{
    g_autoptr(SbxView) none = sbx_view_new();
    return mount_view(jail, "huge", path, none, wait, error);
}

gboolean sbx_jail_lend(const SbxJail *jail, const SbxView *files, SbxWait wait, GError **error)
{
    return mount_view(jail, "lend", "", files, wait, error);
}

gboolean sbx_jail_cover(const SbxJail *jail, const SbxView *files, SbxWait wait, GError **error)
{
    return mount_view(jail, "cover", "", files, wait, error);
}

#include "jail/enter.h"

#include <fcntl.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/paths.h"
#include "base/text.h"

struct SbxErrand {
    SbxChild *child;
    SbxChannel *channel;
    gboolean answered;
};

void sbx_errand_free(SbxErrand *errand)
{
    if (errand->child)
        (errand->answered ? sbx_child_release : sbx_child_free)(errand->child);
    sbx_channel_free(errand->channel);
    g_free(errand);
}

/* Runs a helper with a channel as its standard input, the namespace as descriptor 3, and `input`
 * as descriptor 4. */
static SbxErrand *begin(const SbxJail *jail, const char *namespace, const char *const *argv,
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
    g_autoptr(SbxErrand) errand = g_new0(SbxErrand, 1);
    errand->channel = sbx_channel_new(ours, SBX_FRAME_DATA_MAX);
    g_autoptr(SbxLaunch) launch = sbx_launch_new(program);
    sbx_launch_take_stdio(launch, STDIN_FILENO, theirs);
    sbx_launch_take_fd(launch, g_steal_fd(&namespace_fd));
    sbx_launch_take_fd(launch, g_steal_fd(&file));
    sbx_strings_add_all(launch->argv, argv + 1);
    errand->child = sbx_launch_start(launch, error);
    return errand->child ? g_steal_pointer(&errand) : NULL;
}

static gboolean finish(SbxErrand *errand, SbxWait wait, GError **error)
{
    g_autoptr(SbxMessage) answer = sbx_channel_receive(errand->channel, wait, error);
    errand->answered = answer != NULL;
    return errand->answered;
}

SbxErrand *sbx_jail_begin_gateway(const SbxJail *jail, const char *link, GError **error)
{
    return begin(jail, "net", (const char *[]){"sbx-netns", link, NULL}, NULL, error);
}

gboolean sbx_errand_finish_gateway(SbxErrand *errand, SbxGateway *gateway, SbxWait wait,
                                   GError **error)
{
    if (!finish(errand, wait, error))
        return sbx_fail_prefix(error, "cannot build the sandbox's network");
    *gateway = (SbxGateway){sbx_channel_take_fd(errand->channel, 0),
                            sbx_channel_take_fd(errand->channel, 1),
                            sbx_channel_take_fd(errand->channel, 2)};
    return TRUE;
}

gboolean sbx_jail_open_gateway(const SbxJail *jail, const char *link, SbxGateway *gateway,
                               SbxWait wait, GError **error)
{
    g_autoptr(SbxErrand) errand = sbx_jail_begin_gateway(jail, link, error);
    return errand && sbx_errand_finish_gateway(errand, gateway, wait, error);
}

void sbx_gateway_close(SbxGateway *gateway)
{
    sbx_fd_close(&gateway->connections);
    sbx_fd_close(&gateway->dns_udp);
    sbx_fd_close(&gateway->dns_tcp);
}

static gboolean furnish(const SbxJail *jail, const char *how, const char *root, const SbxView *view,
                        SbxWait wait, GError **error)
{
    g_autoptr(GString) input = sbx_view_encode(view);
    const char *const argv[] = {"sbx-mount", how, root, NULL};
    g_autoptr(SbxErrand) errand = begin(jail, "mnt", argv, input, error);
    return errand && finish(errand, wait, error);
}

gboolean sbx_jail_mount(const SbxJail *jail, const char *root, const SbxView *view, gboolean first,
                        SbxWait wait, GError **error)
{
    return furnish(jail, first ? "first" : "more", root, view, wait, error);
}

gboolean sbx_jail_refresh(const SbxJail *jail, const char *root, const SbxView *entries,
                          SbxWait wait, GError **error)
{
    return furnish(jail, "refresh", root, entries, wait, error);
}

gboolean sbx_jail_lend(const SbxJail *jail, const SbxView *files, SbxWait wait, GError **error)
{
    return furnish(jail, "lend", "", files, wait, error);
}

#include "programs/supervisor/ssh-agent.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/watch.h"
#include "ipc/guest.h"
#include "ipc/socket.h"
#include "programs/supervisor/audience.h"
#include "programs/supervisor/network.h"
#include "programs/supervisor/supervisor.h"
#include "proxy/ssh/relay.h"
#include "state/folder.h"

static char *agent_path;
static gboolean is_announced;
static SbxListener *listener;

static gboolean is_forwarded(void)
{
    return agent_path && sbx_network_forwards_ssh_agent();
}

static SbxSshGrant get_bounds(void)
{
    return sbx_egress_get_ssh_bounds(sbx_network_get_egress(), supervisor.settings);
}

static gboolean describe(SbxSshAccess *access)
{
    sbx_network_refresh();
    SbxSshGrant bounds = get_bounds();
    *access = (SbxSshAccess){
        .agent = agent_path,
        .logins = bounds.logins,
        .namespaces = bounds.namespaces,
        .is_open = bounds.is_unrestricted,
        .proxy = sbx_network_get_proxy(),
        .user_home = sbx_network_get_egress().options->user_home,
        .audit = supervisor.audit,
        .notify = sbx_tell_notice,
    };
    return is_forwarded();
}

static void accept_program(int fd, void *unused)
{
    sbx_ssh_relay_add(fd, describe);
}

static char *dup_host_socket(void)
{
    return g_build_filename(supervisor.folder, SBX_FOLDER_INSIDE, SBX_AGENT_SOCKET_NAME, NULL);
}

static gboolean listen_on_host(void)
{
    g_autofree char *path = dup_host_socket();
    g_autofree char *folder = g_path_get_dirname(path);
    int fd = !listener && sbx_dir_make(folder, 0700, NULL) ? sbx_socket_listen(path, NULL) : -1;
    if (fd >= 0)
        listener = sbx_listener_new(fd, accept_program, NULL);
    return listener != NULL;
}

void sbx_ssh_agent_locate(const char *path)
{
    g_autofree char *own = dup_host_socket();
    if (*path && !g_str_equal(path, own)) {
        g_free(agent_path);
        agent_path = g_strdup(path);
    }
}

gboolean sbx_ssh_agent_is_at(const char *path)
{
    g_autofree char *real = agent_path ? sbx_path_resolve(agent_path) : NULL;
    return g_strcmp0(path, agent_path) == 0 || g_strcmp0(path, real) == 0;
}

char *sbx_ssh_agent_dup_socket(void)
{
    if (!is_forwarded() || (!supervisor.machine && !listen_on_host()))
        return NULL;
    if (supervisor.record->options->kind == SBX_SANDBOX_PROXY)
        return dup_host_socket();
    return g_strdup(supervisor.machine ? SBX_GUEST_AGENT_SOCKET : SBX_JAIL_AGENT_SOCKET);
}

static void append_list(GString *text, const char *what, const GPtrArray *list)
{
    g_autofree char *joined = g_strjoinv(", ", (char **)list->pdata);
    if (list->len > 0)
        g_string_append_printf(text, " %s %s", what, joined);
}

void sbx_ssh_agent_announce(void)
{
    SbxSshGrant bounds = get_bounds();
    gboolean has_bounds = bounds.logins->len + bounds.namespaces->len > 0;
    gboolean was_announced = is_announced;
    is_announced = supervisor.state == SBX_STATE_RUNNING && is_forwarded();
    if (supervisor.state == SBX_STATE_RUNNING && !agent_path && sbx_network_forwards_ssh_agent() &&
        (has_bounds || sbx_options_wants_ssh_agent(sbx_network_get_egress().options)))
        sbx_notify_clients("there is no SSH agent to forward: SSH_AUTH_SOCK names no socket");
    if (!is_announced || was_announced)
        return;

    g_autoptr(GString) text = g_string_new("your SSH agent is forwarded");
    append_list(text, "for logins to", bounds.logins);
    append_list(text, bounds.logins->len > 0 ? "and signatures for" : "for signatures for",
                bounds.namespaces);
    if (!has_bounds)
        g_string_append(text, bounds.is_unrestricted
                                  ? ", so the sandbox can sign anything with all its keys"
                                  : " for git's signatures, and for logins to known hosts "
                                    "that the network rules allow");
    sbx_notify_clients(text->str);
}

int sbx_ssh_agent_connect(void)
{
    int ours = -1;
    int theirs = -1;
    if (sbx_fd_socketpair(&ours, &theirs, NULL))
        accept_program(ours, NULL);
    return theirs;
}

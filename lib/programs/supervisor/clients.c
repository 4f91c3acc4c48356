#include "programs/supervisor/clients.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"
#include "base/watch.h"
#include "ipc/socket.h"
#include "programs/supervisor/audience.h"
#include "programs/supervisor/commands/commands.h"
#include "programs/supervisor/commands/jobs.h"
#include "programs/supervisor/disks.h"
#include "programs/supervisor/files/files.h"
#include "programs/supervisor/files/share.h"
#include "programs/supervisor/heartbeat.h"
#include "programs/supervisor/idle.h"
#include "programs/supervisor/mcp.h"
#include "programs/supervisor/network.h"
#include "programs/supervisor/ports.h"
#include "programs/supervisor/ssh-agent.h"
#include "programs/supervisor/supervisor.h"
#include "programs/supervisor/tracing.h"
#include "state/folder.h"

#include <string.h>

typedef struct {
    SbxAudienceMember member;
    gboolean wants_boot;
    gboolean is_dry_run;
    SbxRelayedCommand *command;
    SbxViewer *viewer;
} Client;

static GList *clients;
static SbxListener *listener;
static GPtrArray *proxy_variables;

static const char *sandbox_name(void)
{
    return supervisor.record->options->name;
}

static void reply(Client *client, const char *type)
{
    sbx_link_send(client->member.link, sbx_message_new(type));
}

static gboolean fail_stopped(GError **error)
{
    return sbx_fail(error, SBX_ERROR_STOPPED, "sandbox '%s' was stopped", sandbox_name());
}

static gboolean check_running(GError **error)
{
    if (supervisor.state != SBX_STATE_RUNNING)
        return fail_stopped(error);
    return !supervisor.host_disk_full ||
           sbx_fail(error, SBX_ERROR_NO_SPACE,
                    "sandbox '%s' is paused, because the host's disk is full; it goes on when "
                    "there is room",
                    sandbox_name());
}

static gboolean serve_state(Client *client, SbxMessage *request, GError **error)
{
    static const char *const states[] = {SBX_MSG_BOOTING, SBX_MSG_READY, SBX_MSG_STOPPING,
                                         SBX_MSG_STOPPING};
    reply(client, states[supervisor.state]);
    return TRUE;
}

static gboolean serve_switch(Client *client, SbxMessage *request, GError **error)
{
    if (!supervisor.machine)
        return sbx_fail(error, SBX_ERROR_INVALID, "'%s' is no VM", sandbox_name());
    if (!check_running(error) || !sbx_switch_begin(error))
        return FALSE;
    client->member.awaits = SBX_AWAITS_SWITCH;
    return TRUE;
}

/* A mount stays with its folder, so only a new start leads to the one that has taken its place. The
 * client, which hears that the sandbox is stopping, starts it again. */
static gboolean leave_replaced_folder(GError **error)
{
    const char *path = supervisor.state == SBX_STATE_RUNNING ? sbx_files_find_replaced() : NULL;
    if (!path)
        return TRUE;
    if (sbx_commands_count_running() > 0)
        return sbx_fail(error, SBX_ERROR_IN_USE,
                        "the folder %s has been replaced, and sandbox '%s' cannot restart with the "
                        "new one while commands run in it; wait for them, or run: sbx stop %s",
                        path, sandbox_name(), sandbox_name());
    g_autofree char *shown = sbx_escape(path);
    g_autofree char *text = g_strdup_printf(
        "the folder %s has been replaced, so sandbox '%s' restarts", shown, sandbox_name());
    sbx_notify_clients(text);
    sbx_supervisor_shut_down();
    return TRUE;
}

static gboolean serve_start(Client *client, SbxMessage *request, GError **error)
{
    if (!leave_replaced_folder(error))
        return FALSE;
    client->wants_boot = TRUE;
    client->member.awaits =
        supervisor.state == SBX_STATE_BOOTING ? SBX_AWAITS_READY : SBX_AWAITS_NOTHING;
    sbx_ssh_agent_locate(sbx_message_get_text(request, SBX_KEY_SSH_AGENT));
    sbx_ssh_agent_announce();
    sbx_folder_mark_used(supervisor.folder);
    return serve_state(client, request, error);
}

static gboolean serve_ping(Client *client, SbxMessage *request, GError **error)
{
    /* A boot has a deadline of its own. */
    if (supervisor.state == SBX_STATE_BOOTING || !supervisor.guest) {
        reply(client, SBX_MSG_PONG);
        return TRUE;
    }
    if (!check_running(error))
        return FALSE;
    client->member.awaits = SBX_AWAITS_PONG;
    sbx_heartbeat_ping();
    return TRUE;
}

static gboolean serve_exec(Client *client, SbxMessage *request, GError **error)
{
    if (supervisor.record->options->kind == SBX_SANDBOX_PROXY)
        return sbx_fail(error, SBX_ERROR_INVALID, "'%s' is a proxy, and runs no commands",
                        sandbox_name());
    if (!check_running(error))
        return FALSE;
    if (sbx_message_get_number(request, SBX_KEY_JOB))
        client->viewer = sbx_job_start(client->member.link, request, error);
    else
        client->command = sbx_commands_start(client->member.link, request, error);
    return client->command || client->viewer;
}

static gboolean serve_attach(Client *client, SbxMessage *request, GError **error)
{
    if (check_running(error))
        client->viewer = sbx_job_attach(client->member.link, request, error);
    return client->viewer != NULL;
}

static gboolean serve_signal_job(Client *client, SbxMessage *request, GError **error)
{
    if (!check_running(error) || !sbx_job_signal(request, error))
        return FALSE;
    reply(client, SBX_MSG_DONE);
    return TRUE;
}

static gboolean serve_dial(Client *client, SbxMessage *request, GError **error)
{
    sbx_autofd int fd = sbx_channel_take_fd(sbx_link_get_channel(client->member.link), 0);
    if (!check_running(error))
        return FALSE;
    if (fd < 0)
        return sbx_fail(error, SBX_ERROR_LIMIT, "the supervisor has run out of descriptors");
    sbx_ports_dial(g_steal_fd(&fd), (guint16)sbx_message_get_number(request, SBX_KEY_PORT));
    reply(client, SBX_MSG_DONE);
    return TRUE;
}

static gboolean serve_stop(Client *client, SbxMessage *request, GError **error)
{
    guint running = sbx_commands_count_running();
    if (sbx_message_get_number(request, SBX_KEY_ONLY_IF_IDLE) && running > 0)
        return sbx_fail(error, SBX_ERROR_IN_USE, "sandbox '%s' is in use by %u command%s; to %s %s",
                        sandbox_name(), running, running == 1 ? "" : "s",
                        sbx_message_get_number(request, SBX_KEY_CUT_POWER)
                            ? "remove it anyway, run: sbx rm -f"
                            : "end that, run: sbx stop",
                        sandbox_name());
    client->member.awaits = SBX_AWAITS_END;
    reply(client, SBX_MSG_STOPPING);
    if (sbx_message_get_number(request, SBX_KEY_CUT_POWER))
        sbx_supervisor_end(NULL);
    else
        sbx_supervisor_shut_down();
    return TRUE;
}

static gboolean serve_reload(Client *client, SbxMessage *request, GError **error)
{
    if (!sbx_network_reload(error) || !sbx_ports_follow(error))
        return FALSE;
    sbx_mcp_gateway_refresh();
    sbx_audit_flush(supervisor.audit, SBX_AUDIT_BRIEF_MS);
    reply(client, SBX_MSG_DONE);
    return TRUE;
}

static gboolean serve_reshare(Client *client, SbxMessage *request, GError **error)
{
    if (supervisor.state == SBX_STATE_BOOTING)
        return sbx_fail(error, SBX_ERROR_IN_USE, "sandbox '%s' is still starting; try again",
                        sandbox_name());
    if (!check_running(error) || !sbx_share_follow_record(error))
        return FALSE;
    reply(client, SBX_MSG_DONE);
    return TRUE;
}

static gboolean serve_dry_run(Client *client, SbxMessage *request, GError **error)
{
    if (!check_running(error))
        return FALSE;
    sbx_network_count_dry_run(!client->is_dry_run);
    client->is_dry_run = TRUE;
    reply(client, SBX_MSG_DONE);
    return TRUE;
}

static gboolean serve_listen(Client *client, SbxMessage *request, GError **error)
{
    int fd = sbx_channel_take_fd(sbx_link_get_channel(client->member.link), 0);
    if (fd < 0)
        return sbx_fail(error, SBX_ERROR_LIMIT, "the supervisor has run out of descriptors");
    sbx_proxy_server_serve_listener(sbx_network_get_proxy(), fd,
                                    sbx_message_get_text(request, SBX_KEY_TOKEN));
    proxy_variables = sbx_commands_list_variables(request, error);
    if (!proxy_variables)
        return FALSE;
    sbx_audience_mute();
    reply(client, SBX_MSG_DONE);
    return TRUE;
}

static gboolean serve_variables(Client *client, SbxMessage *request, GError **error)
{
    SbxMessage *answer = sbx_message_new(SBX_MSG_DONE);
    if (proxy_variables)
        sbx_message_set_texts(answer, SBX_KEY_ENV, sbx_strv(proxy_variables));
    sbx_link_send(client->member.link, answer);
    return TRUE;
}

static gboolean serve_questions(Client *client, SbxMessage *request, GError **error)
{
    g_autoptr(JsonObject) listing = json_object_new();
    JsonArray *rows = sbx_json_add_array(listing, "questions");
    if (sbx_network_get_proxy())
        sbx_proxy_server_list_questions(sbx_network_get_proxy(), rows);
    g_autofree char *text = sbx_json_print_object(listing);
    SbxMessage *answer = sbx_message_new(SBX_MSG_DONE);
    sbx_message_set_text(answer, SBX_KEY_JSON, text);
    sbx_link_send(client->member.link, answer);
    return TRUE;
}

static gboolean serve_answer(Client *client, SbxMessage *request, GError **error)
{
    const char *id = sbx_message_get_text(request, SBX_KEY_ID);
    if (!sbx_network_get_proxy() ||
        !sbx_proxy_server_answer(sbx_network_get_proxy(), id,
                                 sbx_message_get_number(request, SBX_KEY_APPROVED) != 0))
        return sbx_fail(error, SBX_ERROR_NOT_FOUND, "the question '%s' is no longer open", id);
    reply(client, SBX_MSG_DONE);
    return TRUE;
}

static gboolean serve(Client *client, SbxMessage *request, GError **error)
{
    static const struct {
        const char *type;
        gboolean (*serve)(Client *client, SbxMessage *request, GError **error);
    } requests[] = {
        {SBX_MSG_START, serve_start},   {SBX_MSG_PING, serve_ping},
        {SBX_MSG_EXEC, serve_exec},     {SBX_MSG_STOP, serve_stop},
        {SBX_MSG_RELOAD, serve_reload}, {SBX_MSG_DRY_RUN, serve_dry_run},
        {SBX_MSG_LISTEN, serve_listen}, {SBX_MSG_APPROVALS, serve_questions},
        {SBX_MSG_ANSWER, serve_answer}, {SBX_MSG_VARIABLES, serve_variables},
        {SBX_MSG_ATTACH, serve_attach}, {SBX_MSG_SIGNAL_JOB, serve_signal_job},
        {SBX_MSG_DIAL, serve_dial},     {SBX_MSG_STATE, serve_state},
        {SBX_MSG_SWITCH, serve_switch}, {SBX_MSG_RESHARE, serve_reshare},
    };
    const char *id = sbx_message_get_text(request, SBX_KEY_SANDBOX);
    if (*id && !g_str_equal(id, supervisor.record->id))
        return sbx_fail(error, SBX_ERROR_NOT_FOUND, "sandbox '%s' was removed and made anew",
                        sandbox_name());
    /* Stopping works across every version, since it is the way to a newer supervisor. */
    gboolean understood =
        sbx_message_get_number(request, SBX_KEY_VERSION) <= SBX_PROTOCOL_VERSION ||
        sbx_message_is(request, SBX_MSG_STOP);
    for (gsize i = 0; understood && i < G_N_ELEMENTS(requests); i++)
        if (sbx_message_is(request, requests[i].type))
            return requests[i].serve(client, request, error);
    return sbx_fail(error, SBX_ERROR_VERSION,
                    "sandbox '%s' was started by an older libsandbox; run: sbx stop %s",
                    sandbox_name(), sandbox_name());
}

static void on_message(SbxMessage *message, void *data)
{
    Client *client = data;
    g_autoptr(GError) error = NULL;
    if (client->command || client->viewer) {
        if (!sbx_message_is(message, SBX_MSG_SIGNAL) && !sbx_message_is(message, SBX_MSG_RESIZE))
            return;
        if (client->command)
            sbx_commands_pass_on(client->command, message);
        else
            sbx_viewer_pass_on(client->viewer, message);
        return;
    }
    /* A proxy's owner takes any message after the answer to "listen" for the proxy's end. */
    sbx_tracing_set(client->member.link, sbx_message_get_number(message, SBX_KEY_TRACE) &&
                                             !sbx_message_is(message, SBX_MSG_LISTEN));
    if (!serve(client, message, &error))
        sbx_link_send(client->member.link, sbx_message_new_error(error));
}

static gboolean anyone_wants_boot(void)
{
    for (GList *each = clients; each; each = each->next)
        if (((Client *)each->data)->wants_boot)
            return TRUE;
    return FALSE;
}

static void on_closed(const GError *cause, void *data)
{
    g_autofree Client *client = data;
    clients = g_list_remove(clients, client);
    sbx_audience_remove(&client->member);
    sbx_tracing_set(client->member.link, FALSE);
    g_clear_pointer(&client->command, sbx_commands_free);
    g_clear_pointer(&client->viewer, sbx_viewer_free);
    sbx_link_clear(&client->member.link);
    if (client->is_dry_run)
        sbx_network_count_dry_run(-1);
    sbx_idle_restart();
    /* A cancelled start leaves nothing running. */
    if (supervisor.state == SBX_STATE_BOOTING && !anyone_wants_boot())
        sbx_supervisor_end(NULL);
}

static Client *add_client(int fd)
{
    static const SbxLinkHandlers handlers = {on_message, on_closed};
    Client *client = g_new0(Client, 1);
    client->member.link = sbx_link_new(fd, SBX_FRAME_MAX, &handlers, client);
    clients = g_list_prepend(clients, client);
    sbx_audience_add(&client->member);
    return client;
}

void sbx_clients_add_first(int fd)
{
    add_client(fd)->wants_boot = TRUE;
}

static void accept_client(int fd, void *data)
{
    if (sbx_socket_peer_is_us(fd)) {
        add_client(fd);
        return;
    }
    g_autoptr(GError) error = NULL;
    sbx_error_set(&error, SBX_ERROR_FAILED,
                  "sandbox '%s' serves only the user and the user namespace that started it",
                  sandbox_name());
    g_autoptr(SbxChannel) stranger = sbx_channel_new(fd, 0);
    g_autoptr(SbxMessage) refusal = sbx_message_new_error(error);
    sbx_channel_send(stranger, refusal, NULL, 0, sbx_wait_for(NULL, 0), NULL);
}

gboolean sbx_clients_listen(GError **error)
{
    g_autofree char *path = g_build_filename(supervisor.folder, SBX_FILE_SOCKET, NULL);
    int fd = sbx_socket_listen(path, error);
    if (fd < 0)
        return FALSE;
    listener = sbx_listener_new(fd, accept_client, NULL);
    reply(clients->data, SBX_MSG_LISTENING);
    return TRUE;
}

void sbx_clients_dismiss(void)
{
    sbx_listener_clear(&listener);
    g_autoptr(GError) ending = supervisor.failure ? g_error_copy(supervisor.failure) : NULL;
    if (!ending)
        fail_stopped(&ending);
    g_autofree char *first_line = g_strndup(ending->message, strcspn(ending->message, "\n"));
    for (GList *each = clients; each; each = each->next) {
        Client *client = each->data;
        if (client->member.awaits != SBX_AWAITS_END) {
            sbx_link_send(client->member.link, sbx_message_new_error(ending));
            continue;
        }
        if (supervisor.failure)
            sbx_link_send(client->member.link, sbx_message_new_notice(first_line));
        /* The kernel takes longer to clear up after us than a process sandbox takes to start. */
        if (supervisor.record->options->kind != SBX_SANDBOX_VM)
            reply(client, SBX_MSG_STOPPED);
    }
}

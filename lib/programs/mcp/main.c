/* sbx-mcp SANDBOX PATHS...: that sandbox's MCP gateway. Its standard input is a link to the
 * supervisor, which sends each "connection" and "refresh", and takes each "notice". */
#include <fcntl.h>
#include <signal.h>
#include <string.h>

#include "api/exec/exec.h"
#include "api/network/check.h"
#include "api/sandbox/create.h"
#include "audit/audit.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"
#include "client/handle.h"
#include "client/process.h"
#include "ipc/child.h"
#include "programs/mcp/gateway.h"
#include "state/command.h"
#include "state/variables.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxError, sbx_error_free)

enum {
    NOTICE_TIMEOUT_MS = 1000
};

static SbxSandbox *sandbox;
static SbxChannel *supervisor;
static SbxAudit *record_of_calls;
static GMutex lock; /* for those two */

static GPtrArray *list_loaded(void)
{
    g_autoptr(SbxRecord) record = sbx_sandbox_load_record(sandbox, NULL);
    return record ? g_ptr_array_ref(record->options->mcp_servers) : sbx_strings_new();
}

static void notify(const char *text)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    g_autoptr(SbxMessage) message = sbx_message_new(SBX_MSG_NOTICE);
    sbx_message_set_text(message, SBX_KEY_TEXT, text);
    sbx_channel_send(supervisor, message, NULL, 0, sbx_wait_for(NULL, NOTICE_TIMEOUT_MS), NULL);
}

static void audit(const char *server, const char *tool, gboolean is_allowed, const char *reason)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    sbx_audit_add(record_of_calls, "mcp", "decision", is_allowed ? "allow" : "deny", "server",
                  server, "tool", tool, "reason", reason, NULL);
    sbx_audit_flush(record_of_calls, SBX_AUDIT_PATIENT_MS);
}

/* Registering a server allows its host, but a deny still wins. */
static gboolean may_dial(const char *url, GError **error)
{
    return sbx_network_check_not_denied(sandbox, "POST", url, error);
}

typedef struct {
    SbxSandbox *confinement;
    SbxProcess *process;
    SbxChild *child;
    int streams[SBX_STREAMS_PER_COMMAND];
} Server;

static void end_server(void *data)
{
    Server *server = data;
    sbx_process_free(server->process);
    sbx_sandbox_free(server->confinement);
    g_clear_pointer(&server->child, sbx_child_free);
    for (int i = 0; i < SBX_STREAMS_PER_COMMAND; i++)
        sbx_fd_close(&server->streams[i]);
    g_free(server);
}

static gboolean start_confined(Server *server, JsonObject *definition, const SbxCommand *command,
                               SbxWait wait, GError **error)
{
    g_autoptr(SbxError) cause = NULL;
    g_autoptr(SbxSpec) spec = sbx_spec_new_wrap("/", &cause);
    const char *text = NULL;
    for (guint i = 0; !cause && (text = sbx_json_string_at(definition, "mounts", i)); i++)
        sbx_spec_parse_mount(spec, text, &cause);
    for (guint i = 0; !cause && (text = sbx_json_string_at(definition, "allow_network", i)); i++)
        sbx_spec_add_network_rules(spec, SBX_RULE_ALLOW, text, &cause);
    if (cause)
        return sbx_fail(error, SBX_ERROR_FAILED, "%s", sbx_error_get_message(cause));
    sbx_rules_add(spec->options->rules, SBX_SWITCH_LISTED_HOSTS_ONLY, "true", SBX_SOURCE_BUILT_IN,
                  SBX_SCOPE_BUILT_IN);
    server->confinement = sbx_sandbox_create_internal(sandbox->client, spec, 0, wait.cancel, error);
    server->process = server->confinement
                          ? sbx_process_start(server->confinement, command, wait.cancel, error)
                          : NULL;
    return server->process != NULL;
}

static gboolean start_unconfined(Server *server, const SbxCommand *command, GError **error)
{
    g_autoptr(SbxLaunch) launch = sbx_launch_new("/bin/sh");
    sbx_strings_add(launch->argv, "-c", "cd \"$0\" && exec \"$@\"", command->workdir, NULL);
    sbx_strings_add_all(launch->argv, sbx_strv(command->argv));
    sbx_strings_add_printf(launch->environment, "HOME=%s", g_getenv("HOME"));
    sbx_variables_merge(launch->environment, command->variables);
    for (int i = 0; i < SBX_STREAMS_PER_COMMAND; i++) {
        int theirs = -1;
        if (!sbx_fd_socketpair(&server->streams[i], &theirs, error))
            return FALSE;
        fcntl(theirs, F_SETFL, 0);
        sbx_launch_take_stdio(launch, i, theirs);
    }
    return (server->child = sbx_launch_start(launch, error)) != NULL;
}

static gboolean launch(JsonObject *definition, JsonObject *variables, SbxMcpChild *child,
                       SbxWait wait, GError **error)
{
    g_autoptr(GPtrArray) argv = sbx_json_dup_strings(definition, "command");
    g_autoptr(SbxCommand) command = argv ? sbx_command_new(sbx_strv(argv), NULL) : NULL;
    if (!command)
        return sbx_fail(error, SBX_ERROR_INVALID, "its command is malformed");
    const char *first = sbx_json_string_at(definition, "mounts", 0);
    command->workdir = first && strrchr(first, ':')
                           ? g_strndup(first, (gsize)(strrchr(first, ':') - first))
                           : g_strdup("/");
    sbx_command_set_env(command, "PATH",
                        sbx_json_get_string_or(definition, "search_path", SBX_SYSTEM_PATH), NULL);
    g_autoptr(GList) names = json_object_get_members(variables);
    for (GList *name = names; name; name = name->next)
        sbx_command_set_env(command, name->data, sbx_json_get_string_or(variables, name->data, ""),
                            NULL);
    Server *server = g_memdup2(&(Server){.streams = {-1, -1, -1}}, sizeof *server);
    if (!(sbx_json_get_bool(definition, "sandboxed", TRUE)
              ? start_confined(server, definition, command, wait, error)
              : start_unconfined(server, command, error))) {
        end_server(server);
        return FALSE;
    }
    const int *streams = server->process ? server->process->streams : server->streams;
    *child = (SbxMcpChild){{streams[0], streams[1], streams[2]}, end_server, server};
    return TRUE;
}

int main(int argc, char **argv)
{
    (void)signal(SIGPIPE, SIG_IGN);
    g_autoptr(GError) error = NULL;
    SbxPaths *paths = argc > 2 ? sbx_paths_from_arguments((const char *const *)argv + 2) : NULL;
    SbxClient *client = paths ? sbx_client_new_with_paths(paths, &error) : NULL;
    sandbox = client ? sbx_sandbox_open_internal(client, argv[1], &error) : NULL;
    SbxRecord *record = sandbox ? sbx_sandbox_load_record(sandbox, &error) : NULL;
    SbxSettings *settings = record ? sbx_settings_load(paths, &error) : NULL;
    if (!settings || !g_setenv("HOME", record->options->user_home, TRUE)) {
        g_printerr("sbx-mcp is run by libsandbox, not by hand\n");
        return 2;
    }
    g_autofree char *folder = sbx_record_dup_audit_folder(record, paths);
    record_of_calls =
        sbx_audit_new(paths, folder, argv[1],
                      sbx_settings_get_number(settings, SBX_SETTING_AUDIT_SIZE) << 20, NULL);
    supervisor = sbx_channel_new(STDIN_FILENO, SBX_FRAME_DATA_MAX);
    SbxMcpHost host = {paths, settings, list_loaded, launch, may_dial, audit, notify};
    sbx_mcp_gateway_start(&host);
    for (SbxMessage *next;
         (next = sbx_channel_receive(supervisor, sbx_wait_unlimited(NULL), &error));) {
        g_autoptr(SbxMessage) message = next;
        int fd = sbx_channel_take_fd(supervisor, 0);
        if (fd >= 0)
            sbx_mcp_endpoint_accept(fd);
        else
            sbx_mcp_gateway_review();
    }
    sbx_mcp_gateway_stop();
    /* Other threads may still be at work. */
    _exit(0);
}

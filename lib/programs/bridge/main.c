/* sbx-bridge CONFIG STATE STORE VERB [SANDBOX]: what ssh and git run to reach into a sandbox. */
#include <signal.h>
#include <string.h>

#include "api/exec/exec.h"
#include "api/sandbox/unsaved.h"
#include "base/text.h"
#include "programs/bridge/bridge.h"
#include "state/folder.h"

static void print_notice(const SbxEvent *event, void *unused)
{
    if (event->kind == SBX_EVENT_NOTICE || event->kind == SBX_EVENT_NETWORK_DENIED)
        g_printerr("sbx: %s\r\n", event->message);
}

static int serve_git(SbxSandbox *sandbox, const char *service, GError **error)
{
    g_autoptr(SbxRecord) record = sbx_sandbox_load_record(sandbox, error);
    if (!record || (g_str_equal(service, "upload-pack") &&
                    !sbx_unsaved_fetch_lfs(sandbox, record, NULL, error)))
        return -1;
    g_autoptr(SbxCommand) command =
        sbx_command_new((const char *[]){"git", service, ".", NULL}, NULL);
    g_autoptr(SbxProcess) process = sbx_process_start(sandbox, command, NULL, error);
    return process ? sbx_process_relay(process, STDIN_FILENO, STDOUT_FILENO, -1, NULL, NULL) : -1;
}

/* ssh may have put the name in lower case. */
static SbxSandbox *open_host(SbxClient *client, const char *host, GError **error)
{
    g_autofree char *name =
        g_strndup(host, strlen(host) - (g_str_has_suffix(host, ".sbx") ? strlen(".sbx") : 0));
    g_auto(GStrv) names = sbx_folder_list(client->paths, NULL);
    for (char **each = names; each && *each && !g_strv_contains((const char *const *)names, name);
         each++)
        if (g_ascii_strcasecmp(*each, name) == 0)
            return sbx_sandbox_open_internal(client, *each, error);
    return sbx_sandbox_open_internal(client, name, error);
}

static int serve(SbxClient *client, const char *verb, const char *name, GError **error)
{
    if (g_str_equal(verb, "make-key"))
        return sbx_ssh_make_key(client->paths, error) ? 0 : -1;
    gboolean is_ssh = g_str_equal(verb, "ssh");
    g_autoptr(SbxSandbox) sandbox = is_ssh && name ? open_host(client, name, error)
                                                   : sbx_sandbox_open_internal(client, name, error);
    if (sandbox && !is_ssh)
        return serve_git(sandbox, g_str_equal(verb, "receive-pack") ? verb : "upload-pack", error);
    return sandbox && sbx_ssh_serve(sandbox, error) ? 0 : -1;
}

int main(int argc, char **argv)
{
    if (argc < 5) {
        g_printerr("sbx-bridge is run by ssh and git, not by hand\n");
        return 2;
    }
    (void)signal(SIGPIPE, SIG_IGN);
    g_autoptr(GError) error = NULL;
    /* The caller's variables may name another home, or none. */
    SbxPaths *paths = sbx_paths_new(NULL, argv[3], &error);
    if (paths) {
        g_free(paths->config);
        g_free(paths->state);
        paths->config = g_strdup(argv[1]);
        paths->state = g_strdup(argv[2]);
        sbx_strings_add_once(paths->private_folders, argv[1]);
        sbx_strings_add_once(paths->private_folders, argv[2]);
    }
    SbxClient *client = paths ? sbx_client_new_with_paths(paths, &error) : NULL;
    if (client)
        sbx_client_set_event_handler(client, print_notice, NULL, NULL);
    int status = client ? serve(client, argv[4], argv[5], &error) : -1;
    if (error)
        g_printerr("sbx: %s\n", error->message);
    sbx_client_free(client);
    return status < 0 ? 1 : status;
}

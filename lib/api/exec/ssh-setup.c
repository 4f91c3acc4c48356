/* The block in the user's ssh configuration, and the host key that it pins. */
#include <sandbox/sandbox.h>
#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "client/client.h"
#include "ipc/child.h"

#define BEGIN "# libsandbox: begin\n"
#define END "# libsandbox: end\n"
#define BLOCK "(?ms)^# libsandbox: begin\\r?\\n.*?^# libsandbox: end(\\r?\\n|\\z)"
#define CONFIG_MAX ((gsize)16 << 20)

/* Any path can stand in quotes there, but for these. */
static char *dup_value(const char *text, GError **error)
{
    if (strpbrk(text, "\n\r\"") || strstr(text, "${")) {
        sbx_error_set(error, SBX_ERROR_INVALID, "ssh's configuration cannot hold a path such as %s",
                      text);
        return NULL;
    }
    GString *value = g_string_new(text);
    g_string_replace(value, "%", "%%", 0);
    return g_string_free(value, FALSE);
}

static gboolean make_host_key(const SbxPaths *paths, SbxCancel *cancel, GError **error)
{
    g_autofree char *program = sbx_find_helper("sbx-bridge", error);
    g_autoptr(SbxLaunch) launch = program ? sbx_launch_new(program) : NULL;
    if (launch)
        sbx_strings_add(launch->argv, paths->config, paths->state, paths->store, "make-key", NULL);
    return launch && sbx_launch_run(launch, "cannot make the host key", NULL, NULL,
                                    sbx_wait_for(cancel, 15000), error);
}

static gboolean replace_block(const char *config, const char *block, GError **error)
{
    g_autofree char *home = sbx_find_user_home();
    g_autofree char *given =
        config ? g_strdup(config) : g_build_filename(home, ".ssh/config", NULL);
    g_autofree char *path = sbx_path_resolve(given);
    g_autofree char *folder = g_path_get_dirname(path);
    struct stat info = {.st_mode = 0600};
    gsize size = 0;
    g_autofree char *old =
        stat(path, &info) == 0 ? sbx_file_read(path, CONFIG_MAX, &size, error) : g_strdup("");
    if (!old || (strlen(old) != size &&
                 !sbx_fail(error, SBX_ERROR_INVALID, "%s is no text that ssh reads", path)))
        return FALSE;
    g_autoptr(GRegex) form = g_regex_new(BLOCK, G_REGEX_RAW, 0, NULL);
    g_autofree char *rest = g_regex_replace_literal(form, old, -1, 0, "", 0, NULL);
    /* First, since ssh takes the first value that it finds for each option. */
    g_autofree char *text = g_strconcat(block, rest, NULL);
    return g_str_equal(text, old) ||
           (sbx_dir_make(folder, 0700, error) &&
            sbx_file_replace(path, text, -1, info.st_mode & ACCESSPERMS, error));
}

bool sbx_client_add_ssh_config(SbxClient *client, const char *config, SbxCancel *cancel,
                               SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autofree char *bridge = sbx_bridge_dup_command(client->paths, error);
    g_autofree char *command = bridge ? dup_value(bridge, error) : NULL;
    g_autofree char *state = command ? dup_value(client->paths->state, error) : NULL;
    if (!state || !make_host_key(client->paths, cancel, error))
        return false;
    g_autofree char *block = g_strdup_printf(BEGIN "Host *.sbx\n"
                                                   "    ProxyCommand %s ssh '%%n'\n"
                                                   "    HostKeyAlias libsandbox\n"
                                                   "    UserKnownHostsFile \"%s/ssh/known_hosts\"\n"
                                                   "    StrictHostKeyChecking yes\n"
                                                   "    PubkeyAuthentication no\n"
                                                   "    ForwardAgent no\n"
                                                   "    ForwardX11 no\n"
                                                   "Host *\n" END,
                                             command, state);
    return replace_block(config, block, error);
}

bool sbx_client_remove_ssh_config(SbxClient *client, const char *config, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return replace_block(config, "", error);
}

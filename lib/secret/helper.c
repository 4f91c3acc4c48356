#include "secret/helper.h"
#include "base/fd.h"
#include "base/text.h"
#include "secret/store.h"

#include <string.h>

enum {
    /* It may wait for a lock, a keyring and a server in turn, each under the setting. */
    WAITS_MAX = 4
};

void sbx_secret_helper_export_session(GPtrArray *environment)
{
    g_auto(GStrv) names = g_strsplit(SBX_SESSION_VARIABLES, " ", -1);
    for (char **name = names; *name; name++)
        if (g_getenv(*name))
            sbx_strings_add_printf(environment, "%s=%s", *name, g_getenv(*name));
}

SbxMessage *sbx_secret_helper_new_request(const char *type, const char *store, const char *name)
{
    SbxMessage *request = sbx_message_new(type);
    sbx_message_set_text(request, SBX_KEY_STORE, store);
    sbx_message_set_text(request, SBX_KEY_NAME, name);
    return request;
}

static gboolean give_data(SbxLaunch *launch, const void *data, gsize size, gboolean is_input,
                          GError **error)
{
    int fd = sbx_fd_from_data(data, size, error);
    if (fd >= 0 && is_input)
        sbx_launch_take_stdio(launch, STDIN_FILENO, fd);
    else if (fd >= 0)
        sbx_launch_take_fd(launch, fd);
    return fd >= 0;
}

int sbx_secret_helper_start(const SbxPaths *paths, const SbxSettings *settings, SbxMessage *request,
                            const char *value, SbxChild **child, GError **error)
{
    g_autoptr(SbxMessage) owned = request;
    g_autoptr(GBytes) encoded = sbx_message_encode(owned);
    g_autofree char *program = sbx_find_helper("sbx-secret-helper", error);
    sbx_autofd int ours = -1;
    int theirs = -1;
    if (!program || !sbx_fd_socketpair(&ours, &theirs, error))
        return -1;
    g_autoptr(SbxLaunch) launch = sbx_launch_new(program);
    sbx_launch_take_fd(launch, theirs);
    sbx_paths_to_arguments(paths, launch->argv);
    sbx_settings_export(settings, launch->environment);
    sbx_secret_helper_export_session(launch->environment);
    if (!give_data(launch, g_bytes_get_data(encoded, NULL), g_bytes_get_size(encoded), FALSE,
                   error) ||
        (value && !give_data(launch, value, strlen(value), TRUE, error)))
        return -1;
    *child = sbx_launch_start(launch, error);
    return *child ? g_steal_fd(&ours) : -1;
}

SbxMessage *sbx_secret_helper_ask(const SbxPaths *paths, SbxMessage *request, const char *value,
                                  SbxCancel *cancel, GError **error)
{
    g_autoptr(SbxMessage) owned = request;
    g_autoptr(SbxSettings) settings = sbx_settings_load(paths, error);
    g_autoptr(SbxChild) child = NULL;
    int fd = settings ? sbx_secret_helper_start(paths, settings, g_steal_pointer(&owned), value,
                                                &child, error)
                      : -1;
    if (fd < 0)
        return NULL;
    g_autoptr(SbxChannel) channel = sbx_channel_new(fd, SBX_FRAME_MAX);
    guint64 patience = WAITS_MAX * sbx_settings_get_number(settings, SBX_SETTING_TIMEOUT_SECRET);
    SbxWait wait = sbx_wait_for(
        cancel, patience + sbx_settings_get_number(settings, SBX_SETTING_TIMEOUT_REQUEST));
    return sbx_channel_receive(channel, wait, error);
}

void sbx_secret_helper_forget(const SbxPaths *paths, const char *sandbox_folder)
{
    g_autofree char *store = sbx_secret_store_path(paths, sandbox_folder);
    g_autoptr(SbxMessage) done =
        access(store, F_OK) == 0
            ? sbx_secret_helper_ask(paths,
                                    sbx_secret_helper_new_request(SBX_MSG_FORGET, store, NULL),
                                    NULL, NULL, NULL)
            : NULL;
}

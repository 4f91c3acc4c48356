/* An SSH server for one client, who is the user: ssh runs us as its ProxyCommand. So there is no
 * sign-in, and the sandbox needs no sshd. */
#include <libssh/callbacks.h>
#include <libssh/server.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "api/sandbox/start.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "client/control.h"
#include "programs/bridge/bridge.h"

enum {
    CHANNELS_MAX = 256,
    GREETING_SECONDS = 60,
    /* A call for one channel may take in what is for another, which then raises no event. */
    RECHECK_MS = 200,
};

static SbxSandbox *target;
static GPtrArray *channels;

gboolean sbx_ssh_make_key(const SbxPaths *paths, GError **error)
{
    g_autofree char *folder = g_build_filename(paths->state, "ssh", NULL);
    g_autofree char *path = g_build_filename(folder, "host_key", NULL);
    g_autofree char *known = g_build_filename(folder, "known_hosts", NULL);
    sbx_autofd int lock = sbx_dir_make(folder, 0700, error)
                              ? sbx_lock_take(folder, sbx_wait_for(NULL, 10000), error)
                              : -1;
    ssh_key key = NULL;
    g_autofree char *text = NULL;
    umask(077);
    gboolean is_made = lock >= 0 &&
                       (ssh_pki_import_privkey_file(path, NULL, NULL, NULL, &key) == SSH_OK ||
                        (ssh_pki_generate(SSH_KEYTYPE_ED25519, 0, &key) == SSH_OK &&
                         ssh_pki_export_privkey_file(key, NULL, NULL, NULL, path) == SSH_OK)) &&
                       ssh_pki_export_pubkey_base64(key, &text) == SSH_OK;
    ssh_key_free(key);
    g_autofree char *line = g_strconcat("libsandbox ssh-ed25519 ", text, "\n", NULL);
    if (lock >= 0 && !is_made)
        return sbx_fail(error, SBX_ERROR_FAILED, "cannot write %s", path);
    return is_made && sbx_file_replace(known, line, -1, 0600, error);
}

/* libssh needs one socket, and ssh gives two pipes. */
static void *carry(void *data)
{
    const int *ends = data;
    char piece[SBX_FRAME_DATA_MAX];
    for (ssize_t size; sbx_wait_fd(sbx_wait_unlimited(NULL), ends[0], POLLIN, NULL) &&
                       (size = read(ends[0], piece, sizeof piece)) > 0;)
        if (!sbx_fd_write_all(ends[1], piece, (gsize)size))
            break;
    shutdown(ends[1], SHUT_WR);
    return NULL;
}

static int open_socket(void)
{
    static int inward[2] = {STDIN_FILENO};
    static int outward[2] = {-1, STDOUT_FILENO};
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return -1;
    inward[1] = outward[0] = pair[0];
    g_thread_unref(g_thread_new("inward", carry, inward));
    g_thread_unref(g_thread_new("outward", carry, outward));
    return pair[1];
}

static int accept_user(ssh_session session, const char *user, void *unused)
{
    return SSH_AUTH_SUCCESS;
}

static int dial(const char *host, int port)
{
    sbx_autofd int ours = -1;
    sbx_autofd int theirs = -1;
    if (!sbx_text_is_one_of(host, "localhost 127.0.0.1 ::1") || port < 1 || port > G_MAXUINT16 ||
        !sbx_fd_socketpair(&ours, &theirs, NULL))
        return -1;
    g_autoptr(GError) error = NULL;
    SbxMessage *request = sbx_message_new(SBX_MSG_DIAL);
    sbx_message_set_number(request, SBX_KEY_PORT, port);
    return sbx_control_request(target, request, theirs, NULL, &error) ? g_steal_fd(&ours) : -1;
}

/* Returns 1 to have the request refused. */
static int take_request(ssh_session session, ssh_message message, void *unused)
{
    int kind = ssh_message_subtype(message);
    if (ssh_message_type(message) != SSH_REQUEST_CHANNEL_OPEN || channels->len >= CHANNELS_MAX)
        return 1;
    int fd = kind == SSH_CHANNEL_DIRECT_TCPIP
                 ? dial(ssh_message_channel_request_open_destination(message),
                        ssh_message_channel_request_open_destination_port(message))
                 : -1;
    ssh_channel channel = fd >= 0 || kind == SSH_CHANNEL_SESSION
                              ? ssh_message_channel_request_open_reply_accept(message)
                              : NULL;
    if (channel)
        g_ptr_array_add(channels, sbx_ssh_channel_new(target, channel, g_steal_fd(&fd)));
    sbx_fd_close(&fd);
    return !channel;
}

static void run(ssh_session session, int supervisor)
{
    ssh_event event = ssh_event_new();
    ssh_event_add_session(event, session);
    while (ssh_event_dopoll(event, 0) != SSH_ERROR && ssh_is_connected(session)) {
        g_autoptr(GArray) waits = g_array_new(FALSE, FALSE, sizeof(struct pollfd));
        gboolean has_moved = FALSE;
        for (guint i = 0; i < channels->len; i++)
            has_moved |= sbx_ssh_channel_step(channels->pdata[i]);
        for (guint i = channels->len; i-- > 0;) {
            if (!sbx_ssh_channel_has_ended(channels->pdata[i]))
                continue;
            g_ptr_array_remove_index(channels, i);
            has_moved = TRUE;
        }
        short events =
            (short)(POLLIN | (ssh_get_poll_flags(session) & SSH_WRITE_PENDING ? POLLOUT : 0));
        g_array_append_vals(
            waits, (struct pollfd[]){{supervisor, POLLRDHUP}, {ssh_get_fd(session), events}}, 2);
        for (guint i = 0; i < channels->len; i++)
            sbx_ssh_channel_list_waits(channels->pdata[i], waits);
        poll((struct pollfd *)(void *)waits->data, waits->len,
             has_moved           ? 0
             : channels->len > 0 ? RECHECK_MS
                                 : -1);
        if (g_array_index(waits, struct pollfd, 0).revents && !has_moved)
            break;
    }
    g_ptr_array_set_size(channels, 0);
    ssh_event_remove_session(event, session);
    ssh_event_free(event);
}

gboolean sbx_ssh_serve(SbxSandbox *sandbox, GError **error)
{
    static struct ssh_server_callbacks_struct callbacks = {.size = sizeof callbacks,
                                                           .auth_none_function = accept_user};
    g_autoptr(SbxRecord) record = sbx_sandbox_load_record(sandbox, error);
    g_autoptr(SbxSettings) settings =
        record ? sbx_settings_load(sandbox->client->paths, error) : NULL;
    /* While this connection is open, the sandbox counts as used. */
    g_autoptr(SbxChannel) control =
        settings ? sbx_sandbox_connect_started(sandbox, record, settings, NULL, error) : NULL;
    if (!control)
        return FALSE;
    g_autofree char *key = g_build_filename(sandbox->client->paths->state, "ssh/host_key", NULL);
    ssh_bind listener = ssh_bind_new();
    ssh_session session = ssh_new();
    target = sandbox;
    channels = g_ptr_array_new_with_free_func((GDestroyNotify)sbx_ssh_channel_free);
    ssh_bind_options_set(listener, SSH_BIND_OPTIONS_PROCESS_CONFIG, &(bool){false});
    ssh_options_set(session, SSH_OPTIONS_TIMEOUT, &(long){GREETING_SECONDS});
    ssh_set_server_callbacks(session, &callbacks);
    ssh_set_message_callback(session, take_request, NULL);
    if (ssh_bind_options_set(listener, SSH_BIND_OPTIONS_HOSTKEY, key) != SSH_OK)
        sbx_error_set(error, SBX_ERROR_FAILED, "the host key is gone; run: sbx setup ssh");
    else if (ssh_bind_accept_fd(listener, session, open_socket()) != SSH_OK ||
             ssh_handle_key_exchange(session) != SSH_OK)
        sbx_error_set(error, SBX_ERROR_PROTOCOL, "cannot agree with the SSH client: %s",
                      ssh_get_error(session));
    else
        run(session, sbx_channel_get_fd(control));
    ssh_free(session);
    ssh_bind_free(listener);
    return !*error;
}

/* Joins one SSH channel to a command or a port in the sandbox. */
#include <libssh/callbacks.h>
#include <libssh/server.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "api/exec/exec.h"
#include "base/fd.h"
#include "base/text.h"
#include "programs/bridge/bridge.h"

#define LOGIN "command -v bash >/dev/null && exec bash \"$@\"; exec sh \"$@\""
#define SFTP                                                                                       \
    "for each in /usr/lib/openssh /usr/libexec/openssh /usr/lib/ssh /usr/libexec; do "             \
    "[ ! -x $each/sftp-server ] || exec $each/sftp-server; done; "                                 \
    "echo 'sbx: the sandbox has no sftp-server' >&2; exit 127"

enum {
    PIECE_SIZE = 32 << 10,
    SSH_FAILURE = 255,
};

struct SbxSshChannel {
    SbxSandbox *sandbox;
    ssh_channel channel;
    struct ssh_channel_callbacks_struct callbacks;
    SbxCommand *command;
    SbxProcess *process;
    int connection;
    int fds[SBX_STREAMS_PER_COMMAND]; /* borrowed; each is -1 before it begins and once it ends */
    gboolean has_begun;
    gboolean has_ended;
    GError *failure;
    gsize start;
    gsize end;
    char input[PIECE_SIZE];
};

static int take_terminal(ssh_session session, ssh_channel channel, const char *type, int columns,
                         int rows, int width, int height, void *data)
{
    SbxSshChannel *self = data;
    sbx_command_set_terminal(self->command, (guint16)rows, (guint16)columns);
    return 0;
}

static int take_size(ssh_session session, ssh_channel channel, int columns, int rows, int width,
                     int height, void *data)
{
    SbxSshChannel *self = data;
    if (self->process)
        sbx_process_resize(self->process, (guint16)rows, (guint16)columns, NULL);
    return 0;
}

/* A user's SendEnv may well match an API key. */
static int take_variable(ssh_session session, ssh_channel channel, const char *name,
                         const char *value, void *data)
{
    SbxSshChannel *self = data;
    return !sbx_text_is_one_of(name, "COLORTERM GIT_PROTOCOL") ||
           !sbx_command_set_env(self->command, name, value, NULL);
}

/* A failure to start is told on the channel, where the user sees it. */
static int begin(SbxSshChannel *self, const char *const *argv)
{
    if (self->has_begun)
        return 1;
    self->has_begun = TRUE;
    g_ptr_array_set_size(self->command->argv, 0);
    sbx_strings_add_all(self->command->argv, argv);
    self->process = sbx_process_start(self->sandbox, self->command, NULL, &self->failure);
    if (self->process)
        memcpy(self->fds, self->process->streams, sizeof self->fds);
    return 0;
}

static int take_shell(ssh_session session, ssh_channel channel, void *self)
{
    return begin(self, (const char *[]){"sh", "-c", LOGIN, "sh", "-l", NULL});
}

static int take_command(ssh_session session, ssh_channel channel, const char *command, void *self)
{
    return begin(self, (const char *[]){"sh", "-c", LOGIN, "sh", "-c", command, NULL});
}

static int take_subsystem(ssh_session session, ssh_channel channel, const char *name, void *self)
{
    return !g_str_equal(name, "sftp") || begin(self, (const char *[]){"sh", "-c", SFTP, NULL});
}

SbxSshChannel *sbx_ssh_channel_new(SbxSandbox *sandbox, ssh_channel channel, int fd)
{
    SbxSshChannel *self = g_new(SbxSshChannel, 1);
    *self = (SbxSshChannel){sandbox,
                            channel,
                            {.size = sizeof self->callbacks,
                             .userdata = self,
                             .channel_pty_request_function = take_terminal,
                             .channel_pty_window_change_function = take_size,
                             .channel_env_request_function = take_variable,
                             .channel_shell_request_function = take_shell,
                             .channel_exec_request_function = take_command,
                             .channel_subsystem_request_function = take_subsystem},
                            sbx_command_new((const char *[]){"sh", NULL}, NULL),
                            .connection = fd,
                            .fds = {fd, fd, -1},
                            .has_begun = fd >= 0};
    ssh_set_channel_callbacks(channel, &self->callbacks);
    return self;
}

void sbx_ssh_channel_free(SbxSshChannel *self)
{
    ssh_remove_channel_callbacks(self->channel, &self->callbacks);
    ssh_channel_free(self->channel);
    sbx_process_free(self->process);
    sbx_command_free(self->command);
    sbx_fd_close(&self->connection);
    g_clear_error(&self->failure);
    g_free(self);
}

static gboolean move_input(SbxSshChannel *self)
{
    int *fd = &self->fds[STDIN_FILENO];
    if (self->start == self->end) {
        int size =
            ssh_channel_poll(self->channel, 0) > 0
                ? ssh_channel_read_nonblocking(self->channel, self->input, sizeof self->input, 0)
                : 0;
        self->start = 0;
        self->end = *fd < 0 ? 0 : (gsize)MAX(size, 0);
        if (size > 0 || *fd < 0 || !ssh_channel_is_eof(self->channel))
            return size > 0;
        shutdown(g_steal_fd(fd), SHUT_WR);
        return TRUE;
    }
    ssize_t count = send(*fd, self->input + self->start, self->end - self->start, MSG_NOSIGNAL);
    if (count < 0 && sbx_errno_is_transient())
        return FALSE;
    self->start = count < 0 ? self->end : self->start + (gsize)count;
    *fd = count < 0 ? -1 : *fd;
    return TRUE;
}

static gboolean move_output(SbxSshChannel *self, int stream)
{
    char piece[PIECE_SIZE];
    guint32 room = MIN(ssh_channel_window_size(self->channel), sizeof piece);
    if (self->fds[stream] < 0 || room == 0)
        return FALSE;
    ssize_t size = read(self->fds[stream], piece, room);
    if (size < 0 && sbx_errno_is_transient())
        return FALSE;
    if (size > 0)
        (stream == STDOUT_FILENO ? ssh_channel_write
                                 : ssh_channel_write_stderr)(self->channel, piece, (guint32)size);
    else
        self->fds[stream] = -1;
    if (size <= 0 && self->connection >= 0)
        ssh_channel_send_eof(self->channel);
    return TRUE;
}

static void finish(SbxSshChannel *self)
{
    int status = self->process
                     ? sbx_process_await(self->process, sbx_wait_for(NULL, 0), &self->failure)
                     : -1;
    g_autofree char *text =
        self->failure ? g_strconcat("sbx: ", self->failure->message, "\r\n", NULL) : NULL;
    if (text)
        ssh_channel_write_stderr(self->channel, text, (guint32)strlen(text));
    if (self->connection < 0)
        ssh_channel_request_send_exit_status(self->channel, status < 0 ? SSH_FAILURE : status);
    self->has_ended = TRUE;
}

/* The library reads from the client within any of its calls, so the caller repeats until nothing
 * has moved. */
gboolean sbx_ssh_channel_step(SbxSshChannel *self)
{
    self->has_ended = ssh_channel_is_closed(self->channel) && self->start == self->end &&
                      ssh_channel_poll(self->channel, 0) <= 0;
    if (!self->has_begun || self->has_ended)
        return FALSE;
    gboolean has_moved = move_input(self);
    has_moved |= move_output(self, STDOUT_FILENO);
    has_moved |= move_output(self, STDERR_FILENO);
    if (self->process)
        sbx_process_take_messages(self->process);
    gboolean is_over = self->connection >= 0
                           ? self->fds[STDIN_FILENO] < 0
                           : !self->process || sbx_process_has_ended(self->process);
    if (is_over && self->fds[STDOUT_FILENO] < 0 && self->fds[STDERR_FILENO] < 0)
        finish(self);
    return has_moved;
}

gboolean sbx_ssh_channel_has_ended(const SbxSshChannel *self)
{
    return self->has_ended;
}

void sbx_ssh_channel_list_waits(const SbxSshChannel *self, GArray *waits)
{
    gboolean has_room = ssh_channel_window_size(self->channel) > 0;
    struct pollfd fds[] = {{self->start < self->end ? self->fds[STDIN_FILENO] : -1, POLLOUT},
                           {has_room ? self->fds[STDOUT_FILENO] : -1, POLLIN},
                           {has_room ? self->fds[STDERR_FILENO] : -1, POLLIN},
                           {self->process && !sbx_process_has_ended(self->process)
                                ? sbx_channel_get_fd(self->process->control)
                                : -1,
                            POLLIN}};
    g_array_append_vals(waits, fds, G_N_ELEMENTS(fds));
}

#include "programs/init/commands.h"

#include <sandbox/process.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <termios.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/watch.h"
#include "programs/init/spawn.h"

enum {
    /* How long output is awaited from children that outlive the command. */
    OUTPUT_GRACE_MS = 500,
    HANG_UP_GRACE_MS = 2000,
    FULL_DISK_BYTES = 1 << 20,
};

typedef struct {
    guint32 id;
    SbxSpawned child;
    SbxWatch *verdict_watch;
    gboolean started;
    gboolean stopped_early; /* before the news of its start */
    gboolean reaped;
    int wait_status;
    gint64 oom_kills_before;
    guint grace_timer;
    int held_terminal;
} Command;

static SbxLink *host;
static gboolean in_vm;
static SbxMux *mux;
static GHashTable *commands; /* by id */

static void tell(guint32 id, SbxMessage *message)
{
    sbx_message_set_number(message, SBX_KEY_ID, id);
    sbx_link_send(host, message);
}

static gint64 count_oom_kills(void)
{
    g_autofree char *counters = sbx_file_read("/proc/vmstat", 1 << 20, NULL, NULL);
    const char *line = counters ? strstr(counters, "\noom_kill ") : NULL;
    return line ? g_ascii_strtoll(strchr(line, ' '), NULL, 10) : 0;
}

static guint32 explain_failure(const Command *command)
{
    struct statvfs disk;
    gboolean full = statvfs("/", &disk) == 0 &&
                    (disk.f_bavail * disk.f_bsize < FULL_DISK_BYTES || disk.f_favail == 0);
    return (full ? SBX_EXIT_DISK_FULL : 0) |
           (count_oom_kills() > command->oom_kills_before ? SBX_EXIT_OUT_OF_MEMORY : 0);
}

static void kill_session(pid_t session)
{
    kill(-session, SIGKILL);
    g_auto(GStrv) names = sbx_dir_list("/proc", NULL);
    for (char **name = names; name && *name; name++) {
        pid_t pid = (pid_t)strtol(*name, NULL, 10);
        /* The leader may not have made its session yet. */
        if (pid > 1 && (pid == session || getsid(pid) == session))
            kill(pid, SIGKILL);
    }
}

static void kill_session_later(void *session)
{
    kill_session(GPOINTER_TO_INT(session));
}

static void free_command(void *data)
{
    Command *command = data;
    for (guint i = 0; i < SBX_STREAMS_PER_COMMAND; i++) {
        sbx_mux_remove(mux, command->id + i);
        sbx_fd_close(&command->child.streams[i]);
    }
    sbx_watch_clear(&command->verdict_watch);
    sbx_fd_close(&command->child.verdict);
    sbx_fd_close(&command->held_terminal);
    sbx_timer_clear(&command->grace_timer);
    g_free(command);
}

static void forget(Command *command)
{
    g_hash_table_remove(commands, GUINT_TO_POINTER(command->id));
}

static void finish_if_done(Command *command)
{
    if (!command->started || !command->reaped || command->child.streams[1] >= 0 ||
        command->child.streams[2] >= 0)
        return;
    int status = command->wait_status;
    SbxMessage *message = sbx_message_new(SBX_MSG_EXIT);
    sbx_message_set_number(message, SBX_KEY_STATUS, WIFEXITED(status) ? WEXITSTATUS(status) : 0);
    sbx_message_set_number(message, SBX_KEY_SIGNAL, WIFSIGNALED(status) ? WTERMSIG(status) : 0);
    sbx_message_set_number(message, SBX_KEY_FLAGS, status && in_vm ? explain_failure(command) : 0);
    tell(command->id, message);
    forget(command);
}

typedef struct {
    int fd;
    SbxWatch *watch;
} Drain;

static void drain(GIOCondition ready, void *data)
{
    Drain *leftover = data;
    char buffer[SBX_FRAME_DATA_MAX];
    ssize_t count = read(leftover->fd, buffer, sizeof buffer);
    if (count > 0 || (count < 0 && sbx_errno_is_transient()))
        return;
    sbx_watch_clear(&leftover->watch);
    close(leftover->fd);
    g_free(leftover);
}

static void on_output_done(guint32 stream, SbxStreamOutcome outcome, void *data)
{
    Command *command = data;
    int *fd = &command->child.streams[stream - command->id];
    /* A program may close its terminal before it ends, and must not be hung up on for that. */
    if (outcome == SBX_STREAM_ENDED && command->child.has_terminal)
        command->held_terminal = dup(*fd);
    if (outcome == SBX_STREAM_ENDED) {
        /* A server left in the background must not die of SIGPIPE when it next logs. */
        Drain *leftover = g_new(Drain, 1);
        leftover->fd = g_steal_fd(fd);
        leftover->watch = sbx_watch_new(leftover->fd, G_IO_IN, drain, leftover);
    } else if (command->child.has_terminal) {
        sbx_mux_remove(mux, command->id);
        sbx_fd_close(&command->child.streams[0]);
    }
    sbx_fd_close(fd);
    finish_if_done(command);
}

static void on_input_done(guint32 stream, SbxStreamOutcome outcome, void *data)
{
    Command *command = data;
    int *fd = &command->child.streams[0];
    struct termios modes;
    /* Twice: after part of a line, the first only hands that part over. */
    if (command->child.has_terminal && outcome == SBX_STREAM_ENDED && tcgetattr(*fd, &modes) == 0)
        sbx_fd_write_all(*fd, (cc_t[]){modes.c_cc[VEOF], modes.c_cc[VEOF]},
                         modes.c_lflag & ICANON ? 2 : 1);
    sbx_fd_close(fd);
}

static void stop_awaiting_output(void *data)
{
    Command *command = data;
    guint32 id = command->id;
    command->grace_timer = 0;
    /* Either call may free the command. */
    sbx_mux_finish_source(mux, id + 1);
    sbx_mux_finish_source(mux, id + 2);
}

static void on_ended(Command *command)
{
    command->grace_timer = g_timeout_add_once(OUTPUT_GRACE_MS, stop_awaiting_output, command);
    finish_if_done(command);
}

static void on_verdict(GIOCondition ready, void *data)
{
    Command *command = data;
    char verdict[PIPE_BUF] = "";
    if (read(command->child.verdict, verdict, sizeof verdict - 1) > 0) {
        g_autoptr(GError) error = g_error_new_literal(SBX_ERROR_DOMAIN, verdict[0], verdict + 1);
        tell(command->id, sbx_message_new_error(error));
        forget(command);
        return;
    }
    sbx_watch_clear(&command->verdict_watch);
    command->started = TRUE;
    tell(command->id, sbx_message_new(SBX_MSG_STARTED));
    if (command->stopped_early)
        tell(command->id, sbx_message_new(SBX_MSG_SUSPENDED));
    for (guint i = 1; i < SBX_STREAMS_PER_COMMAND; i++) {
        if (command->child.streams[i] >= 0)
            sbx_mux_add_source(mux, command->id + i, command->child.streams[i], on_output_done,
                               command);
        else
            sbx_link_send_frame(host, SBX_FRAME_END, command->id + i, NULL, 0);
    }
    if (command->reaped)
        on_ended(command);
}

static void start(guint32 id, SbxMessage *request)
{
    g_autoptr(GError) error = NULL;
    g_autofree Command *command = g_new0(Command, 1);
    command->id = id;
    command->held_terminal = -1;
    command->oom_kills_before = in_vm ? count_oom_kills() : 0;
    if (!sbx_spawn(request, in_vm, &command->child, &error)) {
        tell(id, sbx_message_new_error(error));
        return;
    }
    command->verdict_watch = sbx_watch_new(command->child.verdict, G_IO_IN, on_verdict, command);
    sbx_mux_add_sink(mux, id, command->child.streams[0], on_input_done, command);
    g_hash_table_insert(commands, GUINT_TO_POINTER(id), g_steal_pointer(&command));
}

static void send_signal(const Command *command, int signal_number)
{
    if (signal_number == SIGKILL)
        kill_session(command->child.pid);
    else
        kill(-command->child.pid, signal_number);
}

void sbx_commands_handle(SbxMessage *message)
{
    guint32 id = (guint32)sbx_message_get_number(message, SBX_KEY_ID);
    Command *command = g_hash_table_lookup(commands, GUINT_TO_POINTER(id));
    if (!command) {
        if (sbx_message_is(message, SBX_MSG_EXEC))
            start(id, message);
    } else if (sbx_message_is(message, SBX_MSG_SIGNAL)) {
        send_signal(command, (int)sbx_message_get_number(message, SBX_KEY_NUMBER));
    } else if (sbx_message_is(message, SBX_MSG_RESIZE)) {
        sbx_terminal_resize(command->child.streams[1], message);
    } else if (sbx_message_is(message, SBX_MSG_HANG_UP)) {
        if (!command->reaped) {
            send_signal(command, SIGHUP);
            g_timeout_add_once(HANG_UP_GRACE_MS, kill_session_later,
                               GINT_TO_POINTER(command->child.pid));
        }
        forget(command);
    }
}

static gboolean has_pid(void *id, void *data, void *pid)
{
    Command *command = data;
    return !command->reaped && command->child.pid == GPOINTER_TO_INT(pid);
}

void sbx_commands_stopped(pid_t pid, int signal_number)
{
    Command *command = g_hash_table_find(commands, has_pid, GINT_TO_POINTER(pid));
    if (!command || signal_number != SIGTSTP)
        return;
    if (command->started)
        tell(command->id, sbx_message_new(SBX_MSG_SUSPENDED));
    else
        command->stopped_early = TRUE;
}

void sbx_commands_reaped(pid_t pid, int wait_status)
{
    Command *command = g_hash_table_find(commands, has_pid, GINT_TO_POINTER(pid));
    if (!command)
        return;
    command->reaped = TRUE;
    command->wait_status = wait_status;
    if (command->started)
        on_ended(command);
}

static void hang_up_terminal(void *id, void *data, void *unused)
{
    Command *command = data;
    if (command->child.has_terminal && !command->reaped)
        send_signal(command, SIGHUP);
}

void sbx_commands_hang_up_terminals(void)
{
    g_hash_table_foreach(commands, hang_up_terminal, NULL);
}

void sbx_commands_init(SbxLink *link, SbxMux *streams, gboolean owns_machine)
{
    host = link;
    in_vm = owns_machine;
    mux = streams;
    commands = g_hash_table_new_full(NULL, NULL, NULL, free_command);
}

/* sbx-keeper: its standard input leads to the supervisor, and descriptor 3 to the file server or to
 * init. It outlives both for a moment, to finish the history and to tidy the workspace. */
#include <linux/capability.h>
#include <signal.h>
#include <sys/syscall.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "held/stage.h"
#include "ipc/command-tag.h"
#include "programs/keeper/broker/broker.h"
#include "programs/keeper/covers.h"
#include "programs/keeper/discovery.h"
#include "programs/keeper/file-server.h"
#include "programs/keeper/keeper.h"
#include "programs/keeper/moves.h"
#include "programs/keeper/release/lockers.h"
#include "programs/keeper/release/release.h"
#include "programs/keeper/release/tips.h"
#include "programs/keeper/runs.h"
#include "programs/keeper/target.h"

enum {
    SEAL_DELAY_US = 2000,
    POLL_US = 100000,
    POLL_US_PER_FILE = 100,
    COVERS_US = 250000,
    JAIL_END_MS = 2000,
    RULES_MAX = 256 << 20,
};

/* When each chore is next due, in monotonic microseconds. */
static struct {
    gint64 seal;
    gint64 poll;
    gint64 covers;
} due = {G_MAXINT64, G_MAXINT64, G_MAXINT64};

static GQueue ending = G_QUEUE_INIT; /* the ids of runs */
static int peer = SBX_KEEPER_PEER_FD;

static gboolean read_unstaged(const SbxWorkRoot *root, const char *path, SbxVersion *version)
{
    return sbx_stage_read_host(g_hash_table_lookup(keeper.by_path, root->path), path, version);
}

static gboolean is_read_only(const SbxWorkRoot *root)
{
    return sbx_target_decide(root->path, sbx_use_to_place(S_IFDIR)).verdict.effect ==
           SBX_FILE_READ_ONLY;
}

static void add_root(const char *path, GPtrArray *old_roots)
{
    SbxWorkRoot *root = NULL;
    /* One that is open already stays the same folder, even if the host has moved it. */
    for (guint i = 0; !root && old_roots && i < old_roots->len; i++)
        if (g_str_equal(((SbxWorkRoot *)old_roots->pdata[i])->path, path))
            root = g_ptr_array_steal_index(old_roots, i);
    if (!root && !(root = sbx_work_root_open(path)))
        return;
    sbx_fd_close(&root->private_fd);
    root->read_unstaged = read_unstaged;
    root->is_read_only = is_read_only;
    SbxHolds *holds = sbx_holds_new(keeper.history, root);
    g_ptr_array_add(keeper.roots, root);
    g_ptr_array_add(keeper.holds, holds);
    g_hash_table_insert(keeper.by_path, root->path, holds);
    sbx_release_note_change(holds);
}

static void set_roots(char **paths)
{
    sbx_tips_note_after();
    sbx_runs_close_all();
    sbx_release_forget();
    g_autoptr(GPtrArray) old_roots = keeper.roots;
    g_clear_pointer(&keeper.holds, g_ptr_array_unref);
    g_clear_pointer(&keeper.by_path, g_hash_table_unref);
    keeper.roots = sbx_work_roots_new();
    keeper.holds = g_ptr_array_new_with_free_func((GDestroyNotify)sbx_holds_free);
    keeper.by_path = g_hash_table_new(g_str_hash, g_str_equal);
    for (char **path = paths; *path; path++)
        add_root(*path, old_roots);
}

static gboolean add_rules(GError **error)
{
    sbx_autofd int fd = sbx_channel_take_fd(keeper.supervisor, 0);
    gsize size = 0;
    g_autofree char *bytes = sbx_file_read(sbx_fd_link(fd).path, RULES_MAX, &size, error);
    if (bytes)
        sbx_file_rules_add_encoded(keeper.rules, bytes, size);
    return bytes != NULL;
}

static gboolean join_jail(pid_t init, GError **error)
{
    g_autofree char *root = g_strdup_printf("/proc/%d/root", init);
    keeper.jail = g_new(SbxJail, 1);
    *keeper.jail = (SbxJail){NULL, init, sbx_pidfd_open(init), -1};
    keeper.jail_root = open(root, O_PATH | O_CLOEXEC);
    return (keeper.jail->init_pidfd >= 0 && keeper.jail_root >= 0) ||
           sbx_fail_errno(error, "cannot reach the jail");
}

static gboolean configure(SbxMessage *message, GError **error)
{
    g_auto(GStrv) roots = sbx_message_dup_texts(message, SBX_KEY_ROOTS);
    pid_t init = (pid_t)sbx_message_get_number(message, SBX_KEY_PID);
    if (!keeper.history) {
        keeper.flags = (SbxKeeperFlags)sbx_message_get_number(message, SBX_KEY_FLAGS);
        keeper.sandbox = g_strdup(sbx_message_get_text(message, SBX_KEY_SANDBOX));
        keeper.home = g_strdup(sbx_message_get_text(message, SBX_KEY_HOME));
        keeper.size_setting = g_strdup(sbx_message_get_text(message, SBX_KEY_TEXT));
        keeper.sockets = sbx_message_dup_texts(message, SBX_KEY_SOCKETS);
        keeper.scratch = sbx_message_dup_texts(message, SBX_KEY_PIPES);
        keeper.history =
            sbx_history_open(sbx_message_get_text(message, SBX_KEY_PATH),
                             (guint64)sbx_message_get_number(message, SBX_KEY_MAX_SIZE),
                             (guint64)sbx_message_get_number(message, SBX_KEY_MAX_AGE), error);
    }
    if (!keeper.history)
        return FALSE;
    g_clear_pointer(&keeper.rules, sbx_file_rules_free);
    keeper.rules = sbx_file_rules_new();
    sbx_discovery_forget();
    set_roots(roots);
    /* An earlier sandbox may have been killed. */
    sbx_covers_withdraw();
    if (!add_rules(error) || !init)
        return !*error;
    sbx_autofd int socket = g_steal_fd(&peer);
    if (!join_jail(init, error))
        return FALSE;
    peer = sbx_broker_start(socket);
    return TRUE;
}

static void check_covers(void)
{
    due.covers = sbx_covers_check_all() ? g_get_monotonic_time() + COVERS_US : G_MAXINT64;
}

/* Returns FALSE once the supervisor has gone. */
static gboolean serve_supervisor(void)
{
    for (;;) {
        g_autoptr(SbxMessage) message = NULL;
        g_autoptr(GError) error = NULL;
        SbxReadResult result = sbx_channel_read_message(keeper.supervisor, &message, NULL);
        if (result != SBX_READ_DONE)
            return result == SBX_READ_PENDING;
        if (sbx_message_is(message, SBX_MSG_CONFIGURE)) {
            configure(message, &error);
        } else if (sbx_message_is(message, SBX_MSG_REFRESH)) {
            add_rules(&error);
        } else if (sbx_message_is(message, SBX_MSG_BEGIN_RUN)) {
            sbx_moves_watch();
            sbx_runs_begin(message);
            sbx_release_tidy();
            check_covers();
            due.seal = MIN(due.seal, g_get_monotonic_time() + SEAL_DELAY_US);
        } else if (sbx_message_is(message, SBX_MSG_SWITCH)) {
            sbx_runs_close_all();
        } else {
            g_queue_push_tail(&ending,
                              GUINT_TO_POINTER((guint)sbx_message_get_number(message, SBX_KEY_ID)));
        }
        if (error)
            sbx_keeper_tell(sbx_message_new_error(error));
    }
}

static gboolean has_only_init(void)
{
    g_autoptr(GArray) entries = sbx_list_beneath(keeper.jail_root, "proc", FALSE);
    guint count = 0;
    for (guint i = 0; entries && i < entries->len; i++)
        count += g_ascii_isdigit(*sbx_relative_get_name(g_array_index(entries, SbxFound, i).path));
    return count <= 1;
}

static void end_run(guint32 id)
{
    sbx_lockers_remove_command(id);
    sbx_release(TRUE);
    sbx_tips_note_after();
    SbxMessage *answer = sbx_runs_end(id);
    if (due.covers != G_MAXINT64 && sbx_runs_are_over() && has_only_init()) {
        sbx_covers_withdraw();
        due.covers = G_MAXINT64;
    }
    sbx_keeper_tell(answer);
}

static gboolean is_staged(void)
{
    for (guint i = 0; keeper.jail && i < keeper.holds->len; i++)
        if (((SbxHolds *)keeper.holds->pdata[i])->stage >= 0)
            return TRUE;
    return FALSE;
}

/* Returns when the next one is due. */
static gint64 do_chores(void)
{
    gint64 now = g_get_monotonic_time();
    if (!keeper.rules || sbx_file_server_is_busy())
        return G_MAXINT64;
    if (due.covers == G_MAXINT64 && is_staged())
        due.covers = now + COVERS_US;
    while (ending.length > 0)
        end_run(GPOINTER_TO_UINT(g_queue_pop_head(&ending)));
    if (now >= sbx_release_get_due_time()) {
        sbx_release(FALSE);
        due.seal = now;
    }
    if (now >= due.seal || now >= due.poll) {
        gboolean polls = now >= due.poll;
        sbx_runs_seal(polls ? SBX_SEAL_POLL : SBX_SEAL_CLOSED);
        guint open = sbx_runs_count_open();
        due.seal = G_MAXINT64;
        if (polls || due.poll == G_MAXINT64)
            due.poll = open ? now + POLL_US + (gint64)open * POLL_US_PER_FILE : G_MAXINT64;
    }
    if (now >= due.covers)
        check_covers();
    return MIN(MIN(due.seal, due.poll), MIN(due.covers, sbx_release_get_due_time()));
}

static void serve_peer(short events)
{
    if (!(keeper.jail ? events & POLLIN && sbx_broker_serve() : sbx_file_server_serve(peer)))
        peer = -1;
    sbx_runs_seal(SBX_SEAL_EARLIER);
    due.seal = g_get_monotonic_time() + (keeper.jail ? SEAL_DELAY_US : 0);
}

static void serve(void)
{
    for (;;) {
        gint64 wait_us = MAX(do_chores() - g_get_monotonic_time(), 0);
        struct timespec timeout = {wait_us / G_USEC_PER_SEC, wait_us % G_USEC_PER_SEC * 1000};
        short writes = sbx_channel_get_backlog(keeper.supervisor) > 0 ? POLLOUT : 0;
        struct pollfd watched[] = {{STDIN_FILENO, (short)(POLLIN | writes), 0},
                                   {keeper.rules ? peer : -1, POLLIN, 0}};
        ppoll(watched, G_N_ELEMENTS(watched), wait_us > G_MAXINT32 ? NULL : &timeout, NULL);
        /* A command's beginning is sent before the command can make a change. */
        if (watched[1].revents && !watched[0].revents)
            poll(watched, 1, 0);
        if (watched[0].revents &&
            !(sbx_channel_flush(keeper.supervisor, NULL) && serve_supervisor()))
            return;
        if (watched[1].revents && watched[1].fd == peer)
            serve_peer(watched[1].revents);
    }
}

/* Under the host's root, it must have no more power over files than the sandbox. */
static void drop_capabilities(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0}};
    syscall(SYS_capset, &header, none);
}

int main(int argc, char **argv)
{
    if (argc != 1 || fcntl(peer, F_SETFD, FD_CLOEXEC) < 0) {
        g_printerr("sbx-keeper is run by sbx-supervisor, not by hand\n");
        return 2;
    }
    static const int ignored[] = {SIGPIPE, SIGXFSZ, SIGTERM, SIGINT, SIGCHLD};
    for (gsize i = 0; i < G_N_ELEMENTS(ignored); i++)
        (void)signal(ignored[i], SIG_IGN);
    umask(022);
    drop_capabilities();
    sbx_fd_raise_limit();
    sbx_fd_set_nonblocking(STDIN_FILENO);
    keeper.supervisor = sbx_channel_new(STDIN_FILENO, SBX_FRAME_MAX);
    serve();
    if (!keeper.rules)
        return 0;
    if (keeper.jail)
        sbx_wait_fd(sbx_wait_for(NULL, JAIL_END_MS), keeper.jail->init_pidfd, POLLIN, NULL);
    sbx_lockers_remove_command(SBX_NO_COMMAND);
    sbx_release(TRUE);
    sbx_tips_note_after();
    sbx_covers_withdraw();
    sbx_runs_close_all();
    return 0;
}

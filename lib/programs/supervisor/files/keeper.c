#include "programs/supervisor/files/keeper.h"

#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "ipc/guest.h"
#include "programs/supervisor/audience.h"
#include "programs/supervisor/ssh-agent.h"
#include "programs/supervisor/supervisor.h"

#include <sys/socket.h>

static SbxChild *child;
static SbxLink *keeper;
static gsize rules_sent;
static SbxRunEndFunc tell_end;

static void report_socket(const char *given)
{
    g_autofree char *path = sbx_text_line(given, 400);
    g_autofree char *quoted = g_shell_quote(path);
    g_autofree char *text = g_strdup_printf("blocked the socket %s: it was not made in this "
                                            "sandbox. To allow it, use: --allow-socket %s",
                                            path, quoted);
    sbx_tell_denial(path, sbx_ssh_agent_is_at(given)
                              ? "blocked your SSH agent. To forward it, use: --ssh-agent"
                              : text);
}

static void report_refusal(SbxMessage *message)
{
    const char *path = sbx_message_get_text(message, SBX_KEY_PATH);
    sbx_audit_add(supervisor.audit, "refusal", "path", path, "rule",
                  sbx_message_get_text(message, SBX_KEY_NAME), NULL);
    sbx_tell_refusal(path, sbx_message_get_text(message, SBX_KEY_TEXT));
}

static void record_run(SbxMessage *summary)
{
    gint64 id = sbx_message_get_number(summary, SBX_KEY_RUN);
    g_autofree char *run = id ? g_strdup_printf("%" G_GINT64_FORMAT, id) : NULL;
    g_autofree char *files =
        g_strdup_printf("%" G_GINT64_FORMAT, sbx_message_get_number(summary, SBX_KEY_FILES));
    g_autofree char *held =
        g_strdup_printf("%" G_GINT64_FORMAT, sbx_message_get_number(summary, SBX_KEY_HELD));
    g_auto(GStrv) paths = sbx_message_dup_texts(summary, SBX_KEY_PATHS);
    for (char **path = paths; *path; path++)
        sbx_audit_add(supervisor.audit, "hold", "path", *path, NULL);
    if (run)
        sbx_audit_add(supervisor.audit, "changes", "run", run, "files", files, "held", held, NULL);
}

static void on_message(SbxMessage *message, void *data)
{
    g_autoptr(GError) error = NULL;
    if (!sbx_message_check(message, &error)) {
        sbx_supervisor_end(error);
    } else if (sbx_message_is(message, SBX_MSG_END_RUN)) {
        record_run(message);
        tell_end((guint32)sbx_message_get_number(message, SBX_KEY_ID), message);
    } else if (sbx_message_is(message, SBX_MSG_REFUSED)) {
        report_refusal(message);
    } else if (sbx_message_is(message, SBX_MSG_SOCKET_REFUSED)) {
        report_socket(sbx_message_get_text(message, SBX_KEY_PATH));
    } else {
        sbx_tell_notice(sbx_message_get_text(message, SBX_KEY_TEXT));
    }
}

static void on_closed(const GError *cause, void *data)
{
    sbx_supervisor_fail("sbx-keeper, which guards its files, ended unexpectedly");
}

/* The file server's questions are packets, and init has a channel. */
static gboolean open_peers(int *first, int *second, GError **error)
{
    int pair[2];
    if (supervisor.record->options->kind != SBX_SANDBOX_VM)
        return sbx_fd_socketpair(first, second, error);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return sbx_fail_errno(error, "cannot make a socket");
    *first = pair[0];
    *second = pair[1];
    return TRUE;
}

int sbx_keeper_start(GError **error)
{
    static const SbxLinkHandlers handlers = {on_message, on_closed};
    g_autofree char *program = sbx_find_helper("sbx-keeper", error);
    sbx_autofd int ours = -1;
    sbx_autofd int theirs = -1;
    sbx_autofd int peers = -1;
    int keepers = -1;
    if (!program || !sbx_fd_socketpair(&ours, &theirs, error) ||
        !open_peers(&peers, &keepers, error))
        return -1;
    g_autoptr(SbxLaunch) launch = sbx_launch_new(program);
    sbx_scan_export_places(launch->environment);
    sbx_launch_take_stdio(launch, STDIN_FILENO, g_steal_fd(&theirs));
    sbx_launch_take_fd(launch, keepers);
    if (!(child = sbx_launch_start(launch, error)))
        return -1;
    keeper = sbx_link_new(g_steal_fd(&ours), SBX_FRAME_DATA_MAX, &handlers, NULL);
    return g_steal_fd(&peers);
}

/* Landlock grants a folder only with all that is mounted in it. */
static gboolean is_mixed_scratch(const SbxView *view, const SbxViewEntry *folder)
{
    for (guint i = 0; folder->access == SBX_VIEW_SCRATCH && i < view->entries->len; i++) {
        const SbxViewEntry *entry = view->entries->pdata[i];
        if (entry->access == SBX_VIEW_READ_ONLY && sbx_path_is_within(entry->path, folder->path))
            return TRUE;
    }
    return FALSE;
}

static GPtrArray *list_mixed_scratch(const SbxScan *scan)
{
    const SbxView *view = sbx_scan_get_view(scan);
    GPtrArray *paths = sbx_strings_new();
    for (guint i = 0; i < view->entries->len; i++)
        if (is_mixed_scratch(view, view->entries->pdata[i]))
            sbx_strings_add(paths, ((SbxViewEntry *)view->entries->pdata[i])->path, NULL);
    return paths;
}

gboolean sbx_keeper_opens_in(const SbxScan *scan, const SbxViewEntry *folder)
{
    return is_mixed_scratch(sbx_scan_get_view(scan), folder) &&
           sbx_keeper_choose_flags(scan) & SBX_KEEPER_BROKERS_CHANGES;
}

SbxKeeperFlags sbx_keeper_choose_flags(const SbxScan *scan)
{
    const SbxOptions *options = supervisor.record->options;
    gboolean has_history = !options->has_no_history &&
                           sbx_settings_get_number(supervisor.settings, SBX_SETTING_HISTORY);
    SbxKeeperFlags flags = has_history ? SBX_KEEPER_HAS_HISTORY : 0;
    if (options->kind == SBX_SANDBOX_VM)
        return flags;
    if (has_history || sbx_scan_restricts_writes(scan))
        flags |= SBX_KEEPER_BROKERS_CHANGES;
    if (sbx_scan_hides_by_name(scan))
        flags |= SBX_KEEPER_BROKERS_CHANGES | SBX_KEEPER_BROKERS_READS;
    if (flags || !sbx_rules_find(options->rules, SBX_POLICY_ALLOW_SOCKET, "/"))
        flags |= SBX_KEEPER_BROKERS_SOCKETS;
    g_autoptr(GPtrArray) mixed =
        flags == SBX_KEEPER_BROKERS_SOCKETS ? list_mixed_scratch(scan) : NULL;
    return mixed && mixed->len > 0 ? flags | SBX_KEEPER_BROKERS_CHANGES : flags;
}

static gboolean send_with_rules(SbxMessage *taken, const SbxFileRules *rules, GError **error)
{
    g_autoptr(SbxMessage) message = taken;
    const GString *encoded = sbx_file_rules_get_encoded(rules);
    sbx_autofd int fd = sbx_fd_from_data(encoded->str, encoded->len, error);
    rules_sent = encoded->len;
    return (fd >= 0 &&
            sbx_channel_send(sbx_link_get_channel(keeper), message, &fd, 1,
                             sbx_settings_wait(supervisor.settings, SBX_SETTING_TIMEOUT_BOOT, NULL),
                             error)) ||
           sbx_fail_prefix(error, "sbx-keeper");
}

static void list_sockets(SbxMessage *message, const SbxScan *scan)
{
    const GPtrArray *matches = sbx_scan_get_matches(scan);
    g_autoptr(GPtrArray) sockets = sbx_strings_new();
    sbx_strings_add(sockets, SBX_JAIL_AGENT_SOCKET, NULL);
    for (guint i = 0; i < matches->len; i++) {
        const SbxMatch *match = matches->pdata[i];
        g_autoptr(GPtrArray) paths =
            match->rule->kind == SBX_POLICY_ALLOW_SOCKET ? sbx_match_list_paths(match) : NULL;
        if (paths)
            sbx_strings_add_all(sockets, sbx_strv(paths));
    }
    sbx_message_set_texts(message, SBX_KEY_SOCKETS, sbx_strv(sockets));
}

gboolean sbx_keeper_configure(const SbxScan *scan, pid_t init, GError **error)
{
    const SbxOptions *options = supervisor.record->options;
    const SbxSettings *settings = supervisor.settings;
    g_autoptr(GPtrArray) roots = sbx_scan_list_roots(scan);
    g_autoptr(GPtrArray) mixed = list_mixed_scratch(scan);
    SbxMessage *message = sbx_message_new(SBX_MSG_CONFIGURE);
    sbx_message_set_number(message, SBX_KEY_FLAGS, sbx_keeper_choose_flags(scan));
    sbx_message_set_number(message, SBX_KEY_PID, init);
    sbx_message_set_text(message, SBX_KEY_SANDBOX,
                         options->kind == SBX_SANDBOX_WRAP ? "wrap" : options->name);
    sbx_message_set_text(message, SBX_KEY_HOME, options->user_home);
    sbx_message_set_text(message, SBX_KEY_PATH, supervisor.paths->state);
    sbx_message_set_text(message, SBX_KEY_TEXT,
                         sbx_settings_get(settings, SBX_SETTING_HISTORY_SIZE));
    sbx_message_set_number(message, SBX_KEY_MAX_SIZE,
                           (gint64)sbx_settings_get_number(settings, SBX_SETTING_HISTORY_SIZE));
    sbx_message_set_number(message, SBX_KEY_MAX_AGE,
                           (gint64)sbx_settings_get_number(settings, SBX_SETTING_HISTORY_AGE));
    sbx_message_set_texts(message, SBX_KEY_ROOTS, sbx_strv(roots));
    sbx_message_set_texts(message, SBX_KEY_PIPES, sbx_strv(mixed));
    list_sockets(message, scan);
    return send_with_rules(message, sbx_scan_get_rules(scan), error);
}

gboolean sbx_keeper_add_rules(const SbxFileRules *rules, GError **error)
{
    return sbx_file_rules_get_encoded(rules)->len == rules_sent ||
           send_with_rules(sbx_message_new(SBX_MSG_REFRESH), rules, error);
}

void sbx_keeper_begin_run(guint32 id, const char *program, gboolean is_probe)
{
    SbxMessage *message = sbx_message_new(SBX_MSG_BEGIN_RUN);
    sbx_message_set_number(message, SBX_KEY_ID, id);
    sbx_message_set_text(message, SBX_KEY_NAME, program);
    sbx_message_set_number(message, SBX_KEY_PROBE, is_probe);
    sbx_link_send(keeper, message);
    /* It must be there before the command's first change. */
    sbx_channel_flush(sbx_link_get_channel(keeper), NULL);
}

void sbx_keeper_end_run(guint32 id, SbxRunEndFunc on_end)
{
    tell_end = on_end;
    if (!keeper)
        return;
    SbxMessage *message = sbx_message_new(SBX_MSG_END_RUN);
    sbx_message_set_number(message, SBX_KEY_ID, id);
    sbx_link_send(keeper, message);
}

void sbx_keeper_split_runs(void)
{
    sbx_link_send(keeper, sbx_message_new(SBX_MSG_SWITCH));
}

/* It is never killed, since it may be giving the host its own files back. */
void sbx_keeper_finish(void)
{
    sbx_link_clear(&keeper);
    if (child)
        sbx_wait_fd(sbx_settings_wait(supervisor.settings, SBX_SETTING_TIMEOUT_STOP, NULL),
                    child->pidfd, POLLIN, NULL);
}

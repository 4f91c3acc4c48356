/* sbx-supervisor NAME|--spare ACCELERATOR PATHS...; descriptor 3 is the client that started it. */
#include <fcntl.h>
#include <glib-unix.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "programs/supervisor/audience.h"
#include "programs/supervisor/clients.h"
#include "programs/supervisor/commands/jobs.h"
#include "programs/supervisor/confine.h"
#include "programs/supervisor/files/branch.h"
#include "programs/supervisor/files/keeper.h"
#include "programs/supervisor/jail.h"
#include "programs/supervisor/network.h"
#include "programs/supervisor/ports.h"
#include "programs/supervisor/spare.h"
#include "programs/supervisor/supervisor.h"
#include "programs/supervisor/tracing.h"
#include "programs/supervisor/vm.h"
#include "state/folder.h"
#include "state/pool-file.h"

enum {
    FIRST_CLIENT_FD = 3
};

static gboolean owner_is_gone;
static int run_lock = -1;

static void on_owner_gone(void *data)
{
    owner_is_gone = TRUE;
    sbx_supervisor_end(NULL);
}

/* A lock cannot be polled, so this one wait has a thread. */
static void *await_owner(void *descriptor)
{
    sbx_autofd int fd = GPOINTER_TO_INT(descriptor);
    /* If the lock fails the sandbox ends, since it must not outlive its owner unawares. */
    while (flock(fd, LOCK_EX) < 0 && errno == EINTR) {
    }
    g_idle_add_once(on_owner_gone, NULL);
    return NULL;
}

static gboolean watch_owner(GError **error)
{
    g_autofree char *path = g_build_filename(supervisor.folder, SBX_FILE_OWNER, NULL);
    /* NFS grants an exclusive lock only to a descriptor that can write. */
    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return sbx_fail_errno(error, "cannot watch its owner through %s", path);
    g_thread_unref(g_thread_new("owner", await_owner, GINT_TO_POINTER(fd)));
    return TRUE;
}

static gboolean on_terminate(void *data)
{
    sbx_supervisor_shut_down();
    return G_SOURCE_CONTINUE;
}

static gboolean open_audit(GError **error)
{
    const SbxOptions *options = supervisor.record->options;
    g_autofree char *folder = sbx_record_dup_audit_folder(supervisor.record, supervisor.paths);
    if (!sbx_audit_check_format(folder, error))
        return FALSE;
    /* If this fails, the first flush tells of the loss. */
    g_autofree char *parent = g_path_get_dirname(folder);
    sbx_dir_make(parent, 0700, NULL);
    guint64 size = sbx_settings_get_number(supervisor.settings, SBX_SETTING_AUDIT_SIZE) << 20;
    supervisor.audit =
        sbx_audit_new(supervisor.paths, folder, options->name, size, sbx_tell_notice);
    /* A wrap has no start record, because its command is audited. */
    if (options->kind != SBX_SANDBOX_WRAP)
        sbx_audit_add(supervisor.audit, "start", "listen", options->listen, NULL);
    return TRUE;
}

static void close_audit(void)
{
    const SbxOptions *options = supervisor.record->options;
    if (options->kind != SBX_SANDBOX_WRAP)
        sbx_audit_add(supervisor.audit, "stop", NULL);
    g_clear_pointer(&supervisor.audit, sbx_audit_free);
}

static gboolean begin(SbxAccel accel, const SbxSpareVm *spare, GError **error)
{
    g_autofree char *log =
        g_build_filename(supervisor.folder, SBX_FOLDER_LOGS, "supervisor.log", NULL);
    if (!sbx_folder_ensure_layout(supervisor.folder, error) ||
        (run_lock = sbx_folder_take_run_lock(supervisor.folder, error)) < 0)
        return FALSE;
    supervisor.log = sbx_log_new(log);
    supervisor.record = sbx_record_load(supervisor.folder, error);
    supervisor.settings = supervisor.record ? sbx_settings_load(supervisor.paths, error) : NULL;
    if (!supervisor.settings || !sbx_clients_listen(error) || !open_audit(error))
        return FALSE;
    if (sbx_record_has_private_git(supervisor.record) &&
        !sbx_worktree_check_format(supervisor.record->git, supervisor.paths, error))
        return FALSE;
    sbx_network_open_credentials();
    if (supervisor.record->ephemeral && !watch_owner(error))
        return FALSE;
    g_unix_signal_add(SIGTERM, on_terminate, NULL);
    g_unix_signal_add(SIGINT, on_terminate, NULL);
    if (supervisor.record->options->kind == SBX_SANDBOX_PROXY) {
        sbx_supervisor_become_running();
        return sbx_network_start_alone(error) && sbx_supervisor_confine(error);
    }
    sbx_supervisor_expect_boot();
    return supervisor.record->options->kind != SBX_SANDBOX_VM ? sbx_jail_boot(error)
                                                              : sbx_vm_boot(accel, spare, error);
}

static void record_end(void)
{
    const GError *failure = supervisor.failure;
    g_autofree char *path = g_build_filename(supervisor.folder, SBX_FILE_STOP_REASON, NULL);
    sbx_supervisor_log("%s", failure ? failure->message : "stopped");
    if (failure)
        sbx_file_replace(path, failure->message, (gssize)strcspn(failure->message, "\n"), 0600,
                         NULL);
    else if (supervisor.was_unused)
        sbx_file_replace(path, "it had no client and no job", -1, 0600, NULL);
    else
        unlink(path);
    sbx_folder_mark_used(supervisor.folder);
    /* If another program holds the lock, it is removing the sandbox, or a later listing will. */
    sbx_autofd int lock = owner_is_gone ? sbx_lock_try(supervisor.folder) : -1;
    if (lock >= 0)
        sbx_folder_discard(supervisor.paths, supervisor.folder, NULL);
}

/* It must outlive its client, and be no child of a program that knows nothing of it. */
static gboolean detach(void)
{
    pid_t child = fork();
    if (child > 0)
        _exit(0);
    umask(077);
    (void)signal(SIGPIPE, SIG_IGN);
    /* Children are followed by their pidfds. */
    (void)signal(SIGCHLD, SIG_IGN);
    sbx_fd_raise_limit();
    return child == 0 && setsid() >= 0 && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0 &&
           fcntl(FIRST_CLIENT_FD, F_SETFD, FD_CLOEXEC) == 0 && sbx_launcher_fork();
}

int main(int argc, char **argv)
{
    supervisor.paths = argc > 3 ? sbx_paths_from_arguments((const char *const *)argv + 3) : NULL;
    if (!supervisor.paths || !detach()) {
        g_printerr("sbx-supervisor is run by libsandbox, not by hand\n");
        return 2;
    }
    SbxAccel accel =
        g_str_equal(argv[2], sbx_accel_name(SBX_ACCEL_KVM)) ? SBX_ACCEL_KVM : SBX_ACCEL_TCG;
    SbxSpareVm claim = {argv[1], FIRST_CLIENT_FD, NULL, -1};
    if (g_str_equal(argv[1], SBX_SPARE_ARGUMENT) &&
        !sbx_spare_await_claim(supervisor.paths, accel, FIRST_CLIENT_FD, &claim))
        return 1;
    supervisor.folder = sbx_folder_path(supervisor.paths, claim.name);
    sbx_tracing_begin();
    sbx_clients_add_first(claim.client);
    g_autoptr(GError) error = NULL;
    if (!begin(accel, claim.machine ? &claim : NULL, &error))
        sbx_supervisor_end(error);
    while (supervisor.state != SBX_STATE_ENDED)
        g_main_context_iteration(NULL, TRUE);

    sbx_ports_close();
    sbx_network_stop();
    sbx_vm_destroy();
    sbx_jail_destroy();
    sbx_keeper_finish();
    sbx_branch_finish();
    sbx_jobs_abandon();
    if (supervisor.audit)
        close_audit();
    /* Without the log it never had the run lock, and the folder is another supervisor's. */
    if (supervisor.log)
        record_end();
    sbx_launcher_dismiss();
    sbx_fd_close(&run_lock);
    sbx_clients_dismiss();
    return supervisor.failure != NULL;
}

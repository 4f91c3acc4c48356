#include "programs/supervisor/jail.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/host.h"
#include "base/text.h"
#include "ipc/guest.h"
#include "net/roots.h"
#include "programs/supervisor/audience.h"
#include "programs/supervisor/files/files.h"
#include "programs/supervisor/files/keeper.h"
#include "programs/supervisor/guest.h"
#include "programs/supervisor/network.h"
#include "programs/supervisor/ports.h"
#include "programs/supervisor/supervisor.h"
#include "state/folder.h"
#include "state/volume.h"

#include <fcntl.h>
#include <string.h>

static SbxJail *jail;
static SbxNsenter *netns_helper;
static int keeper_fd; /* the number that init has its socket to the keeper under */

static void add_own(SbxView *extras, const char *path, SbxViewAccess access, const char *name)
{
    g_autofree char *source = name ? g_build_filename(supervisor.folder, name, NULL) : NULL;
    sbx_view_add(extras, &(SbxViewEntry){(char *)path, access, SBX_ENTRY_NEEDS_PLACE, source});
}

/* Puts a file of ours in SBX_JAIL_FILES, and over the host's unless the rules hide that. */
static gboolean replace_file(SbxView *extras, const char *name, const char *path, const char *text,
                             GError **error)
{
    g_autofree char *source = g_build_filename(supervisor.folder, SBX_FOLDER_INSIDE, name, NULL);
    if (path &&
        sbx_view_get_access(sbx_scan_get_view(sbx_files_get_scan()), path) <= SBX_VIEW_READ_ONLY)
        sbx_view_add(extras, &(SbxViewEntry){(char *)path, SBX_VIEW_READ_ONLY, 0, source});
    return sbx_file_write(source, text, -1, 0644, error);
}

/* The host's search domains and addresses would keep names from reaching the proxy. */
static gboolean add_network_files(SbxView *extras, GError **error)
{
    const SbxOptions *options = supervisor.record->options;
    g_autofree char *hosts =
        g_strdup_printf("127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost\n127.0.1.1\t%s\n",
                        sbx_options_is_throwaway(options) ? g_get_host_name() : options->name);
    g_autofree char *bundle =
        sbx_authority_dup_bundle(sbx_network_get_authority(), supervisor.settings);
    g_autoptr(GError) lack = NULL;
    g_autofree char *roots = sbx_system_roots_find(&lack);
    if (lack && (options->allow->len > 0 || options->preset))
        sbx_notify_clients(lack->message);
    return replace_file(extras, "resolv.conf", "/etc/resolv.conf",
                        "nameserver " SBX_GATEWAY_ADDRESS "\n", error) &&
           replace_file(extras, "hosts", "/etc/hosts", hosts, error) &&
           replace_file(extras, SBX_JAIL_CA_BUNDLE_NAME, roots, bundle, error);
}

static void add_private_git(SbxView *extras, const SbxRecord *record)
{
    const SbxView *view = sbx_scan_get_view(sbx_files_get_scan());
    g_autofree char *objects = g_build_filename(record->git->common, "objects", NULL);
    g_autofree char *own = sbx_worktree_dup_private_folder(record->git, supervisor.paths);
    char *admin = (char *)record->git->admin;
    if (sbx_view_get_access(view, objects) == SBX_VIEW_HIDDEN ||
        sbx_view_get_access(view, admin) == SBX_VIEW_HIDDEN) {
        sbx_notify_clients(
            "git cannot work inside, since the rules hide the worktree's repository");
        return;
    }
    if (sbx_view_get_access(view, objects) > SBX_VIEW_READ_ONLY)
        sbx_view_add(extras, &(SbxViewEntry){objects, SBX_VIEW_READ_ONLY, SBX_ENTRY_NEEDS_PLACE});
    g_autofree char *lfs = sbx_worktree_dup_lfs_folder(record->git);
    if (lfs && sbx_view_get_access(view, lfs) > SBX_VIEW_HIDDEN)
        sbx_view_add(extras, &(SbxViewEntry){lfs, SBX_VIEW_READ_ONLY, SBX_ENTRY_NEEDS_PLACE});
    sbx_view_add(extras, &(SbxViewEntry){admin, SBX_VIEW_WRITABLE,
                                         sbx_view_get_access(view, admin) > SBX_VIEW_READ_ONLY
                                             ? SBX_ENTRY_NEEDS_PLACE
                                             : 0,
                                         own});
}

static gboolean add_skills(SbxView *extras, const SbxRecord *record, GError **error)
{
    g_autofree char *skills = sbx_skills_dup_folder(supervisor.paths);
    guint access = sbx_options_get_skills_access(record->options, supervisor.settings);
    if (access == 0 || record->plan->skill_folders->len == 0)
        return TRUE;
    sbx_view_add(extras, &(SbxViewEntry){SBX_JAIL_SKILLS,
                                         access > 1 ? SBX_VIEW_WRITABLE : SBX_VIEW_READ_ONLY,
                                         SBX_ENTRY_NEEDS_PLACE, skills});
    return sbx_dir_make(skills, 0755, error);
}

static SbxView *plan_extras(GError **error)
{
    static const char *const devices[] = {"/dev/null",   "/dev/zero",    "/dev/full",
                                          "/dev/random", "/dev/urandom", "/dev/tty"};
    g_autoptr(SbxView) extras = sbx_view_new();
    g_autofree char *inside = g_build_filename(supervisor.folder, SBX_FOLDER_INSIDE, NULL);
    for (gsize i = 0; i < G_N_ELEMENTS(devices); i++)
        add_own(extras, devices[i], SBX_VIEW_DEVICE, NULL);
    for (const char *const *path = sbx_jail_list_kernel_controls(); *path; path++)
        sbx_view_add(extras, &(SbxViewEntry){(char *)*path, SBX_VIEW_READ_ONLY});
    add_own(extras, "/dev/pts", SBX_VIEW_TERMINALS, NULL);
    add_own(extras, SBX_JAIL_FILES, SBX_VIEW_READ_ONLY, SBX_FOLDER_INSIDE);
    if (!sbx_options_is_throwaway(supervisor.record->options))
        add_own(extras, SBX_JAIL_HOME, SBX_VIEW_WRITABLE, SBX_FOLDER_HOME);
    if (sbx_record_has_private_git(supervisor.record))
        add_private_git(extras, supervisor.record);
    return add_skills(extras, supervisor.record, error) && sbx_dir_make(inside, 0700, error) &&
                   add_network_files(extras, error)
               ? g_steal_pointer(&extras)
               : NULL;
}

static void list_paths(GPtrArray *paths, const SbxView *view, SbxViewAccess access)
{
    for (guint i = 0; i < view->entries->len; i++) {
        const SbxViewEntry *entry = view->entries->pdata[i];
        if (entry->access == access && !sbx_keeper_opens_in(sbx_files_get_scan(), entry))
            sbx_strings_add(paths, entry->path, NULL);
    }
}

static void describe_broker(SbxMessage *message, const SbxView *extras)
{
    const SbxScan *scan = sbx_files_get_scan();
    const SbxView *view = sbx_scan_get_view(scan);
    g_autoptr(GPtrArray) writable = sbx_strings_new();
    sbx_strings_add(writable, "/dev", "/proc", NULL);
    list_paths(writable, extras, SBX_VIEW_WRITABLE);
    list_paths(writable, view, SBX_VIEW_SCRATCH);
    if (!(sbx_keeper_choose_flags(scan) & SBX_KEEPER_BROKERS_CHANGES))
        list_paths(writable, view, SBX_VIEW_WRITABLE);
    if (sbx_settings_get_number(supervisor.settings, SBX_SETTING_BLOCK_PIPES))
        sbx_message_set_texts(message, SBX_KEY_PIPES, sbx_strv(writable));
    sbx_message_set_number(message, SBX_KEY_HAS_BROKER, sbx_keeper_choose_flags(scan) != 0);
    sbx_message_set_number(message, SBX_KEY_FDS, keeper_fd);
}

static gboolean check_yama(GError **error)
{
    return sbx_keeper_choose_flags(sbx_files_get_scan()) == 0 ||
           !sbx_host_has_sysctl("kernel/yama/ptrace_scope", "3") ||
           sbx_fail(error, SBX_ERROR_HOST,
                    "Yama's ptrace_scope is 3, which keeps the broker from reading a process "
                    "sandbox's calls. Use a VM, or lower it, which needs a restart; run: echo "
                    "kernel.yama.ptrace_scope=2 | "
                    "sudo tee /etc/sysctl.d/zz-ptrace.conf");
}

/* bubblewrap is done with the jail by now, and no command runs until this has succeeded. */
static gboolean configure(SbxMessage *message, GError **error)
{
    SbxWait wait = sbx_settings_wait(supervisor.settings, SBX_SETTING_TIMEOUT_REQUEST, NULL);
    SbxNetnsSockets netns = {-1, -1, -1};
    g_autoptr(SbxNsenter) network = g_steal_pointer(&netns_helper);
    g_autoptr(SbxView) extras = check_yama(error) ? plan_extras(error) : NULL;
    if (extras)
        describe_broker(message, extras);
    return extras && sbx_files_mount(jail, "", extras, NULL, error) &&
           sbx_nsenter_finish_netns(network, &netns, wait, error) &&
           sbx_network_start(&netns, error) && sbx_ports_open(message, error);
}

gboolean sbx_jail_boot(GError **error)
{
    const SbxOptions *options = supervisor.record->options;
    g_autofree char *init = sbx_find_helper("sbx-init", error);
    g_autoptr(SbxLaunch) launch = init ? sbx_bwrap_new_empty(error) : NULL;
    sbx_autofd int ours = -1;
    int theirs = -1;
    if (!launch || !sbx_fd_socketpair(&ours, &theirs, error))
        return FALSE;
    sbx_launch_take_stdio(launch, STDIN_FILENO, theirs);
    sbx_bwrap_bind(launch, init, SBX_JAIL_INIT, TRUE);
    int keeper = sbx_keeper_start(error);
    if (keeper < 0)
        return FALSE;
    keeper_fd = sbx_launch_take_fd(launch, keeper);
    sbx_strings_add(launch->argv, "--as-pid-1",
                    sbx_options_is_throwaway(options) ? NULL : "--hostname", options->name, NULL);
    SbxWait wait = sbx_settings_wait(supervisor.settings, SBX_SETTING_TIMEOUT_REQUEST, NULL);
    jail = sbx_jail_start(launch, (const char *[]){SBX_JAIL_INIT, "process", NULL}, wait, error);
    netns_helper = jail ? sbx_jail_begin_netns(jail, SBX_NETNS_LOOPBACK, error) : NULL;
    if (!netns_helper)
        return FALSE;
    sbx_guest_connect(g_steal_fd(&ours), configure);
    return sbx_files_scan(error) && sbx_network_load(error);
}

void sbx_jail_destroy(void)
{
    if (!jail)
        return;
    g_clear_pointer(&netns_helper, sbx_nsenter_free);
    g_autoptr(SbxLog) output = sbx_log_new(NULL);
    sbx_log_read_from(output, jail->output);
    /* bubblewrap ends by itself. */
    sbx_jail_kill(jail);
    sbx_error_add_log(&supervisor.failure, "the jail said", sbx_log_get_tail(output));
}

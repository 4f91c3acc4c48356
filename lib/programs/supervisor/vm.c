#include "programs/supervisor/vm.h"
#include "base/error.h"
#include "base/text.h"
#include "base/watch.h"
#include "net/roots.h"
#include "oci/image.h"
#include "programs/supervisor/audience.h"
#include "programs/supervisor/disks.h"
#include "programs/supervisor/files/files.h"
#include "programs/supervisor/files/mounts.h"
#include "programs/supervisor/files/share.h"
#include "programs/supervisor/guest.h"
#include "programs/supervisor/helper.h"
#include "programs/supervisor/network.h"
#include "programs/supervisor/ports.h"
#include "programs/supervisor/supervisor.h"

#include "state/boot-file.h"
#include "state/folder.h"
#include "vm/host-cache.h"
#include "vm/kernel.h"

#include <string.h>
#include <sys/stat.h>

/* A descriptor whose bytes go to a log. */
typedef struct {
    int fd;
    SbxLog *log;
    SbxWatch *watch;
} Feed;

static struct {
    SbxLog *console_log;
    SbxLog *host_log;
    Feed console;
    Feed jail;
    Feed share;
    SbxListener *control_listener;
    SbxListener *console_listener;

    const SbxMountPlan *mounts;
    SbxAccel accel;
} vm;

static char *folder_file(const char *name)
{
    return g_build_filename(supervisor.folder, name, NULL);
}

static void read_feed(GIOCondition ready, void *data)
{
    Feed *feed = data;
    if (feed->watch && !sbx_log_read_from(feed->log, feed->fd))
        sbx_watch_clear(&feed->watch);
}

static void open_feed(Feed *feed, int fd, SbxLog *log)
{
    *feed = (Feed){fd, log, sbx_watch_new(fd, G_IO_IN, read_feed, feed)};
}

static gboolean configure_guest(SbxMessage *message, GError **error)
{
    const SbxOptions *options = supervisor.record->options;
    g_autoptr(SbxImage) image =
        sbx_image_load(supervisor.paths->store, supervisor.record->image, error);
    if (!image || !sbx_ports_open(message, error))
        return FALSE;
    const char *search_path = g_environ_getenv((char **)image->environment->pdata, "PATH");
    if (supervisor.record->plan->docker == SBX_DOCKER_ON_USE)
        sbx_message_set_text(message, SBX_KEY_DOCKER_PATH,
                             search_path ? search_path : SBX_SYSTEM_PATH);
    sbx_message_set_number(message, SBX_KEY_HAS_TOP, supervisor.record->disks->len > 1);
    sbx_message_set_text(message, SBX_KEY_WORKDIR, image->workdir);
    sbx_message_set_text(message, SBX_KEY_ID, supervisor.record->id);
    sbx_message_set_text(message, SBX_KEY_HOSTNAME, options->name);
    sbx_message_set_text(message, SBX_KEY_CA, sbx_authority_get_pem(sbx_network_get_authority()));
    g_autofree char *roots = sbx_extra_roots_read(supervisor.settings);
    sbx_message_set_text(message, SBX_KEY_ROOTS, roots);
    sbx_message_set_texts(message, SBX_KEY_MOUNTS, sbx_strv(vm.mounts->pairs));
    const char *const workspace[] = {sbx_options_get_workspace(options),
                                     sbx_options_get_workspace_target(options), NULL};
    sbx_message_set_texts(message, SBX_KEY_WORKSPACE, workspace);
    /* Until it has this message, the guest runs nothing but our own kernel and init. */
    return sbx_share_open(vm.mounts, error);
}

static void accept_control(int fd, void *data)
{
    sbx_listener_clear(&vm.control_listener);
    sbx_guest_connect(fd, configure_guest);
}

static void accept_console(int fd, void *data)
{
    sbx_listener_clear(&vm.console_listener);
    open_feed(&vm.console, fd, vm.console_log);
}

static void on_vmm_message(SbxMessage *message, void *data)
{
    g_autoptr(GError) error = NULL;
    gboolean full = sbx_message_is(message, SBX_MSG_DISK_FULL);
    if (!sbx_message_check(message, &error)) {
        sbx_supervisor_end(error);
    } else if (sbx_message_get_number(message, SBX_KEY_HAS_STALE_NOTES)) {
        sbx_capabilities_forget(supervisor.paths, vm.accel);
    } else if (sbx_message_is(message, SBX_MSG_SWITCHED)) {
        sbx_switch_take_outcome(sbx_message_get_text(message, SBX_KEY_PROBLEM));
    } else if (full && supervisor.state == SBX_STATE_BOOTING) {
        sbx_error_set(&error, SBX_ERROR_NO_SPACE, "the host's disk is full");
        sbx_supervisor_end(error);
    } else if (full != supervisor.host_disk_full &&
               (full || sbx_message_is(message, SBX_MSG_RESUMED))) {
        supervisor.host_disk_full = full;
        sbx_notify_commands(full ? "the host's disk is full: the sandbox is paused, and goes on "
                                   "when there is room"
                                 : "the host's disk has room again, and the sandbox goes on");
    }
}

static void on_vmm_closed(const GError *cause, void *data)
{
    sbx_supervisor_lose_guest();
}

static void on_share_gone(GIOCondition ready, void *data)
{
    sbx_watch_clear(data);
    /* It also ends when QEMU does, which is then the news. */
    if (poll(&(struct pollfd){supervisor.machine->jail->init_pidfd, POLLIN, 0}, 1, 300) == 0 &&
        !supervisor.has_flushed)
        sbx_supervisor_fail("its file server, sbx-fs, ended unexpectedly");
}

static void watch_machine(SbxMachine *machine)
{
    static const SbxLinkHandlers handlers = {on_vmm_message, on_vmm_closed};
    static SbxWatch *share_end;
    supervisor.vmm = sbx_link_new(g_steal_fd(&machine->vmm), SBX_FRAME_DATA_MAX, &handlers, NULL);
    if (machine->control_listener >= 0)
        vm.control_listener =
            sbx_listener_new(g_steal_fd(&machine->control_listener), accept_control, NULL);
    vm.console_listener =
        sbx_listener_new(g_steal_fd(&machine->console_listener), accept_console, NULL);
    open_feed(&vm.jail, machine->jail->output, vm.host_log);
    open_feed(&vm.share, machine->share->jail->output, vm.host_log);
    share_end = sbx_watch_new(machine->share->jail->init_pidfd, G_IO_IN, on_share_gone, &share_end);
}

static gboolean equip_spare(const SbxSpareVm *spare, const GPtrArray *disks, SbxWait wait,
                            GError **error)
{
    if (!sbx_machine_lend_disks(spare->machine, disks, G_MAXUINT32, FALSE, wait, error))
        return FALSE;
    g_autoptr(GPtrArray) devices = sbx_strings_new();
    for (guint i = 0; i < disks->len; i++)
        g_ptr_array_add(devices, sbx_domain_print_disk(disks, i));
    sbx_vm_ask(SBX_MSG_ATTACH, devices);
    sbx_guest_connect(spare->control, configure_guest);
    return TRUE;
}

gboolean sbx_vm_boot(SbxAccel accel, const SbxSpareVm *spare, GError **error)
{
    const SbxOptions *options = supervisor.record->options;
    g_autofree char *console_log = folder_file(SBX_FOLDER_LOGS "/console.log");
    g_autofree char *host_log = folder_file(SBX_FOLDER_LOGS "/vm.log");
    g_autofree char *unclean = folder_file(SBX_FILE_UNCLEAN);
    g_autofree char *sockets = folder_file(SBX_FOLDER_RUN);
    guint cpus = sbx_options_count_cpus(options, accel);
    g_autofree char *newest =
        sbx_kernel_find_newest(supervisor.paths->store, supervisor.record->kernel);
    sbx_text_replace(&supervisor.record->kernel, spare ? spare->kernel : newest);
    if (!sbx_boot_file_write(supervisor.folder, accel, cpus, error))
        return FALSE;
    vm.accel = accel;
    vm.console_log = sbx_log_new(console_log);
    vm.host_log = sbx_log_new(host_log);
    sbx_supervisor_log("%s under %s", spare ? "taking a spare" : "booting", sbx_accel_name(accel));
    SbxWait wait = sbx_settings_wait(supervisor.settings, SBX_SETTING_TIMEOUT_REQUEST, NULL);
    vm.mounts = sbx_mounts_plan(error);
    GPtrArray *disks = vm.mounts ? sbx_disks_plan(vm.mounts->disks, wait, error) : NULL;
    if (!disks)
        return FALSE;
    const SbxDisk *root = disks->pdata[SBX_WRITABLE_DISK_INDEX];
    g_autofree char *top = sbx_disk_dup_place(root, root->files->len - 1);
    /* The home may have been moved. */
    sbx_store_add_home(supervisor.paths);
    SbxMachineConfig config = {
        .paths = supervisor.paths,
        .domain = {accel, cpus, options->memory_mib,
                   .nests = sbx_settings_get_number(supervisor.settings, SBX_SETTING_NESTING) != 0,
                   .disks = disks},
        .kernel = supervisor.record->kernel,
        .sockets = sockets,
        .unclean = mknod(unclean, S_IFREG | 0600, 0) < 0 ? top : NULL,
    };
    supervisor.machine = spare ? spare->machine : sbx_machine_start(&config, wait, error);
    if (!supervisor.machine)
        return FALSE;
    watch_machine(supervisor.machine);
    return (!spare || equip_spare(spare, disks, wait, error)) && sbx_files_scan(error) &&
           sbx_network_load(error) && sbx_network_start(&supervisor.machine->netns, error);
}

void sbx_vm_destroy(void)
{
    if (!supervisor.machine)
        return;

    read_feed(0, &vm.console);
    read_feed(0, &vm.jail);
    read_feed(0, &vm.share);
    g_clear_pointer(&supervisor.machine, sbx_machine_free);
    sbx_error_add_log(&supervisor.failure, "on the host", sbx_log_get_tail(vm.host_log));
    const char *console = sbx_log_get_tail(vm.console_log);
    gboolean silent = !*console && sbx_error_is(supervisor.failure, SBX_ERROR_BOOT);
    const char *emptiness = vm.accel == SBX_ACCEL_KVM
                                ? "(empty: the guest prints only errors, or it does not run under "
                                  "KVM, which `sbx diagnose` tests)"
                                : "(empty: the guest prints only errors)";
    sbx_error_add_log(&supervisor.failure, "the end of the console log",
                      silent ? emptiness : console);
    g_autofree char *unclean = folder_file(SBX_FILE_UNCLEAN);
    if (supervisor.has_flushed)
        unlink(unclean);
}

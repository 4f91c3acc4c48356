#include "vm/machine.h"

#include <string.h>
#include <sys/socket.h>

#include "base/arch.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "ipc/socket.h"
#include "vm/host-cache.h"
#include "vm/kernel.h"
#include "vm/qemu.h"

#define VMM SBX_VM_DIR "/sbx-vmm"
#define HUGE_PAGE_BYTES ((guint64)2 << 20)
#define CAPABILITIES_MAX ((gsize)16 << 20)

/* The jail confines QEMU, in place of libvirt's own means, which need root. Unless it is told
 * otherwise, libvirt 11 lifts the limit on core files, and fails where that limit is hard. */
static const char qemu_conf[] = "stdio_handler = \"file\"\n"
                                "security_driver = \"none\"\n"
                                "namespaces = []\n"
                                "cgroup_controllers = []\n"
                                "max_core = 0\n"
                                "dump_guest_core = 0\n";

static SbxLaunch *new_vmm_jail(const SbxPaths *paths, SbxAccel accel, GError **error)
{
    g_autofree char *vmm = sbx_find_helper("sbx-vmm", error);
    g_autoptr(SbxLaunch) launch =
        vmm ? sbx_bwrap_new(SBX_SECCOMP_JAIL, sbx_strv(paths->private_folders), error) : NULL;
    if (!launch || !sbx_bwrap_add_file(launch, SBX_VM_LIBVIRT "/etc/qemu.conf", qemu_conf,
                                       strlen(qemu_conf), error))
        return NULL;
    sbx_bwrap_bind(launch, vmm, VMM, TRUE);
    /* Errors only. */
    sbx_strings_add(launch->argv, "--setenv", "LIBVIRT_DEBUG", "4", NULL);
    /* libvirt counts the host's CPUs here. */
    sbx_bwrap_bind(launch, "/sys/devices/system", "/sys/devices/system", TRUE);
    if (accel == SBX_ACCEL_KVM)
        sbx_strings_add(launch->argv, "--dev-bind", "/dev/kvm", "/dev/kvm", NULL);
    return g_steal_pointer(&launch);
}

gboolean sbx_machine_learn_capabilities(const SbxPaths *paths, SbxAccel accel, const char *folder,
                                        SbxWait wait, GError **error)
{
    g_autofree char *emulator = sbx_qemu_find_emulator(error);
    g_autofree char *driver = emulator ? sbx_qemu_find_driver(error) : NULL;
    g_autoptr(SbxLaunch) launch = driver ? new_vmm_jail(paths, accel, error) : NULL;
    if (!launch)
        return FALSE;
    sbx_bwrap_bind(launch, folder, SBX_VM_CAPABILITIES, FALSE);
    sbx_strings_add(launch->argv, "--", VMM, "capabilities", emulator, NULL);
    if (sbx_launch_run(launch, "libvirt cannot use QEMU; run: sbx diagnose", NULL, NULL, wait,
                       error))
        return TRUE;
    if (error && sbx_error_is(*error, SBX_ERROR_FAILED))
        (*error)->code = SBX_ERROR_HOST;
    return FALSE;
}

static gboolean copy_capabilities(SbxLaunch *launch, const char *folder, GError **error)
{
    g_auto(GStrv) names = sbx_dir_list(folder, NULL);
    for (char **name = names; name && *name; name++) {
        g_autofree char *path = g_build_filename(folder, *name, NULL);
        g_autofree char *target = g_build_filename(SBX_VM_CAPABILITIES, *name, NULL);
        gsize size = 0;
        g_autofree char *notes = sbx_file_read(path, CAPABILITIES_MAX, &size, NULL);
        if (notes && !sbx_bwrap_add_file(launch, target, notes, size, error))
            return FALSE;
    }
    return TRUE;
}

static gboolean bind_file(SbxLaunch *launch, const char *path, const char *target,
                          gboolean read_only, GError **error)
{
    sbx_bwrap_bind(launch, path, target, read_only);
    return access(path, R_OK) == 0 || sbx_fail_errno(error, "cannot read %s", path);
}

/* Under KVM, small pages make each miss in the TLB dear. Shared memory gets huge ones only if its
 * file system asks. On a kernel with large base pages, they would be too large for a guest to give
 * back. */
static gboolean takes_huge_pages(const SbxMachineConfig *config)
{
    g_autofree char *size =
        config->domain.accel == SBX_ACCEL_KVM
            ? sbx_file_read("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size", 64, NULL, NULL)
            : NULL;
    return size && g_ascii_strtoull(size, NULL, 10) == HUGE_PAGE_BYTES;
}

static gboolean add_boot_files(SbxLaunch *launch, const SbxMachineConfig *config, GError **error)
{
    const char *store = config->paths->store;
    g_autofree char *emulator = sbx_qemu_find_emulator(error);
    g_autoptr(GBytes) initramfs =
        emulator ? sbx_kernel_build_initramfs(store, config->kernel, error) : NULL;
    g_autofree char *firmware = initramfs && sbx_arch.is_pc ? sbx_qemu_find_firmware(error) : NULL;
    if (!initramfs || (sbx_arch.is_pc && !firmware))
        return FALSE;
    g_autofree char *xml = sbx_domain_print(
        &config->domain, &(SbxHypervisor){&sbx_arch, emulator, firmware, takes_huge_pages(config)});
    g_autofree char *capabilities = sbx_capabilities_dup_path(config->paths, config->domain.accel);
    g_autofree char *kernel = sbx_kernel_image_path(store, config->kernel);
    return bind_file(launch, kernel, SBX_VM_KERNEL, TRUE, error) &&
           sbx_bwrap_add_file(launch, SBX_VM_DOMAIN, xml, strlen(xml), error) &&
           sbx_bwrap_add_file(launch, SBX_VM_INITRAMFS, g_bytes_get_data(initramfs, NULL),
                              g_bytes_get_size(initramfs), error) &&
           copy_capabilities(launch, capabilities, error);
}

static SbxView *list_layers(const GPtrArray *disks, guint32 chosen, gboolean tops_only,
                            GError **error)
{
    g_autoptr(SbxView) view = sbx_view_new();
    for (guint i = 0; disks && i < disks->len; i++) {
        const SbxDisk *disk = disks->pdata[i];
        guint top = disk->files->len - 1;
        for (guint level = tops_only ? top : 0; chosen >> i & 1 && level <= top; level++) {
            g_autofree char *place = sbx_disk_dup_place(disk, level);
            g_autofree char *file = sbx_path_resolve(disk->files->pdata[level]);
            gboolean is_written = disk->is_writable && level == top;
            if (access(file, R_OK) < 0 && !sbx_fail_errno(error, "cannot read %s", file))
                return NULL;
            sbx_view_add(view,
                         &(SbxViewEntry){place, is_written ? SBX_VIEW_WRITABLE : SBX_VIEW_READ_ONLY,
                                         SBX_ENTRY_NEEDS_PLACE, file});
        }
    }
    return g_steal_pointer(&view);
}

static gboolean add_devices(SbxLaunch *launch, const SbxMachineConfig *config, GError **error)
{
    g_autoptr(SbxView) layers = list_layers(config->domain.disks, G_MAXUINT32, FALSE, error);
    sbx_strings_add(launch->argv, "--dev-bind-try", "/dev/net/tun", "/dev/net/tun", NULL);
    for (guint i = 0; layers && i < layers->entries->len; i++) {
        const SbxViewEntry *layer = layers->entries->pdata[i];
        sbx_bwrap_bind(launch, layer->source, layer->path, layer->access == SBX_VIEW_READ_ONLY);
    }
    return layers != NULL;
}

gboolean sbx_machine_lend_disks(const SbxMachine *machine, const GPtrArray *disks, guint32 chosen,
                                gboolean tops_only, SbxWait wait, GError **error)
{
    g_autoptr(SbxView) layers = list_layers(disks, chosen, tops_only, error);
    return layers && sbx_jail_lend(machine->jail, layers, wait, error);
}

/* Each socket is bound by itself, so that the jail can write to no folder of the host. */
static gboolean add_socket(SbxLaunch *launch, const char *folder, const char *target, int *listener,
                           GError **error)
{
    g_autofree char *path = g_build_filename(folder, strrchr(target, '/'), NULL);
    *listener = sbx_socket_listen(path, error);
    sbx_bwrap_bind(launch, path, target, TRUE);
    return *listener >= 0;
}

static gboolean add_share(SbxLaunch *launch, SbxMachine *machine, const SbxMachineConfig *config,
                          SbxWait wait, GError **error)
{
    int listener = -1;
    if (add_socket(launch, config->sockets, SBX_VM_SHARE, &listener, error))
        machine->share =
            sbx_share_start(sbx_strv(config->paths->private_folders), listener, wait, error);
    return machine->share != NULL;
}

static gboolean start_vmm(SbxLaunch *launch, SbxMachine *machine, const SbxMachineConfig *config,
                          SbxWait wait, GError **error)
{
    int theirs = -1;
    if (!sbx_fd_socketpair(&machine->vmm, &theirs, error))
        return FALSE;
    sbx_launch_take_stdio(launch, STDIN_FILENO, theirs);
    const char *command[] = {VMM, "run", config->unclean, NULL};
    machine->jail = sbx_jail_start(launch, command, wait, error);
    if (!machine->jail)
        return FALSE;
    if (!config->domain.bare &&
        !sbx_jail_open_netns(machine->jail, SBX_NETNS_TAP, &machine->netns, wait, error))
        return FALSE;
    /* bubblewrap is done with the jail once sbx-vmm has sent its byte, and that waits for ours. If
     * it has ended, its owner will hear of that and say why. */
    if (!sbx_wait_fd(wait, machine->vmm, POLLIN, error))
        return FALSE;
    if (read(machine->vmm, &(char){0}, 1) == 1 && takes_huge_pages(config) &&
        !sbx_jail_mount_huge_pages(machine->jail, SBX_VM_MEMORY, wait, error))
        return FALSE;
    send(machine->vmm, "", 1, MSG_NOSIGNAL);
    return TRUE;
}

SbxMachine *sbx_machine_start(const SbxMachineConfig *config, SbxWait wait, GError **error)
{
    g_autoptr(SbxMachine) machine = g_new(SbxMachine, 1);
    *machine = (SbxMachine){NULL, NULL, {-1, -1, -1}, -1, -1, -1};
    g_autoptr(SbxLaunch) launch = new_vmm_jail(config->paths, config->domain.accel, error);
    if (!launch || !add_boot_files(launch, config, error) ||
        (!config->domain.bare && !add_devices(launch, config, error)) ||
        !add_socket(launch, config->sockets, SBX_VM_CONTROL, &machine->control_listener, error) ||
        !add_socket(launch, config->sockets, SBX_VM_CONSOLE, &machine->console_listener, error) ||
        (!config->domain.bare && !add_share(launch, machine, config, wait, error)) ||
        !start_vmm(launch, machine, config, wait, error))
        return NULL;
    return g_steal_pointer(&machine);
}

void sbx_machine_free(SbxMachine *machine)
{
    g_clear_pointer(&machine->jail, sbx_jail_free);
    g_clear_pointer(&machine->share, sbx_share_free);
    sbx_netns_sockets_close(&machine->netns);
    sbx_fd_close(&machine->vmm);
    sbx_fd_close(&machine->control_listener);
    sbx_fd_close(&machine->console_listener);
    g_free(machine);
}

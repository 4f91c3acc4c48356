#include "vm/domain.h"

#include "base/text.h"
#include "ipc/guest.h"
#include "jail/enter.h"

/* A panic ends the VM at once, and so does a reboot. Virtio reaches all memory, so a large guest
 * need not clear 64 MiB of bounce buffers. */
#define KERNEL_ARGUMENTS "quiet panic=-1 cryptomgr.notests rcupdate.rcu_expedited=1 swiotlb=noforce"
/* Emulation has no speculation to mitigate, and pays dearly for clearing memory twice. While one
 * CPU patches the kernel's code, QEMU 7.2 may let another keep a stale translation, and the kernel
 * panics. Most patching is at boot, so init starts the other CPUs afterwards. The jitter
 * generator's start-up test is slow, and only FIPS mode requires that generator. */
#define TCG_KERNEL_ARGUMENTS                                                                       \
    "mitigations=off init_on_alloc=0 maxcpus=1 initcall_blacklist=jent_mod_init"

enum {
    /* QEMU's default lets translated code grow to 1 GiB. */
    TRANSLATION_CACHE_MIB = 128
};

/* Devices sit on the root bus, or else libvirt gives each a bridge for the guest to set up. */
enum {
    SLOT_NETWORK = 1,
    SLOT_SHARE,
    SLOT_SERIAL,
    SLOT_BALLOON,
    SLOT_FIRST_DISK,
    DISKS_MAX = 4 + SBX_DATA_DISKS_MAX,
};

const char *sbx_accel_name(SbxAccel accel)
{
    return accel == SBX_ACCEL_KVM ? "kvm" : "tcg";
}

G_GNUC_PRINTF(2, 3) static void put(GString *xml, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *line = g_markup_vprintf_escaped(format, arguments);
    va_end(arguments);
    g_string_append_printf(xml, "%s\n", line);
}

static void put_address(GString *xml, guint bus, guint slot)
{
    put(xml, "      <address type='pci' bus='%u' slot='%u'/>", bus, slot);
}

static void put_cpu(GString *xml, const SbxDomain *domain, const SbxArch *arch)
{
    gboolean kvm = domain->accel == SBX_ACCEL_KVM;
    put(xml, "  <cpu mode='%s'>", kvm ? "host-passthrough" : arch->tcg_cpu ? "custom" : "maximum");
    if (!kvm && arch->tcg_cpu)
        put(xml, "    <model>%s</model>", arch->tcg_cpu);
    put(xml, "    <topology sockets='1' cores='%u' threads='1'/>", domain->cpus);
    for (const char *const *name = arch->tcg_slow_features; !kvm && *name; name++)
        put(xml, "    <feature policy='disable' name='%s'/>", *name);
    /* With these, a guest reaches code of the host's kernel that no jail stands before. */
    for (const char *const *name = arch->nesting_features; !domain->nests && *name; name++)
        put(xml, "    <feature policy='disable' name='%s'/>", *name);
    put(xml, "  </cpu>");
}

static void put_features(GString *xml, const SbxDomain *domain, const SbxArch *arch)
{
    gboolean kvm = domain->accel == SBX_ACCEL_KVM;
    put(xml, "  <features>");
    if (arch->is_pc) {
        put(xml, "    <acpi/>");
        put(xml, "    <smm state='off'/>");
        put(xml, "    <vmport state='off'/>");
    } else {
        put(xml, "    <gic version='%s'/>", kvm ? "host" : "3");
    }
    /* The host's kernel would emulate the performance counters, outside the jail. */
    if (kvm)
        put(xml, "    <pmu state='off'/>");
    else
        put(xml, "    <tcg><tb-cache unit='MiB'>%d</tb-cache></tcg>", TRANSLATION_CACHE_MIB);
    put(xml, "  </features>");
}

static void put_machine(GString *xml, const SbxDomain *domain, const SbxHypervisor *host)
{
    const SbxArch *arch = host->arch;
    g_autofree char *arguments =
        g_strjoin(" ", KERNEL_ARGUMENTS, arch->kernel_arguments,
                  domain->accel == SBX_ACCEL_KVM ? NULL : TCG_KERNEL_ARGUMENTS,
                  arch->tcg_kernel_arguments, NULL);
    put(xml, "  <name>sandbox</name>");
    put(xml, "  <memory unit='MiB'>%lu</memory>", domain->memory_mib);
    put(xml, "  <memoryBacking>");
    put(xml, "    <source type='memfd'/>");
    put(xml, "    <access mode='shared'/>");
    put(xml, "  </memoryBacking>");
    put(xml, "  <vcpu>%u</vcpu>", domain->cpus);
    put(xml, "  <os>");
    put(xml, "    <type arch='%s' machine='%s'>hvm</type>", arch->libvirt, arch->machine);
    if (arch->is_pc)
        put(xml, "    <loader type='rom'>%s</loader>", host->firmware);
    put(xml, "    <kernel>" SBX_VM_KERNEL "</kernel>");
    put(xml, "    <initrd>" SBX_VM_INITRAMFS "</initrd>");
    put(xml, "    <cmdline>console=%s %s</cmdline>", arch->console, g_strchomp(arguments));
    put(xml, "  </os>");
    put_features(xml, domain, arch);
    put_cpu(xml, domain, arch);
    put(xml, "  <clock offset='utc'/>");
    put(xml, "  <on_poweroff>destroy</on_poweroff>");
    put(xml, "  <on_reboot>destroy</on_reboot>");
    put(xml, "  <on_crash>destroy</on_crash>");
}

static void free_disk(void *data)
{
    SbxDisk *disk = data;
    g_free(disk->serial);
    g_ptr_array_unref(disk->files);
    g_free(disk);
}

GPtrArray *sbx_disks_new(void)
{
    return g_ptr_array_new_with_free_func(free_disk);
}

void sbx_disks_add(GPtrArray *disks, const char *serial, const char *const *files,
                   gboolean is_writable)
{
    SbxDisk disk = {g_strdup(serial), sbx_strings_new(), is_writable};
    sbx_strings_add_all(disk.files, files);
    g_ptr_array_add(disks, g_memdup2(&disk, sizeof disk));
}

char *sbx_disk_dup_place(const SbxDisk *disk, guint level)
{
    return g_strdup_printf(SBX_VM_DISKS "/%s.%u", disk->serial, level);
}

static void put_source(GString *xml, const SbxDisk *disk, guint level)
{
    g_autofree char *place = sbx_disk_dup_place(disk, level);
    put(xml, "      <source file='%s'/>", place);
}

/* Every layer is named, so that no file's own header is asked what lies below it. */
static void put_disk(GString *xml, const GPtrArray *disks, guint index, gboolean is_late)
{
    const SbxDisk *disk = disks->pdata[index];
    guint top = disk->files->len - 1;
    put(xml, "    <disk type='file' device='disk' model='virtio-non-transitional'>");
    /* On a full host disk the VM pauses, and the guest loses no write. */
    if (disk->is_writable)
        put(xml,
            "      <driver name='qemu' type='qcow2' discard='unmap' error_policy='enospace'/>");
    else
        put(xml, "      <driver name='qemu' type='raw'/>");
    put_source(xml, disk, top);
    for (guint level = top; level-- > 0;) {
        put(xml, "      <backingStore type='file'>");
        put(xml, "      <format type='qcow2'/>");
        put_source(xml, disk, level);
    }
    put(xml, "      <backingStore/>");
    for (guint level = 0; level < top; level++)
        put(xml, "      </backingStore>");
    put(xml, "      <target dev='vd%c' bus='virtio'/>", 'a' + index);
    put(xml, "      <serial>%s</serial>", disk->serial);
    if (!disk->is_writable)
        put(xml, "      <readonly/>");
    put_address(xml, is_late ? 1 + index : 0, is_late ? 0 : SLOT_FIRST_DISK + index);
    put(xml, "    </disk>");
}

char *sbx_domain_print_disk(const GPtrArray *disks, guint index)
{
    GString *xml = g_string_new(NULL);
    put_disk(xml, disks, index, TRUE);
    return g_string_free(xml, FALSE);
}

/* Nothing can be plugged into the root bus while the guest runs. */
static void put_late_ports(GString *xml)
{
    for (guint i = 0; i < DISKS_MAX; i++) {
        put(xml, "    <controller type='pci' index='%u' model='pcie-root-port'>", 1 + i);
        put_address(xml, 0, SLOT_FIRST_DISK + i);
        put(xml, "    </controller>");
    }
}

static void put_network(GString *xml)
{
    put(xml, "    <interface type='ethernet'>");
    put(xml, "      <mac address='52:54:00:73:62:78'/>");
    put(xml, "      <target dev='" SBX_NETNS_TAP "' managed='no'/>");
    put(xml, "      <model type='virtio'/>");
    put(xml, "      <driver name='qemu'/>");
    put(xml, "      <rom enabled='no'/>");
    put_address(xml, 0, SLOT_NETWORK);
    put(xml, "    </interface>");
}

static void put_share(GString *xml)
{
    put(xml, "    <filesystem type='mount'>");
    put(xml, "      <driver type='virtiofs' queue='1024'/>");
    put(xml, "      <source socket='" SBX_VM_SHARE "'/>");
    put(xml, "      <target dir='" SBX_GUEST_SHARE_TAG "'/>");
    put_address(xml, 0, SLOT_SHARE);
    put(xml, "    </filesystem>");
}

static void put_devices(GString *xml, const SbxDomain *domain, const char *emulator)
{
    put(xml, "  <devices>");
    put(xml, "    <emulator>%s</emulator>", emulator);
    for (guint i = 0; domain->disks && i < domain->disks->len; i++)
        put_disk(xml, domain->disks, i, FALSE);
    if (domain->is_spare)
        put_late_ports(xml);
    if (!domain->bare) {
        put_network(xml);
        put_share(xml);
    }
    put(xml, "    <controller type='usb' model='none'/>");
    put(xml, "    <controller type='virtio-serial' index='0' ports='2'>");
    put_address(xml, 0, SLOT_SERIAL);
    put(xml, "    </controller>");
    put(xml, "    <serial type='unix'>");
    put(xml, "      <source mode='connect' path='" SBX_VM_CONSOLE "'/>");
    put(xml, "    </serial>");
    put(xml, "    <channel type='unix'>");
    put(xml, "      <source mode='connect' path='" SBX_VM_CONTROL "'/>");
    put(xml, "      <target type='virtio' name='" SBX_GUEST_PORT_NAME "'/>");
    put(xml, "    </channel>");
    put(xml, "    <memballoon model='virtio' freePageReporting='on'>");
    put_address(xml, 0, SLOT_BALLOON);
    put(xml, "    </memballoon>");
    put(xml, "  </devices>");
}

/* Otherwise libvirt asks QEMU for each of the CPU's 400 flags in turn, before the guest may run.
 * It keeps the name of a capability for ever, and ignores one that it has retired. */
static void put_quick_cpu_query(GString *xml)
{
    put(xml, "  <qemu:capabilities>");
    put(xml, "    <qemu:del capability='cpu-unavailable-features'/>");
    put(xml, "  </qemu:capabilities>");
}

/* The kernel gives huge pages only to an aligned mapping, which libvirt cannot ask QEMU for. So
 * this takes the place of the memory that libvirt defines, which is then never touched. */
static void put_huge_memory(GString *xml, const SbxDomain *domain)
{
    put(xml, "  <qemu:commandline>");
    put(xml, "    <qemu:arg value='-object'/>");
    put(xml,
        "    <qemu:arg value='memory-backend-file,id=huge,mem-path=" SBX_VM_MEMORY
        ",size=%luM,align=2M,share=on,dump=off'/>",
        domain->memory_mib);
    put(xml, "    <qemu:arg value='-machine'/>");
    put(xml, "    <qemu:arg value='memory-backend=huge'/>");
    put(xml, "  </qemu:commandline>");
}

char *sbx_domain_print(const SbxDomain *domain, const SbxHypervisor *host)
{
    GString *xml = g_string_new(NULL);
    put(xml, "<domain type='%s' xmlns:qemu='http://libvirt.org/schemas/domain/qemu/1.0'>",
        domain->accel == SBX_ACCEL_KVM ? "kvm" : "qemu");
    put_machine(xml, domain, host);
    put_devices(xml, domain, host->emulator);
    if (host->has_huge_pages)
        put_huge_memory(xml, domain);
    put_quick_cpu_query(xml);
    put(xml, "</domain>");
    return g_string_free(xml, FALSE);
}

#include "programs/init/boot.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "ipc/guest.h"
#include "programs/init/disks.h"

#define NEW_ROOT "/new"
#define BALLAST "/writable/ballast"
#define PLAIN (MS_NOSUID | MS_NODEV)

enum {
    DEVICE_TIMEOUT_MS = 30000,
    BALLAST_SIZE = 1 << 20,
};

gboolean sbx_mount(const char *source, const char *target, const char *type, unsigned long flags,
                   const char *options, GError **error)
{
    g_mkdir_with_parents(target, 0755);
    return mount(source, target, type, flags, options) == 0 ||
           sbx_fail_errno(error, "cannot mount %s on %s", source, target);
}

/* A disk has its node a moment before it can be opened. */
static gboolean is_usable(const char *node)
{
    struct stat info;
    if (stat(node, &info) < 0)
        return FALSE;
    sbx_autofd int fd = S_ISBLK(info.st_mode) ? open(node, O_RDONLY | O_CLOEXEC) : -1;
    return !S_ISBLK(info.st_mode) || fd >= 0;
}

/* Waits for the device of a class whose `attribute` is `value`, and returns its node. */
static char *find_device(const char *class, const char *attribute, const char *value,
                         GError **error)
{
    SbxWait wait = sbx_wait_for(NULL, DEVICE_TIMEOUT_MS);
    do {
        g_auto(GStrv) names = sbx_dir_list(class, NULL);
        for (char **name = names; name && *name; name++) {
            g_autofree char *path = g_build_filename(class, *name, attribute, NULL);
            g_autofree char *text = sbx_file_read(path, 4096, NULL, NULL);
            g_autofree char *node = g_build_filename("/dev", *name, NULL);
            if (text && g_str_equal(g_strchomp(text), value) && is_usable(node))
                return g_steal_pointer(&node);
        }
    } while (sbx_wait_retry(wait, NULL));
    sbx_error_set(error, SBX_ERROR_BOOT, "the device '%s' did not appear", value);
    return NULL;
}

int sbx_boot_open_port(GError **error)
{
    if (!sbx_mount("devtmpfs", "/dev", "devtmpfs", MS_NOSUID, NULL, error) ||
        !sbx_mount("proc", "/proc", "proc", PLAIN | MS_NOEXEC, NULL, error) ||
        !sbx_mount("sysfs", "/sys", "sysfs", PLAIN | MS_NOEXEC, NULL, error))
        return -1;
    g_autofree char *node =
        find_device("/sys/class/virtio-ports", "name", SBX_GUEST_PORT_NAME, error);
    int fd = node ? open(node, O_RDWR | O_CLOEXEC) : -1;
    if (node && fd < 0)
        sbx_error_set_errno(error, "cannot open %s", node);
    return fd;
}

gboolean sbx_boot_load_modules(GError **error)
{
    g_auto(GStrv) names = sbx_dir_list("/" SBX_GUEST_BOOT_MODULES, error);
    for (char **name = names; name && *name; name++) {
        g_autofree char *path = g_build_filename("/" SBX_GUEST_BOOT_MODULES, *name, NULL);
        sbx_autofd int fd = open(path, O_RDONLY | O_CLOEXEC);
        if (fd < 0 || syscall(SYS_finit_module, fd, "", 0) < 0)
            return sbx_fail_errno(error, "cannot load the module %s", *name);
        unlink(path);
    }
    return names != NULL;
}

gboolean sbx_mount_disk(const char *serial, const char *target, const char *type,
                        unsigned long flags, const char *options, GError **error)
{
    g_autofree char *node = find_device("/sys/block", "serial", serial, error);
    return node && (sbx_mount(node, target, type, flags, options, error) ||
                    sbx_fail_prefix(error, "the %s disk", serial));
}

/* On a full disk an overlay mounts read-only, and then nothing could be deleted. So some room is
 * held back, and given up when a boot needs it. */
static void keep_room_to_boot(void)
{
    struct statvfs disk;
    if (statvfs("/writable", &disk) < 0)
        return;
    guint64 room = disk.f_bavail * disk.f_bsize;
    if (room < BALLAST_SIZE || disk.f_favail < 16) {
        unlink(BALLAST);
        sync();
    } else if (room > (guint64)4 * BALLAST_SIZE) {
        sbx_autofd int fd = open(BALLAST, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (fd >= 0)
            fallocate(fd, 0, 0, BALLAST_SIZE);
    }
}

static gboolean mount_root(gboolean has_top, GError **error)
{
    if (!sbx_mount_disk(SBX_GUEST_DISK_IMAGE, "/image", "squashfs", MS_RDONLY, NULL, error) ||
        !sbx_mount_disk(SBX_GUEST_DISK_WRITABLE, "/writable", "ext4", MS_NOATIME, SBX_EXT4_OPTIONS,
                        error))
        return FALSE;
    if (has_top && !sbx_mount_disk(SBX_GUEST_DISK_TOP, "/top", "squashfs", MS_RDONLY, NULL, error))
        return FALSE;
    keep_room_to_boot();
    /* With xino, files and their folders are on one device, as on any other disk. */
    g_autofree char *layers = g_strconcat(
        "lowerdir=", has_top ? "/top:" : "",
        "/image,upperdir=/writable/upper,workdir=/writable/work,redirect_dir=on,xino=on", NULL);
    return sbx_own_disks_add("/writable", error) && sbx_dir_make("/writable/upper", 0755, error) &&
           sbx_dir_make("/writable/work", 0755, error) &&
           sbx_mount("overlay", NEW_ROOT, "overlay", MS_NOATIME, layers, error);
}

static gboolean enter_root(GError **error)
{
    static const char *const moved[] = {"/dev", "/proc", "/sys"};
    for (gsize i = 0; i < G_N_ELEMENTS(moved); i++) {
        g_autofree char *target = g_strconcat(NEW_ROOT, moved[i], NULL);
        if (!sbx_mount(moved[i], target, NULL, MS_MOVE, NULL, error))
            return FALSE;
    }
    unlink("/init");
    /* A chroot alone would keep programs inside from making user namespaces. */
    if (chdir(NEW_ROOT) < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0 ||
        chdir("/") < 0)
        return sbx_fail_errno(error, "cannot switch to the new root");
    return TRUE;
}

/* Otherwise a guest with no memory left rereads its programs for minutes before it kills one. */
static void prevent_thrashing(void)
{
    static const char working_set_ms[] = "1000";
    sbx_autofd int fd = open("/sys/kernel/mm/lru_gen/min_ttl_ms", O_WRONLY | O_CLOEXEC);
    sbx_fd_write_all(fd, working_set_ms, strlen(working_set_ms));
}

static gboolean mount_runtime(GError **error)
{
    static const char *const links[][2] = {{"/proc/self/fd", "/dev/fd"},
                                           {"/proc/self/fd/0", "/dev/stdin"},
                                           {"/proc/self/fd/1", "/dev/stdout"},
                                           {"/proc/self/fd/2", "/dev/stderr"}};
    for (gsize i = 0; i < G_N_ELEMENTS(links); i++)
        if (symlink(links[i][0], links[i][1]) < 0)
            return sbx_fail_errno(error, "cannot make %s", links[i][1]);
    return sbx_mount("devpts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC,
                     "gid=5,mode=620,ptmxmode=666", error) &&
           sbx_mount("tmpfs", "/dev/shm", "tmpfs", PLAIN, "mode=1777", error) &&
           sbx_mount("tmpfs", "/run", "tmpfs", PLAIN, "mode=755", error) &&
           sbx_mount("tmpfs", "/run/lock", "tmpfs", PLAIN, "mode=1777", error) &&
           sbx_mount("cgroup2", "/sys/fs/cgroup", "cgroup2", PLAIN | MS_NOEXEC, NULL, error);
}

/* The sandbox works without further modules, so a root that has no place for them still boots. */
static void mount_modules(void)
{
    struct utsname system;
    uname(&system);
    g_autofree char *target = g_strconcat("/lib/modules/", system.release, NULL);
    g_autoptr(GError) error = NULL;
    if (!sbx_mount_disk(SBX_GUEST_DISK_MODULES, target, "squashfs", MS_RDONLY, NULL, &error))
        g_printerr("sbx-init: %s\n", error->message);
}

static gboolean start_other_cpus(GError **error)
{
    for (guint cpu = 1;; cpu++) {
        g_autofree char *path = g_strdup_printf("/sys/devices/system/cpu/cpu%u/online", cpu);
        sbx_autofd int fd = open(path, O_WRONLY | O_CLOEXEC);
        if (fd < 0)
            return TRUE;
        if (!sbx_fd_write_all(fd, "1", 1))
            return sbx_fail_errno(error, "cannot start CPU %u", cpu);
    }
}

gboolean sbx_boot_switch_root(gboolean has_top, GError **error)
{
    if (!mount_root(has_top, error) || !enter_root(error) || !mount_runtime(error))
        return FALSE;
    mount_modules();
    prevent_thrashing();
    return start_other_cpus(error);
}

void sbx_boot_power_off(void (*flushed)(void))
{
    sync();
    flushed();
    reboot(RB_POWER_OFF);
    _exit(1);
}

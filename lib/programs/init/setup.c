#include "programs/init/setup.h"
#include "base/error.h"
#include "base/fd.h"
#include "ipc/guest.h"
#include "programs/init/boot.h"
#include "programs/init/disks.h"
#include "programs/init/identity.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <net/if.h>
#include <net/route.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#define SHARE "/run/sbx/share"

static struct sockaddr ipv4(in_addr_t address)
{
    struct sockaddr generic;
    memcpy(&generic, &(struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {address}},
           sizeof generic);
    return generic;
}

static gboolean set_up_network(GError **error)
{
    sbx_autofd int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct sockaddr own = ipv4(inet_addr(SBX_GUEST_ADDRESS));
    struct sockaddr mask = ipv4(htonl(~0U << (32 - SBX_GUEST_PREFIX)));
    struct rtentry route = {.rt_dst = ipv4(INADDR_ANY),
                            .rt_genmask = ipv4(INADDR_ANY),
                            .rt_gateway = ipv4(inet_addr(SBX_GATEWAY_ADDRESS)),
                            .rt_flags = RTF_UP | RTF_GATEWAY};
    /* Nothing answers IPv6 out there, and looking for a router would wake an idle guest. */
    sbx_autofd int ipv6 = open("/proc/sys/net/ipv6/conf/eth0/disable_ipv6", O_WRONLY | O_CLOEXEC);
    sbx_fd_write_all(ipv6, "1", 1);
    if (ioctl(fd, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP}) < 0 ||
        ioctl(fd, SIOCSIFMTU, &(struct ifreq){.ifr_name = "eth0", .ifr_mtu = SBX_GUEST_MTU}) < 0 ||
        ioctl(fd, SIOCSIFADDR, &(struct ifreq){.ifr_name = "eth0", .ifr_addr = own}) < 0 ||
        ioctl(fd, SIOCSIFNETMASK, &(struct ifreq){.ifr_name = "eth0", .ifr_addr = mask}) < 0 ||
        ioctl(fd, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "eth0", .ifr_flags = IFF_UP}) < 0 ||
        ioctl(fd, SIOCADDRT, &route) < 0)
        return sbx_fail_errno(error, "cannot set up the network");
    return TRUE;
}

static dev_t share_device;

/* Makes the folders down to `path`. A new one has the owner of its parent, and everyone may pass
 * through each, even /root. Folders of the host are left as they are. */
static gboolean make_parents(const char *path, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(path + 1, "/", -1);
    g_autoptr(GString) folder = g_string_new(NULL);
    struct stat info = {0};
    for (char **part = parts; *part; part++) {
        g_string_append_printf(folder, "/%s", *part);
        if (mkdir(folder->str, 0755) == 0 && chown(folder->str, info.st_uid, info.st_gid) < 0)
            return sbx_fail_errno(error, "cannot make %s", folder->str);
        if (stat(folder->str, &info) < 0)
            return sbx_fail_errno(error, "cannot make %s", folder->str);
        if (info.st_dev != share_device && !(info.st_mode & S_IXOTH))
            chmod(folder->str, info.st_mode | S_IXOTH);
    }
    return TRUE;
}

static gboolean bind_shared(const char *host_path, const char *target, GError **error)
{
    g_autofree char *source = g_strconcat(SHARE, host_path, NULL);
    struct stat info;
    if (!share_device &&
        !sbx_mount(SBX_GUEST_SHARE_TAG, SHARE, "virtiofs", MS_NOSUID | MS_NODEV, NULL, error))
        return FALSE;
    if (stat(source, &info) < 0)
        return sbx_fail_errno(error, "cannot find the shared path %s", host_path);
    g_autofree char *parent = g_path_get_dirname(target);
    share_device = info.st_dev;
    if (!make_parents(S_ISDIR(info.st_mode) ? target : parent, error))
        return FALSE;
    if (!S_ISDIR(info.st_mode))
        mknod(target, S_IFREG | 0644, 0);
    return mount(source, target, NULL, MS_BIND, NULL) == 0 ||
           sbx_fail_errno(error, "cannot mount %s on %s", host_path, target);
}

/* `words` are "disk" or "folder", its name, and then a uid, a gid and a mode. */
static gboolean give(const char *path, char **words, GError **error)
{
    return (chown(path, (uid_t)g_ascii_strtoull(words[2], NULL, 10),
                  (gid_t)g_ascii_strtoull(words[3], NULL, 10)) == 0 &&
            chmod(path, (mode_t)g_ascii_strtoull(words[4], NULL, 8)) == 0) ||
           sbx_fail_errno(error, "cannot prepare %s", path);
}

static gboolean mount_volume(const char *source, const char *target, GError **error)
{
    g_auto(GStrv) words = g_strsplit(source, " ", 5);
    g_autofree char *mark = g_build_filename(target, "lost+found", NULL);
    return make_parents(target, error) &&
           sbx_mount_disk(words[1], target, "ext4", MS_NOATIME, SBX_EXT4_OPTIONS, error) &&
           (!g_str_equal(target, SBX_DOCKER_FOLDER) || sbx_own_disks_add(target, error)) &&
           (rmdir(mark) < 0 || give(target, words, error));
}

/* It lies beside the root's overlay, so a template does not get it. */
static gboolean mount_guest_folder(const char *source, const char *target, GError **error)
{
    g_auto(GStrv) words = g_strsplit(source, " ", 5);
    g_autofree char *folder = sbx_own_disks_dup_path(words[1]);
    return (mkdir(folder, 0755) < 0 || give(folder, words, error)) && make_parents(target, error) &&
           (mount(folder, target, NULL, MS_BIND, NULL) == 0 ||
            sbx_fail_errno(error, "cannot put a guest folder at %s", target));
}

static gboolean mount_one(const char *source, const char *target, GError **error)
{
    if (*source == '/')
        return bind_shared(source, target, error);
    if (g_str_has_prefix(source, "disk "))
        return mount_volume(source, target, error);
    if (g_str_has_prefix(source, "folder "))
        return mount_guest_folder(source, target, error);
    return make_parents(target, error) && sbx_mount("tmpfs", target, "tmpfs", MS_NOSUID | MS_NODEV,
                                                    strchr(source, ' ') + 1, error);
}

gboolean sbx_setup_apply(SbxMessage *settings, GError **error)
{
    if (!set_up_network(error))
        return FALSE;
    /* Before the shares are there, so that no link can lead these writes to the host. */
    sbx_identity_apply(settings);
    if (mkdir("/tmp", 0) == 0)
        chmod("/tmp", 01777);
    const char *workdir = sbx_message_get_text(settings, SBX_KEY_WORKDIR);
    if (*workdir == '/' && access(workdir, F_OK) < 0)
        make_parents(workdir, NULL);
    /* Sources and targets, in turn. A source is a shared path, a disk, a folder, or "tmpfs
     * OPTIONS". */
    g_auto(GStrv) mounts = sbx_message_dup_texts(settings, SBX_KEY_MOUNTS);
    for (char **pair = mounts; pair[0] && pair[1]; pair += 2)
        if (!mount_one(pair[0], pair[1], error))
            return FALSE;
    sbx_identity_finish();
    return !share_device || umount(SHARE) == 0 || sbx_fail_errno(error, "cannot unmount " SHARE);
}

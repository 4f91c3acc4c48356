#include "programs/init/setup.h"
#include "base/error.h"
#include "base/fd.h"
#include "ipc/guest.h"
#include "programs/init/boot.h"
#include "programs/init/disks.h"
#include "programs/init/guest-folder-calls.h"
#include "programs/init/guest-folders.h"
#include "programs/init/identity.h"
#include "programs/init/share-tasks.h"
#include "programs/init/share.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <net/if.h>
#include <net/route.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>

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

/* `words` are "disk", its name, and then a uid, a gid and a mode. */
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
    return sbx_make_mount_point(target, error) &&
           sbx_mount_disk(words[1], target, "ext4", MS_NOATIME, SBX_EXT4_OPTIONS, error) &&
           (!g_str_equal(target, SBX_DOCKER_FOLDER) || sbx_own_disks_add(target, error)) &&
           (rmdir(mark) < 0 || give(target, words, error));
}

/* The source is "folder", its name on the disk, a uid, a gid, and its number. */
static gboolean mount_guest_folder(const char *source, const char *target, GError **error)
{
    g_auto(GStrv) words = g_strsplit(source, " ", 5);
    return sbx_guest_folder_add((guint)g_ascii_strtoull(words[4], NULL, 10), words[1],
                                (uid_t)g_ascii_strtoull(words[2], NULL, 10),
                                (gid_t)g_ascii_strtoull(words[3], NULL, 10), target, error);
}

static gboolean mount_one(const char *source, const char *target, GError **error)
{
    if (*source == '/')
        return sbx_share_bind(source, target, error);
    if (g_str_has_prefix(source, "disk "))
        return mount_volume(source, target, error);
    if (g_str_has_prefix(source, "folder "))
        return mount_guest_folder(source, target, error);
    return sbx_make_mount_point(target, error) &&
           sbx_mount("tmpfs", target, "tmpfs", MS_NOSUID | MS_NODEV, strchr(source, ' ') + 1,
                     error);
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
        sbx_make_mount_point(workdir, NULL);
    g_auto(GStrv) workspace = sbx_message_dup_texts(settings, SBX_KEY_WORKSPACE);
    if (workspace[0])
        sbx_guest_folders_set_workspace(workspace[0], workspace[1]);
    int share = sbx_share_connect(error);
    if (share < 0 || !sbx_share_tasks_start(share, error))
        return FALSE;
    /* Sources and targets, in turn. A source is a shared path, a disk, a folder, or "tmpfs
     * OPTIONS". */
    g_auto(GStrv) mounts = sbx_message_dup_texts(settings, SBX_KEY_MOUNTS);
    for (char **pair = mounts; pair[0] && pair[1]; pair += 2)
        if (!mount_one(pair[0], pair[1], error))
            return FALSE;
    sbx_identity_finish();
    return !sbx_guest_folders_exist() || sbx_guest_folder_calls_trap(error);
}

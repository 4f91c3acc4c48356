#include "programs/init/disks.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "base/error.h"

static int disks[2];
static guint count;
static SbxLink *asker;
static pid_t freezer;
static gboolean is_wanted;

gboolean sbx_own_disks_add(const char *mount_point, GError **error)
{
    int fd = count < G_N_ELEMENTS(disks) ? open(mount_point, O_RDONLY | O_CLOEXEC) : -1;
    if (fd >= 0)
        disks[count++] = fd;
    return fd >= 0 || sbx_fail_errno(error, "cannot open %s", mount_point);
}

char *sbx_own_disks_dup_path(const char *name)
{
    return g_strdup_printf("/proc/self/fd/%d/%s", disks[0], name);
}

static void answer(int failure)
{
    SbxMessage *message = sbx_message_new(SBX_MSG_FROZEN);
    g_autofree char *problem =
        failure ? g_strconcat("a disk did not freeze: ", strerrordesc_np(failure), NULL) : NULL;
    sbx_message_set_text(message, SBX_KEY_PROBLEM, problem ? problem : "");
    sbx_link_send(asker, message);
}

/* In a child, since flushing takes as long as there is unwritten data. */
void sbx_own_disks_freeze(SbxLink *host)
{
    asker = host;
    is_wanted = TRUE;
    freezer = fork();
    if (freezer < 0)
        answer(errno);
    if (freezer != 0)
        return;
    /* Its copies of commands' streams would keep those from ending. */
    for (guint i = 0; i < count; i++)
        dup2(disks[i], (int)i);
    close_range(count, ~0U, 0);
    for (int fd = (int)count; fd-- > 0;)
        if (ioctl(fd, FIFREEZE, 0) < 0)
            _exit(errno);
    _exit(0);
}

void sbx_own_disks_thaw(void)
{
    is_wanted = FALSE;
    for (guint i = 0; freezer <= 0 && i < count; i++)
        ioctl(disks[i], FITHAW, 0);
}

void sbx_own_disks_reaped(pid_t pid, int status)
{
    if (pid != freezer)
        return;
    freezer = 0;
    if (!is_wanted)
        sbx_own_disks_thaw();
    answer(WIFEXITED(status) ? WEXITSTATUS(status) : EINTR);
}

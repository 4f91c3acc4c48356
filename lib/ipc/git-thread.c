#include "ipc/git-thread.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/fd.h"

gboolean sbx_file_change_takes_lock(const SbxFileChange *change)
{
    return change->operation == SBX_OP_MAKE && S_ISREG(change->mode) &&
           g_str_has_suffix(change->path, ".lock");
}

gboolean sbx_thread_is_git(pid_t thread)
{
    char path[32];
    char status[32] = "";
    (void)snprintf(path, sizeof path, "/proc/%d/stat", thread);
    sbx_autofd int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && read(fd, status, sizeof status - 1) > 0 && strstr(status, " (git) ") &&
           !strstr(status, ") Z");
}

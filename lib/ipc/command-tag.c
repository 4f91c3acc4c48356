#include "ipc/command-tag.h"

#include <sys/resource.h>

/* To a program that looks, the limit is still far out of reach. */
#define BASE ((rlim_t)1 << 40)

void sbx_command_tag_set(guint32 id)
{
    setrlimit(RLIMIT_LOCKS, &(struct rlimit){BASE + id, RLIM_INFINITY});
}

guint32 sbx_command_tag_read(pid_t thread)
{
    struct rlimit limit;
    return thread > 0 && prlimit(thread, RLIMIT_LOCKS, NULL, &limit) == 0
               ? (guint32)MIN(limit.rlim_cur - BASE, SBX_NO_COMMAND)
               : SBX_NO_COMMAND;
}

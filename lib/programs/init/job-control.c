/* The kernel drops SIGTSTP for an orphaned process group: one in which no member has its parent in
 * another group of the same session. A session leader's group is usually that. So two idle
 * processes join the session, a parent in a group of its own and its child in the leader's. The
 * command stays init's own child, and gets no child that it does not know. */
#include "programs/init/job-control.h"

#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* Closes `ready` once both are in their groups. */
static void keep_company(pid_t leader, int ready)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    dup2(ready, 0);
    close_range(1, ~0U, 0);
    struct pollfd end = {(int)syscall(SYS_pidfd_open, leader, 0), POLLIN, 0};
    pid_t member = end.fd < 0 ? -1 : fork();
    if (member > 0)
        setpgid(0, 0);
    close(0);
    while (member >= 0 && poll(&end, 1, -1) < 1) {
    }
    /* It may have been stopped with the command. */
    if (member > 0)
        kill(member, SIGKILL);
}

void sbx_job_control_enable(void)
{
    int ready[2];
    pid_t leader = getpid();
    if (pipe(ready) < 0)
        return;
    pid_t between = fork();
    if (between == 0) {
        if (fork() == 0)
            keep_company(leader, ready[1]);
        _exit(0);
    }
    close(ready[1]);
    if (between > 0 && waitpid(between, NULL, 0) == between)
        poll(&(struct pollfd){ready[0], POLLIN, 0}, 1, -1);
    close(ready[0]);
}

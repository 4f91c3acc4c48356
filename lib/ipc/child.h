/* Child processes. They inherit only the descriptors and variables that they are given, and each
 * leads a session of its own, out of reach of the caller's terminal. */
#pragma once

#include <sys/types.h>

#include "base/wait.h"
#include "ipc/channel.h"

typedef struct {
    GPtrArray *argv;
    GPtrArray *environment; /* starts with PATH and LC_ALL */
    GArray *fds;            /* element N becomes descriptor N; -1 is /dev/null */
} SbxLaunch;

SbxLaunch *sbx_launch_new(const char *program);

/* Prepares to run a program of the host, which sbx_find_program() finds. */
SbxLaunch *sbx_launch_new_tool(const char *name, const char *package, GError **error);

void sbx_launch_free(SbxLaunch *launch);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxLaunch, sbx_launch_free)

/* Each takes `fd`. Adding returns the number that it will have in the child. */
void sbx_launch_take_stdio(SbxLaunch *launch, int number, int fd);
int sbx_launch_take_fd(SbxLaunch *launch, int fd);

/* Sends standard output and error to one pipe, and returns its non-blocking read end. */
int sbx_launch_capture(SbxLaunch *launch, GError **error);

typedef struct {
    pid_t pid;
    int pidfd; /* readable once it has ended */
    /* Where another process was asked to start it: brings the two above, and may be NULL. */
    SbxChannel *news;
} SbxChild;

/* Closes the launch's descriptors, whether or not it succeeds. */
SbxChild *sbx_launch_start(SbxLaunch *launch, GError **error);

/* Has another process start all later ones. For our own programs only. */
typedef SbxChild *(*SbxStartFunc)(const SbxLaunch *launch, GError **error);
void sbx_launch_delegate(SbxStartFunc start);

/* The arguments, without the shell that sbx_launch_run() may have put before them. */
const char *const *sbx_launch_get_command(const char *const *argv);

/* Kills the child's process group if the child still runs, and reaps it. */
void sbx_child_free(SbxChild *child);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxChild, sbx_child_free)

/* Frees a child that has done its work. A program that ignores SIGCHLD need not wait for the kernel
 * to clear up after it, which can take longer than the work. */
void sbx_child_release(SbxChild *child);

int sbx_pidfd_open(pid_t pid);
void sbx_pidfd_kill(int pidfd);

typedef void (*SbxLineFunc)(const char *line, void *data);

/* Runs a program to its end. `on_line`, if given, gets each line that it prints. If it fails, the
 * error is `what` and the end of its output. */
gboolean sbx_launch_run(SbxLaunch *launch, const char *what, SbxLineFunc on_line, void *data,
                        SbxWait wait, GError **error);

/* Runs the program to its end, and returns the lines that it printed. */
GPtrArray *sbx_launch_read_lines(SbxLaunch *launch, const char *what, SbxWait wait, GError **error);

/* Runs the program with `input`, which may be NULL, and returns all of its standard output. It must
 * say there whether it succeeded, and limit how much it prints. */
GBytes *sbx_launch_read_output(SbxLaunch *launch, GBytes *input, SbxWait wait, GError **error);

/* `search_path` is like PATH. */
gboolean sbx_is_on_path(const char *program, const char *search_path);

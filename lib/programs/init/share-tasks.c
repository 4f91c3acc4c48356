/* The server knows this thread by its id, and answers it without changing the host. The main thread
 * forks while it runs, so it uses no lock of GLib's. */
#include "programs/init/share-tasks.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "base/error.h"
#include "base/fd.h"
#include "ipc/command-tag.h"
#include "ipc/git-thread.h"
#include "ipc/share.h"
#include "programs/init/guest-folders.h"
#include "programs/init/trap.h"

enum {
    /* This is the kernel's FILEID_INO64_GEN. */
    HANDLE_TYPE = 0x81,
    /* A busy guest must not delay what the host has changed. */
    NICENESS = -15,
};

static int root = -1;
static sem_t has_own_files;

/* Opening a node by its handle also ends the lease on its name. It fails if the guest has nothing
 * of the node in its cache. */
static int open_node(guint64 node, int flags)
{
    union {
        struct file_handle header;
        guint32 words[5];
    } handle = {.words = {3 * sizeof(guint32), HANDLE_TYPE, node >> 32, (guint32)node, 0}};
    return open_by_handle_at(root, &handle.header, flags | O_CLOEXEC);
}

static void refresh_node(const SbxShareTask *task)
{
    gboolean has_pages = S_ISREG(task->mode) || S_ISDIR(task->mode);
    /* Opening a file drops its pages, and the advice drops a folder's listing. */
    sbx_autofd int fd = open_node(task->node, has_pages ? O_RDONLY | O_NONBLOCK : O_PATH);
    struct statx info;
    /* The kernel ignores an answer if an older one was applied while it was on its way. */
    for (int i = 0; fd >= 0 && i < 2; i++)
        statx(fd, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &info);
    if (fd >= 0 && S_ISDIR(task->mode))
        posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
}

/* The kernel looks a name up anew before it makes it, and the server then refuses to make it. */
static void refresh_name(const SbxShareTask *task)
{
    sbx_autofd int folder = open_node(task->node, O_PATH);
    if (folder >= 0)
        mkdirat(folder, task->name, 0);
}

/* Remounting a file system drops every name of it that is not in use. */
static void drop_all(void)
{
    sbx_autofd int context = fspick(root, "", FSPICK_EMPTY_PATH | FSPICK_CLOEXEC);
    fsconfig(context, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0);
}

/* After a signal, a thread that waits for the server goes from the state S to the state D. */
static gboolean is_interrupted(guint64 thread)
{
    char text[128];
    sbx_thread_read_file((pid_t)thread, "stat", text, sizeof text);
    const char *end = strrchr(text, ')');
    return end && strncmp(end, ") D", 3) == 0;
}

static gboolean has_watcher(const char *process)
{
    char text[NAME_MAX + 16];
    (void)snprintf(text, sizeof text, "/proc/%s/fd", process);
    DIR *files = g_ascii_isdigit(*process) ? opendir(text) : NULL;
    gboolean is_found = FALSE;
    for (const struct dirent *file = NULL; files && !is_found && (file = readdir(files));) {
        ssize_t size = readlinkat(dirfd(files), file->d_name, text, sizeof text - 1);
        text[MAX(size, 0)] = '\0';
        is_found = g_str_has_prefix(text, "anon_inode:") && strstr(text, "notify");
    }
    if (files)
        closedir(files);
    return is_found;
}

static gboolean has_watchers(void)
{
    DIR *processes = opendir("/proc");
    gboolean is_found = !processes;
    for (const struct dirent *process = NULL; !is_found && (process = readdir(processes));)
        is_found = has_watcher(process->d_name);
    if (processes)
        closedir(processes);
    return is_found;
}

static int open_folder(const char *path)
{
    struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV};
    return (int)syscall(SYS_openat2, root, path, &how, sizeof how);
}

static int open_entry(int folder, const char *name, int flags)
{
    return openat(folder, name, flags | O_NOFOLLOW | O_CLOEXEC);
}

static void replay_move(const SbxShareTask *task, int folder)
{
    sbx_autofd int to_folder = open_folder(task->to_folder);
    /* The kernel cannot bring a folder back to its old name while the rename holds its locks. */
    sbx_autofd int source = open_entry(folder, task->name, O_PATH);
    if (to_folder >= 0 && source >= 0)
        renameat(folder, task->name, to_folder, task->to_name);
}

static void replay_change(const SbxShareTask *task, int folder)
{
    /* Setting only the time of modification raises IN_MODIFY, and setting both IN_ATTRIB. */
    static const struct timespec one[] = {{0, UTIME_OMIT}, {0, UTIME_NOW}};
    struct statx info;
    sbx_autofd int entry = open_entry(folder, task->name, O_PATH);
    if (entry < 0 || statx(entry, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &info) < 0)
        return;
    if (task->mask & IN_MODIFY)
        utimensat(entry, "", one, AT_EMPTY_PATH);
    if (task->mask & IN_ATTRIB)
        utimensat(entry, "", NULL, AT_EMPTY_PATH);
    if (task->mask & IN_CLOSE_WRITE && S_ISREG(info.stx_mode)) {
        sbx_autofd int written = open_entry(folder, task->name, O_WRONLY | O_NONBLOCK);
        (void)written;
    }
}

static void replay(const SbxShareTask *task)
{
    sbx_autofd int folder = open_folder(task->folder);
    gboolean is_folder = S_ISDIR(task->mode);
    if (folder < 0)
        return;
    if (task->kind == SBX_TASK_CREATE && is_folder)
        mkdirat(folder, task->name, 0);
    else if (task->kind == SBX_TASK_CREATE)
        mknodat(folder, task->name, S_IFREG, 0);
    else if (task->kind == SBX_TASK_DELETE)
        unlinkat(folder, task->name, is_folder ? AT_REMOVEDIR : 0);
    else if (task->kind == SBX_TASK_MOVE)
        replay_move(task, folder);
    else
        replay_change(task, folder);
}

static gboolean run(const SbxShareTask *task)
{
    switch (task->kind) {
    case SBX_TASK_IS_INTERRUPTED:
        return is_interrupted(task->node);
    case SBX_TASK_HAS_WATCHERS:
        return has_watchers();
    case SBX_TASK_MOUNT:
        return sbx_guest_folder_restore(task->mask, task->folder + 1);
    case SBX_TASK_REFRESH_NODE:
        refresh_node(task);
        break;
    case SBX_TASK_REFRESH_NAME:
        refresh_name(task);
        break;
    case SBX_TASK_DROP_ALL:
        drop_all();
        break;
    default:
        replay(task);
    }
    return TRUE;
}

static void *serve(void *unused)
{
    static SbxShareTask task;
    /* A command that is forked meanwhile would keep this thread's files open. */
    if (close_range((unsigned)root + 1, ~0U, CLOSE_RANGE_UNSHARE) == 0)
        close_range(STDERR_FILENO + 1, (unsigned)root - 1, 0);
    sem_post(&has_own_files);
    setpriority(PRIO_PROCESS, (id_t)gettid(), NICENESS);
    for (gboolean outcome = FALSE;;) {
        const char *question = outcome ? SBX_SHARE_NEXT_AFTER_YES : SBX_SHARE_NEXT_AFTER_NO;
        if (fgetxattr(root, question, &task, sizeof task) == sizeof task)
            outcome = run(&task);
        else
            usleep(G_USEC_PER_SEC / 10);
    }
    return NULL;
}

static void *identify_callers(void *unused)
{
    for (guint32 thread = 0;;) {
        char question[sizeof SBX_SHARE_NEXT_CALLER + 10 + sizeof SBX_SHARE_CALLER_IS_GIT];
        (void)snprintf(question, sizeof question, SBX_SHARE_NEXT_CALLER "%u%s",
                       sbx_command_tag_read((pid_t)thread),
                       sbx_thread_is_git((pid_t)thread) ? SBX_SHARE_CALLER_IS_GIT : "");
        if (fgetxattr(root, question, &thread, sizeof thread) != sizeof thread)
            usleep(G_USEC_PER_SEC / 10);
    }
    return NULL;
}

gboolean sbx_share_tasks_start(int share, GError **error)
{
    root = share;
    sem_init(&has_own_files, 0, 0);
    return ((errno = sbx_thread_start(serve, NULL)) == 0 && sem_wait(&has_own_files) == 0 &&
            (errno = sbx_thread_start(identify_callers, NULL)) == 0) ||
           sbx_fail_errno(error, "cannot start the share's threads");
}

#include "jail/bwrap.h"

#include <fcntl.h>
#include <string.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/text.h"
#include "config/json.h"

enum {
    END_TIMEOUT_MS = 10000
};

static void add_with_fd(SbxLaunch *launch, const char *option, int fd, const char *target)
{
    sbx_strings_add(launch->argv, option, NULL);
    sbx_strings_add_printf(launch->argv, "%d", sbx_launch_take_fd(launch, fd));
    sbx_strings_add(launch->argv, target, NULL);
}

void sbx_bwrap_bind(SbxLaunch *launch, const char *path, const char *target, gboolean read_only)
{
    sbx_strings_add(launch->argv, read_only ? "--ro-bind" : "--bind", path, target, NULL);
}

gboolean sbx_bwrap_add_file(SbxLaunch *launch, const char *target, const void *data, gsize size,
                            GError **error)
{
    int fd = sbx_fd_from_data(data, size, error);
    if (fd >= 0)
        add_with_fd(launch, "--file", fd, target);
    return fd >= 0;
}

static void hide(SbxLaunch *launch, const char *target)
{
    sbx_strings_add(launch->argv, "--tmpfs", target, "--remount-ro", target, NULL);
}

static void add_system(SbxLaunch *launch, const char *const *hidden)
{
    static const char *const shown[] = {"/usr", "/bin",   "/sbin",
                                        "/lib", "/lib64", "/etc/ld.so.cache"};
    for (gsize i = 0; i < G_N_ELEMENTS(shown); i++) {
        g_autofree char *link = g_file_read_link(shown[i], NULL);
        sbx_strings_add(launch->argv, link ? "--symlink" : "--ro-bind-try", link ? link : shown[i],
                        shown[i], NULL);
        for (const char *const *path = hidden; *path; path++)
            if (sbx_path_is_within(*path, shown[i]) && g_file_test(*path, G_FILE_TEST_IS_DIR))
                hide(launch, *path);
    }
    sbx_strings_add(launch->argv, "--dev", "/dev", "--dir", "/tmp", "--dir", "/run", "--symlink",
                    "/run", "/var/run", NULL);
}

const char *const *sbx_jail_list_kernel_controls(void)
{
    static const char *const paths[] = {
        "/proc/sys",           "/proc/acpi", "/proc/asound", "/proc/driver",
        "/proc/dynamic_debug", "/proc/fs",   "/proc/scsi",   NULL};
    return paths;
}

char *sbx_bwrap_find(GError **error)
{
    return access(SBX_PROFILED_BWRAP, X_OK) == 0 ? g_strdup(SBX_PROFILED_BWRAP)
                                                 : sbx_find_program("bwrap", "bubblewrap", error);
}

static SbxLaunch *new_namespaces(SbxSeccompProfile profile, GError **error)
{
    g_autofree char *bwrap = sbx_bwrap_find(error);
    g_autoptr(SbxLaunch) launch = bwrap ? sbx_launch_new(bwrap) : NULL;
    int filter = launch ? sbx_seccomp_compile(profile, error) : -1;
    if (filter < 0)
        return NULL;
    add_with_fd(launch, "--seccomp", filter, NULL);
    sbx_strings_add(launch->argv, "--unshare-user", "--unshare-pid", "--unshare-net",
                    "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try", "--die-with-parent",
                    "--cap-drop", "ALL", "--proc", "/proc", NULL);
    return g_steal_pointer(&launch);
}

SbxLaunch *sbx_bwrap_new(SbxSeccompProfile profile, const char *const *hidden, GError **error)
{
    static const char passwd[] = "sbx:x:" SBX_JAIL_ID ":" SBX_JAIL_ID "::/tmp:/bin/false\n";
    static const char group[] = "sbx:x:" SBX_JAIL_ID ":\n";
    g_autoptr(SbxLaunch) launch = new_namespaces(profile, error);
    if (!launch)
        return NULL;
    sbx_strings_add(launch->argv, "--uid", SBX_JAIL_ID, "--gid", SBX_JAIL_ID, "--hostname",
                    "localhost", "--setenv", "HOME", "/tmp", NULL);
    add_system(launch, hidden);
    for (const char *const *path = sbx_jail_list_kernel_controls(); *path; path++)
        sbx_strings_add(launch->argv, "--ro-bind-try", *path, *path, NULL);
    if (!sbx_bwrap_add_file(launch, "/etc/passwd", passwd, strlen(passwd), error) ||
        !sbx_bwrap_add_file(launch, "/etc/group", group, strlen(group), error))
        return NULL;
    return g_steal_pointer(&launch);
}

SbxLaunch *sbx_bwrap_new_empty(GError **error)
{
    static const char *const links[][2] = {{"/proc/self/fd", "/dev/fd"},
                                           {"/proc/self/fd/0", "/dev/stdin"},
                                           {"/proc/self/fd/1", "/dev/stdout"},
                                           {"/proc/self/fd/2", "/dev/stderr"},
                                           {"pts/ptmx", "/dev/ptmx"}};
    SbxLaunch *launch = new_namespaces(SBX_SECCOMP_COMMANDS, error);
    /* We make /dev ourselves, because for --dev bubblewrap would nest a second user namespace. */
    for (gsize i = 0; launch && i < G_N_ELEMENTS(links); i++)
        sbx_strings_add(launch->argv, "--symlink", links[i][0], links[i][1], NULL);
    return launch;
}

/* Returns 0 if bubblewrap ended without making the jail, and -1 if the wait did. */
static pid_t read_init_pid(int info, SbxWait wait, GError **error)
{
    g_autoptr(SbxLog) text = sbx_log_new(NULL);
    gboolean open = TRUE;
    while (open && !strchr(sbx_log_get_tail(text), '}')) {
        if (!sbx_wait_fd(wait, info, POLLIN, error))
            return -1;
        open = sbx_log_read_from(text, info);
    }
    g_autoptr(JsonObject) object = sbx_json_parse(sbx_log_get_tail(text), NULL);
    return (pid_t)sbx_json_get_int(object, "child-pid", 0);
}

SbxJail *sbx_jail_start(SbxLaunch *launch, const char *const *command, SbxWait wait, GError **error)
{
    sbx_autofd int info = -1;
    int info_writer = -1;
    if (!sbx_fd_pipe(&info, &info_writer, error))
        return NULL;
    sbx_fd_set_nonblocking(info);
    add_with_fd(launch, "--info-fd", info_writer, "--");
    sbx_strings_add_all(launch->argv, command);

    g_autoptr(SbxJail) jail = g_new(SbxJail, 1);
    *jail = (SbxJail){.init_pidfd = -1, .output = sbx_launch_capture(launch, error)};
    jail->bwrap = jail->output < 0 ? NULL : sbx_launch_start(launch, error);
    jail->init_pid = jail->bwrap ? read_init_pid(info, wait, error) : -1;
    if (jail->init_pid < 0)
        return NULL;
    jail->init_pidfd = jail->init_pid > 0 ? sbx_pidfd_open(jail->init_pid) : -1;
    if (jail->init_pidfd >= 0)
        return g_steal_pointer(&jail);
    g_autoptr(SbxLog) output = sbx_log_new(NULL);
    sbx_log_read_from(output, jail->output);
    sbx_error_set(error, SBX_ERROR_HOST, "cannot make the jail; run: sbx diagnose");
    sbx_error_add_log(error, "bubblewrap said", sbx_log_get_tail(output));
    return NULL;
}

gboolean sbx_jail_has_ended(const SbxJail *jail)
{
    return poll(&(struct pollfd){jail->init_pidfd, POLLIN, 0}, 1, 0) != 0;
}

void sbx_jail_kill(SbxJail *jail)
{
    sbx_pidfd_kill(jail->init_pidfd);
    sbx_wait_fd(sbx_wait_for(NULL, END_TIMEOUT_MS), jail->init_pidfd, POLLIN, NULL);
}

void sbx_jail_free(SbxJail *jail)
{
    if (jail->init_pidfd >= 0)
        sbx_jail_kill(jail);
    /* Left alone for a moment, bubblewrap reaps the jail's init, and no zombie is orphaned. */
    if (jail->init_pidfd >= 0 && jail->bwrap->pidfd >= 0)
        sbx_wait_fd(sbx_wait_for(NULL, 100), jail->bwrap->pidfd, POLLIN, NULL);
    g_clear_pointer(&jail->bwrap, sbx_child_free);
    sbx_fd_close(&jail->init_pidfd);
    sbx_fd_close(&jail->output);
    g_free(jail);
}

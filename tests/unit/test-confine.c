#include <errno.h>
#include <sched.h>
#include <spawn.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/text.h"
#include "jail/seccomp.h"
#include "programs/fs/confine.h"
#include "programs/supervisor/launch-check.h"
#include "workspace/worktree.h"

static void *do_nothing(void *data)
{
    return data;
}

static gboolean can_spawn(void)
{
    static char name[] = "/bin/true";
    pid_t pid = 0;
    return posix_spawn(&pid, name, NULL, NULL, (char *[]){name, NULL}, environ) == 0;
}

static void test_supervisor(void)
{
    if (!g_test_subprocess()) {
        g_test_trap_subprocess(NULL, 0, G_TEST_SUBPROCESS_DEFAULT);
        g_test_trap_assert_passed();
        return;
    }
    g_assert_true(can_spawn());
    g_assert_true(sbx_seccomp_confine_self(NULL));
    g_assert_false(can_spawn());
    g_assert_cmpint(execl("/bin/false", "false", NULL), ==, -1);
    g_assert_cmpint(unshare(CLONE_FILES), ==, -1);
    g_assert_cmpint(ptrace(PTRACE_TRACEME, 0, NULL, NULL), ==, -1);
    /* Unconfined, it would hear that these arguments are bad. */
    g_assert_true(mount("", "/absent/folder", "", 0, NULL) < 0 && errno == EPERM);
    g_assert_true(setns(-1, 0) < 0 && errno == EPERM);
    g_thread_join(g_thread_new("lookup", do_nothing, NULL));
    /* The search for leaks needs what has just been given up. */
    _exit(0);
}

static void test_file_server(void)
{
    if (!g_test_subprocess()) {
        g_test_trap_subprocess(NULL, 0, G_TEST_SUBPROCESS_DEFAULT);
        g_test_trap_assert_passed();
        return;
    }
    /* Unconfined, each call hears that its arguments are bad. */
    static const long calls[][4] = {
        {SYS_execve},
        {SYS_socket, -1},
        {SYS_connect, -1},
        {SYS_mount},
        {SYS_fchownat, -1},
        {SYS_ptrace, -1},
        {SYS_kill, G_MAXINT},
        {SYS_ioctl, -1, TIOCSTI},
        {SYS_clone, CLONE_NEWNS | CLONE_FS},
        {SYS_mmap, 0, 0, PROT_EXEC},
        {SYS_mprotect, 1, 0, PROT_EXEC},
    };
    for (int is_confined = FALSE; is_confined <= TRUE; is_confined++) {
        g_assert_true(!is_confined || sbx_fs_confine(NULL));
        for (gsize i = 0; i < G_N_ELEMENTS(calls); i++) {
            g_assert_cmpint(syscall(calls[i][0], calls[i][1], calls[i][2], calls[i][3], 0, 0, 0),
                            ==, -1);
            g_assert_cmpint(errno == ENOSYS, ==, is_confined);
        }
    }
    g_assert_true(syscall(SYS_mmap, 0, 0, PROT_READ, 0, 0, 0) < 0 && errno != ENOSYS);
    syscall(SYS_exit_group, 0);
}

static void test_launcher(void)
{
    static const char *const harmful[] = {"LD_PRELOAD=/tmp/a.so", "BASH_ENV=/tmp/a", "PATH=/tmp",
                                          "GIT_CONFIG_COUNT=1", "GIO_MODULE_DIR=/tmp"};
    g_autoptr(SbxPaths) paths = sbx_paths_new("/nonexistent", "/nonexistent", NULL);
    SbxWorktree place = {.common = (char *)"/nonexistent", .store = (char *)"store"};
    g_autoptr(SbxLaunch) launch = sbx_worktree_launch(&place, paths, "sync", NULL);
    GPtrArray *environment = launch->environment;
    g_assert_true(sbx_launch_check(sbx_strv(launch->argv), sbx_strv(environment), NULL));
    g_assert_false(
        sbx_launch_check((const char *[]){"/bin/sh", NULL}, sbx_strv(environment), NULL));
    for (gsize i = 0; i < G_N_ELEMENTS(harmful); i++) {
        sbx_strings_add(environment, harmful[i], NULL);
        g_assert_false(sbx_launch_check(sbx_strv(launch->argv), sbx_strv(environment), NULL));
        g_ptr_array_remove_index(environment, environment->len - 1);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/confine/supervisor", test_supervisor);
    g_test_add_func("/confine/file-server", test_file_server);
    g_test_add_func("/confine/launcher", test_launcher);
    return g_test_run();
}

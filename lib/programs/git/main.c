/* sbx-git runs git wherever git meets what a sandbox may have written.
 *
 *   sbx-git STEP [ARGUMENT...]   runs a step of lib/data/git/worktree.sh
 *   sbx-git ask GIT_FOLDER FUNCTION [ARGUMENT...]   runs a function of lib/data/git/ask.sh
 *
 * The first script calls it again for the two things that are not left to a shell:
 *
 *   sbx-git jail SCRIPT [ARGUMENT...]   runs a script in a jail that has the private git folder
 *   sbx-git decide FACT...              prints what sbx_branch_decide() makes of the facts */
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "config/data.h"
#include "jail/bwrap.h"
#include "jail/seccomp.h"
#include "workspace/branch-sync.h"
#include "workspace/worktree.h"

#define STEPS "accept add bundle find_submodules inventory prepare remove rescue sync unsaved"

/* Each command returns its exit status, or -1 with an error. */
static int run_step(char **arguments, GError **error)
{
    g_autofree char *bash = sbx_find_program("bash", "bash", error);
    g_autofree char *self = bash ? sbx_find_helper("sbx-git", error) : NULL;
    if (!self)
        return -1;
    g_autofree char *script =
        g_strjoin("\n", sbx_data_get_text("git/tips.sh"), sbx_data_get_text("git/lfs.sh"),
                  sbx_data_get_text("git/sync.sh"), sbx_data_get_text("git/removal.sh"),
                  sbx_data_get_text("git/worktree.sh"), NULL);
    g_autoptr(GPtrArray) argv = sbx_strings_new();
    sbx_strings_add(argv, bash, "--norc", "-c", script, "worktree.sh", NULL);
    sbx_strings_add_all(argv, (const char *const *)arguments);
    g_auto(GStrv) environment = g_environ_setenv(g_get_environ(), "SBX_GIT", self, TRUE);
    execve(bash, (char **)argv->pdata, environment);
    sbx_error_set_errno(error, "cannot run %s", bash);
    return -1;
}

/* `mounts` are arguments of bubblewrap. The script has this program's streams. */
static int run_jailed(const char *const *mounts, const char *script, char **arguments,
                      GError **error)
{
    g_autoptr(SbxLaunch) launch = sbx_bwrap_new(SBX_SECCOMP_JAIL, (const char *[]){NULL}, error);
    if (!launch)
        return -1;
    sbx_strings_add(launch->environment, "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null",
                    "GIT_NO_REPLACE_OBJECTS=1", "GIT_COMMITTER_NAME=libsandbox",
                    "GIT_COMMITTER_EMAIL=libsandbox@localhost", NULL);
    sbx_strings_add_all(launch->argv, mounts);
    /* On Debian, awk is a link through that folder. */
    sbx_strings_add(launch->argv, "--ro-bind-try", "/etc/alternatives", "/etc/alternatives", NULL);
    sbx_strings_add(launch->argv, "--chdir", "/", "bash", "--norc", "-c", script, "bash", NULL);
    sbx_strings_add_all(launch->argv, (const char *const *)arguments);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        sbx_launch_take_stdio(launch, fd, dup(fd));
    g_autoptr(SbxChild) child = sbx_launch_start(launch, error);
    if (!child)
        return -1;
    siginfo_t end = {0};
    if (waitid(P_PID, (id_t)child->pid, &end, WEXITED | WNOWAIT) < 0) {
        sbx_error_set_errno(error, "cannot wait for the jail");
        return -1;
    }
    return end.si_code == CLD_EXITED ? end.si_status : 128 + end.si_status;
}

static int run_in_private_folder(const char *script, char **arguments, GError **error)
{
    g_autofree char *objects = g_build_filename(g_getenv("COMMON"), "objects", NULL);
    g_autofree char *config = g_build_filename(g_getenv("STORE"), "config", NULL);
    g_autofree char *git = g_build_filename(g_getenv("STORE"), "git", NULL);
    g_autofree char *out = g_build_filename(g_getenv("STORE"), "out", NULL);
    const char *const mounts[] = {
        "--ro-bind-try", objects,      objects, "--ro-bind", config, "/config", "--bind", git,
        "/git",          "--bind-try", out,     "/out",      NULL};
    return run_jailed(mounts, script, arguments, error);
}

static int ask(const char *git, char **arguments, GError **error)
{
    return run_jailed((const char *[]){*git ? "--ro-bind" : NULL, git, "/git", NULL},
                      sbx_data_get_text("git/ask.sh"), arguments, error);
}

static int decide(char **facts)
{
    static const char *const on_host[] = {"nothing", "move", "park"};
    static const char *const inside[] = {"nothing", "move", "switch"};
    SbxBranchDecision decision = sbx_branch_decide(&(SbxBranchState){
        .base = facts[0],
        .host = facts[1],
        .sandbox = facts[2],
        .sandbox_contains_host = g_str_equal(facts[3], "yes"),
        .host_contains_sandbox = g_str_equal(facts[4], "yes"),
        .host_has_switched = g_str_equal(facts[5], "yes"),
        .new_tip = facts[6],
    });
    printf("%s %s %s\n", on_host[decision.on_host], inside[decision.inside], decision.tip);
    return 0;
}

static int run(int argc, char **argv, GError **error)
{
    const char *command = argc > 1 ? argv[1] : "";
    gboolean has_worktree = g_getenv("COMMON") && g_getenv("STORE");
    if (has_worktree && sbx_text_is_one_of(command, STEPS))
        return run_step(argv + 1, error);
    if (has_worktree && g_str_equal(command, "jail") && argc > 2)
        return run_in_private_folder(argv[2], argv + 3, error);
    if (g_str_equal(command, "decide") && argc == 9)
        return decide(argv + 2);
    if (g_str_equal(command, "ask") && argc > 3)
        return ask(argv[2], argv + 3, error);
    sbx_error_set(error, SBX_ERROR_INVALID, "sbx-git is run by libsandbox, not by hand");
    return -1;
}

int main(int argc, char **argv)
{
    /* The supervisor ignores this signal, and its children could then wait for no child. */
    (void)signal(SIGCHLD, SIG_DFL);
    g_autoptr(GError) error = NULL;
    int status = run(argc, argv, &error);
    if (error)
        g_printerr(SBX_WORKTREE_FAILURE "%s\n", error->message);
    return status < 0 ? 2 : status;
}

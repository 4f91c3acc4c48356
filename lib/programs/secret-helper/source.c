/* Runs the command that prints a secret's value. */
#include <sys/wait.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/text.h"
#include "config/upstream-proxy.h"
#include "ipc/child.h"
#include "programs/secret-helper/secret-helper.h"
#include "secret/helper.h"
#include "secret/secret.h"

typedef struct {
    int output;
    int errors;
    GString *printed;
    SbxLog *complaints;
} Run;

static void clear_run(Run *run)
{
    sbx_fd_close(&run->output);
    sbx_fd_close(&run->errors);
    g_string_free(run->printed, TRUE);
    sbx_log_free(run->complaints);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Run, clear_run)

static gboolean capture(SbxLaunch *launch, int number, int *ours, GError **error)
{
    int theirs = -1;
    if (!sbx_fd_pipe(ours, &theirs, error))
        return FALSE;
    sbx_launch_take_stdio(launch, number, theirs);
    sbx_fd_set_nonblocking(*ours);
    return TRUE;
}

static void read_ready(Run *run)
{
    char buffer[4096];
    ssize_t count = -1;
    while (run->printed->len <= SBX_SECRET_MAX &&
           (count = read(run->output, buffer, sizeof buffer)) > 0)
        g_string_append_len(run->printed, buffer, count);
    if (count == 0)
        sbx_fd_close(&run->output);
    if (!sbx_log_read_from(run->complaints, run->errors))
        sbx_fd_close(&run->errors);
}

/* Waits for the command and not for its output, which a daemon that it started may hold open. */
static gboolean follow(Run *run, const SbxChild *child, GError **error)
{
    SbxWait wait = sbx_settings_wait(sbx_secret_helper_settings, SBX_SETTING_TIMEOUT_SECRET, NULL);
    for (gboolean has_ended = FALSE; !has_ended;) {
        struct pollfd fds[] = {
            {child->pidfd, POLLIN}, {run->output, POLLIN}, {run->errors, POLLIN}};
        if (!sbx_wait_poll(wait, fds, G_N_ELEMENTS(fds), NULL))
            return sbx_fail(error, SBX_ERROR_TIMEOUT,
                            "its command did not end within the setting timeout.secret");
        has_ended = fds[0].revents != 0;
        read_ready(run);
        if (run->printed->len > SBX_SECRET_MAX)
            return sbx_fail(error, SBX_ERROR_LIMIT, "its command printed over the limit of %d KiB",
                            SBX_SECRET_MAX >> 10);
    }
    siginfo_t end = {0};
    waitid(P_PIDFD, (id_t)child->pidfd, &end, WEXITED | WNOWAIT);
    if (end.si_code != CLD_EXITED)
        return sbx_fail(error, SBX_ERROR_FAILED, "its command was ended by signal %d",
                        end.si_status);
    return end.si_status == 0 ||
           sbx_fail(error, SBX_ERROR_FAILED, "its command failed with status %d%s", end.si_status,
                    end.si_status == 127 ? " (a program is not on its PATH, which has the system's "
                                           "folders alone; --ref needs op or aws)"
                                         : "");
}

char *sbx_source_run(const SbxSecret *secret, gboolean shows_errors, GError **error)
{
    g_autoptr(SbxLaunch) launch = sbx_launch_new("/bin/sh");
    g_auto(Run) run = {-1, -1, g_string_new(NULL), sbx_log_new(NULL)};
    sbx_strings_add(launch->argv, "-c", secret->command, NULL);
    sbx_secret_helper_export_session(launch->environment);
    sbx_upstream_proxy_export(launch->environment);
    g_autoptr(SbxChild) child = capture(launch, STDOUT_FILENO, &run.output, error) &&
                                        capture(launch, STDERR_FILENO, &run.errors, error)
                                    ? sbx_launch_start(launch, error)
                                    : NULL;
    if (!child || !follow(&run, child, error)) {
        if (shows_errors)
            sbx_error_add_log(error, "it said", sbx_log_get_tail(run.complaints));
        return NULL;
    }
    g_autofree char *text = sbx_text_decode(run.printed->str, run.printed->len, NULL);
    if (text && *g_strstrip(text))
        return g_steal_pointer(&text);
    sbx_error_set(error, SBX_ERROR_FAILED, "its command printed %s",
                  text ? "nothing" : "what is not text");
    return NULL;
}

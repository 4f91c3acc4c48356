#include "programs/supervisor/files/branch.h"
#include "base/fd.h"
#include "base/text.h"
#include "base/watch.h"
#include "programs/supervisor/audience.h"
#include "programs/supervisor/supervisor.h"

#include <string.h>

#define NOT_SYNCED "the branch has not come back to the host"

enum {
    FOLLOW_SECONDS = 5
};

struct SbxBranchSync {
    SbxChild *child;
    int output;
    SbxWatch *watch; /* NULL once it has ended */
    guint deadline;
    SbxLog *said;
    GSourceOnceFunc done;
    void *data;
};

void sbx_branch_sync_free(SbxBranchSync *sync)
{
    sync->done = NULL;
    if (sync->watch)
        return;
    g_clear_pointer(&sync->child, sbx_child_free);
    sbx_fd_close(&sync->output);
    sbx_log_free(sync->said);
    g_free(sync);
}

static void end(SbxBranchSync *sync)
{
    sbx_watch_clear(&sync->watch);
    sbx_timer_clear(&sync->deadline);
    g_auto(GStrv) lines = g_strsplit(sbx_log_get_tail(sync->said), "\n", -1);
    for (char **line = lines; *line; line++) {
        gboolean is_notice = g_str_has_prefix(*line, SBX_WORKTREE_NOTICE);
        gboolean is_marked = is_notice || g_str_has_prefix(*line, SBX_WORKTREE_FAILURE);
        g_autofree char *text =
            sbx_text_line(*line + (is_marked ? strlen(SBX_WORKTREE_NOTICE) : 0), 1000);
        g_autofree char *notice = g_strconcat(is_notice ? "" : NOT_SYNCED ": ", text, NULL);
        if (*text)
            sbx_tell_notice(notice);
    }
    if (sync->done)
        sync->done(sync->data);
    else
        sbx_branch_sync_free(sync);
}

static void on_output(GIOCondition ready, void *data)
{
    SbxBranchSync *sync = data;
    if (!sbx_log_read_from(sync->said, sync->output))
        end(sync);
}

static void on_late(void *data)
{
    SbxBranchSync *sync = data;
    sync->deadline = 0;
    sbx_tell_notice(NOT_SYNCED " within the setting timeout.boot");
    end(sync);
}

SbxBranchSync *sbx_branch_begin_sync(GSourceOnceFunc done, void *data)
{

    if (!sbx_record_has_private_git(supervisor.record))
        return NULL;
    g_autoptr(GError) error = NULL;
    g_autoptr(SbxLaunch) launch =
        sbx_worktree_launch(supervisor.record->git, supervisor.paths, "sync", &error);
    sbx_autofd int output = launch ? sbx_launch_capture(launch, &error) : -1;
    SbxChild *child = output < 0 ? NULL : sbx_launch_start(launch, &error);
    if (!child) {
        g_autofree char *notice = g_strconcat(NOT_SYNCED ": ", error->message, NULL);
        sbx_tell_notice(notice);
        return NULL;
    }
    SbxBranchSync *sync = g_new(SbxBranchSync, 1);
    *sync = (SbxBranchSync){child, g_steal_fd(&output), .said = sbx_log_new(NULL), done, data};
    sync->watch = sbx_watch_new(sync->output, G_IO_IN, on_output, sync);
    sync->deadline =
        g_timeout_add_once(sbx_supervisor_get_timeout_ms(SBX_SETTING_TIMEOUT_BOOT), on_late, sync);
    return sync;
}

static void on_followed(void *current)
{
    g_clear_pointer((SbxBranchSync **)current, sbx_branch_sync_free);
}

static gboolean follow(void *unused)
{
    static SbxBranchSync *current;
    if (!current && sbx_commands_count_running() > 0)
        current = sbx_branch_begin_sync(on_followed, &current);
    return G_SOURCE_CONTINUE;
}

void sbx_branch_follow(void)
{
    if (sbx_record_has_private_git(supervisor.record))
        g_timeout_add_seconds(FOLLOW_SECONDS, follow, NULL);
}

static void notify(SbxEventKind kind, const char *task, const char *message, const char *percent,
                   void *unused)
{
    sbx_notify_clients(message);
}

void sbx_branch_finish(void)
{
    if (!supervisor.settings || !sbx_record_has_private_git(supervisor.record))
        return;
    SbxGitJob job = {supervisor.paths, &(SbxReporter){notify},
                     sbx_settings_wait(supervisor.settings, SBX_SETTING_TIMEOUT_STOP, NULL)};
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) said =
        sbx_worktree_run(supervisor.record->git, "sync", NULL, &job, &error);
    if (error)
        sbx_report_printf(job.reporter, NOT_SYNCED ": %s", error->message);
}

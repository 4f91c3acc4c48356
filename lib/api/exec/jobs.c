/* What is known of jobs is read from their files, so a stopped or stuck sandbox still tells. */
#include <sandbox/job.h>
#include <signal.h>

#include "api/exec/exec.h"
#include "base/error.h"
#include "client/control.h"
#include "client/job-log.h"
#include "client/process.h"
#include "state/command.h"
#include "state/folder.h"
#include "state/job-file.h"

static JsonObject *read_job(const SbxSandbox *sandbox, guint id, GError **error)
{
    /* In this order, a job that ends just before its supervisor is seen to have ended. */
    pid_t supervisor = sbx_folder_get_supervisor(sandbox->folder);
    g_autofree char *path = sbx_job_path(sandbox->folder, id, SBX_JOB_RECORD);
    JsonObject *job = sbx_json_read_versioned(path, SBX_JOB_FORMAT_VERSION, error);
    if (!job)
        return NULL;
    gboolean has_exited = sbx_json_get(job, "exit_code") != NULL;
    gboolean runs = !has_exited &&
                    (supervisor < 0 || supervisor == sbx_json_get_int(job, "pid", -1)) &&
                    !sbx_json_get(job, "ended_at");
    json_object_set_string_member(job, "status",
                                  has_exited ? "exited"
                                  : runs     ? "running"
                                             : "stopped");
    json_object_set_boolean_member(job, "attached",
                                   runs && sbx_json_get_bool(job, "attached", FALSE));
    json_object_remove_member(job, SBX_JOB_LOG_STARTS);
    json_object_remove_member(job, SBX_JOB_UNLOGGED);
    json_object_remove_member(job, "pid");
    json_object_remove_member(job, "version");
    return job;
}

static gboolean is_running(JsonObject *job)
{
    return g_strcmp0(sbx_json_get_string(job, "status"), "running") == 0;
}

/* 0 on failure. */
static guint find_job(const SbxSandbox *sandbox, const char *given, gboolean must_run,
                      GError **error)
{
    if (!sbx_sandbox_check_exists(sandbox, error))
        return 0;
    g_autoptr(GArray) ids = sbx_job_list_ids(sandbox->folder);
    for (guint i = ids->len; i-- > 0;) {
        guint id = g_array_index(ids, guint, i);
        if (given && id != sbx_job_parse_id(given))
            continue;
        g_autofree char *path = sbx_job_path(sandbox->folder, id, SBX_JOB_RECORD);
        if (!sbx_json_check_not_newer(path, SBX_JOB_FORMAT_VERSION, error))
            return 0;
        g_autoptr(JsonObject) job = must_run ? read_job(sandbox, id, NULL) : NULL;
        if (!must_run || is_running(job))
            return id;
        if (given) {
            sbx_error_set(error, SBX_ERROR_NOT_FOUND,
                          "job %u has ended; for its output, run: sbx logs %s %u", id,
                          sandbox->name, id);
            return 0;
        }
    }
    sbx_error_set(error, SBX_ERROR_NOT_FOUND,
                  "sandbox '%s' has no %sjob%s%s; `sbx jobs %s` lists them", sandbox->name,
                  must_run && !given ? "running " : "", given ? " " : "", given ? given : "",
                  sandbox->name);
    return 0;
}

char *sbx_jobs_list(SbxSandbox *sandbox, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (!sbx_sandbox_check_exists(sandbox, error) || !sbx_job_check_formats(sandbox->folder, error))
        return NULL;
    g_autoptr(GArray) ids = sbx_job_list_ids(sandbox->folder);
    g_autoptr(JsonArray) rows = json_array_new();
    for (guint i = 0; i < ids->len; i++) {
        JsonObject *job = read_job(sandbox, g_array_index(ids, guint, i), NULL);
        if (job)
            json_array_add_object_element(rows, job);
    }
    return sbx_json_print_array(rows);
}

static SbxProcess *start(SbxSandbox *sandbox, const SbxCommand *command, SbxJobMode mode,
                         SbxCancel *cancel, GError **error)
{
    if (!sbx_check_given(command, "the command", error) || !command)
        return NULL;
    SbxCommand as_job = *command;
    as_job.job = mode;
    as_job.merges_output = TRUE;
    return sbx_process_start(sandbox, &as_job, cancel, error);
}

char *sbx_jobs_start(SbxSandbox *sandbox, const SbxCommand *command, SbxCancel *cancel,
                     SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(SbxProcess) process = start(sandbox, command, SBX_JOB_DETACHED, cancel, error);
    return process ? g_strdup(process->job) : NULL;
}

SbxProcess *sbx_jobs_start_attached(SbxSandbox *sandbox, const SbxCommand *command,
                                    SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return start(sandbox, command, SBX_JOB_ATTACHED, cancel, error);
}

const char *sbx_process_get_job(const SbxProcess *process)
{
    return process->job;
}

SbxProcess *sbx_jobs_attach(SbxSandbox *sandbox, const char *job, uint16_t rows, uint16_t columns,
                            SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    guint id = find_job(sandbox, job, TRUE, error);
    if (!id)
        return NULL;
    g_autoptr(SbxMessage) request = sbx_message_new(SBX_MSG_ATTACH);
    sbx_message_set_number(request, SBX_KEY_JOB, id);
    sbx_message_set_number(request, SBX_KEY_ROWS, rows);
    sbx_message_set_number(request, SBX_KEY_COLUMNS, columns);
    return sbx_process_request(sandbox, request, cancel, error);
}

bool sbx_jobs_signal(SbxSandbox *sandbox, const char *job, int signal_number, SbxCancel *cancel,
                     SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (signal_number < 1 || signal_number >= NSIG)
        return sbx_fail(error, SBX_ERROR_INVALID, "%d is not a signal", signal_number);
    guint id = find_job(sandbox, job, TRUE, error);
    if (!id)
        return false;
    SbxMessage *request = sbx_message_new(SBX_MSG_SIGNAL_JOB);
    sbx_message_set_number(request, SBX_KEY_JOB, id);
    sbx_message_set_number(request, SBX_KEY_NUMBER, signal_number);
    return sbx_control_request(sandbox, request, -1, cancel, error);
}

int sbx_jobs_wait(SbxSandbox *sandbox, const char *given, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    guint id = find_job(sandbox, given, FALSE, error);
    while (id && sbx_sandbox_check_exists(sandbox, error)) {
        g_autoptr(JsonObject) job = read_job(sandbox, id, error);
        if (sbx_json_get(job, "exit_code"))
            return (int)(sbx_json_get_int(job, "exit_code", 0) & 0xff);
        if (job && !is_running(job))
            sbx_error_set(error, SBX_ERROR_STOPPED, "sandbox '%s' stopped before job %u ended",
                          sandbox->name, id);
        if (*error || !sbx_wait_retry(sbx_wait_unlimited(cancel), error))
            break;
    }
    return -1;
}

bool sbx_jobs_copy_log(SbxSandbox *sandbox, const char *given, int fd, uint32_t flags,
                       SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    guint id =
        sbx_check_flags(flags, SBX_LOG_FOLLOW, error) ? find_job(sandbox, given, FALSE, error) : 0;
    if (!id)
        return false;
    g_auto(SbxLogReader) reader = {
        sandbox->folder, id, fd, &sandbox->client->reporter, sbx_wait_unlimited(cancel),
        .file = -1};
    for (gboolean goes_on = TRUE; goes_on;) {
        g_autoptr(JsonObject) job = read_job(sandbox, id, NULL);
        goes_on = flags && is_running(job);
        if (!sbx_log_reader_copy(&reader, error) ||
            (goes_on && !sbx_wait_retry(reader.wait, error)))
            return false;
    }
    sbx_log_reader_tell_unlogged(&reader);
    return true;
}

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "ipc/guest.h"
#include "programs/supervisor/commands/job.h"
#include "programs/supervisor/commands/jobs.h"
#include "programs/supervisor/idle.h"
#include "programs/supervisor/supervisor.h"
#include "state/command.h"
#include "state/folder.h"
#include "state/job-file.h"

enum {
    RUNNING_MAX = 64,
    KEPT_MAX = 100,
    LOG_MAX = 8 << 20,
    /* The two files of a log, and the one that is about to replace the older. */
    LOG_STARTS_KEPT = 3,
    RETRY_SECONDS = 1,
};

static GList *jobs;
static GHashTable *unsaved; /* the records of ended jobs that a full disk has refused, by path */

static SbxRunningJob *find(gint64 id)
{
    for (GList *each = jobs; each; each = each->next)
        if (((SbxRunningJob *)each->data)->id == id)
            return each->data;
    return NULL;
}

guint sbx_jobs_count_running(void)
{
    return g_list_length(jobs);
}

/* A full disk has no room for a new file, but usually has some in the old one's block. */
static gboolean overwrite(const char *path, JsonObject *record)
{
    sbx_autofd int fd = open(path, O_WRONLY | O_CLOEXEC);
    g_autofree char *line = sbx_json_print_line(record);
    g_autofree char *padded = g_strdup_printf("%-*s", (int)MAX(lseek(fd, 0, SEEK_END), 0), line);
    return fd >= 0 && pwrite(fd, padded, strlen(padded), 0) == (ssize_t)strlen(padded);
}

static gboolean write_record(void *path, void *record, void *unused)
{
    return sbx_json_write(path, record, 0600, NULL) || overwrite(path, record);
}

static gboolean save(const SbxRunningJob *job)
{
    g_autofree char *path = sbx_job_path(supervisor.folder, job->id, SBX_JOB_RECORD);
    return write_record(path, job->record, NULL);
}

static gboolean save_again(void *unused)
{
    g_hash_table_foreach_remove(unsaved, write_record, NULL);
    return g_hash_table_size(unsaved) > 0;
}

static void save_last(const SbxRunningJob *job)
{
    if (save(job))
        return;
    if (!unsaved)
        unsaved = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                        (GDestroyNotify)json_object_unref);
    if (g_hash_table_size(unsaved) == 0)
        g_timeout_add_seconds(RETRY_SECONDS, save_again, NULL);
    g_hash_table_insert(unsaved, sbx_job_path(supervisor.folder, job->id, SBX_JOB_RECORD),
                        json_object_ref(job->record));
}

static void stamp(SbxRunningJob *job, const char *name)
{
    g_autofree char *now = sbx_text_timestamp(g_get_real_time() / G_USEC_PER_SEC);
    json_object_set_string_member(job->record, name, now);
}

static void delete_files(guint id)
{
    static const char *const suffixes[] = {SBX_JOB_RECORD, SBX_JOB_LOG, SBX_JOB_OLDER_LOG,
                                           SBX_JOB_NEXT_LOG};
    for (gsize i = 0; i < G_N_ELEMENTS(suffixes); i++) {
        g_autofree char *path = sbx_job_path(supervisor.folder, id, suffixes[i]);
        unlink(path);
    }
}

static guint make_room(void)
{
    g_autoptr(GArray) ids = sbx_job_list_ids(supervisor.folder);
    for (guint i = 0; i + KEPT_MAX <= ids->len; i++)
        if (!find(g_array_index(ids, guint, i)))
            delete_files(g_array_index(ids, guint, i));
    return ids->len > 0 ? g_array_index(ids, guint, ids->len - 1) + 1 : 1;
}

static void note_log_start(SbxRunningJob *job, int log, guint64 start)
{
    struct stat info = {0};
    fstat(log, &info);
    g_autofree char *inode = g_strdup_printf("%lu", info.st_ino);
    JsonObject *starts = sbx_json_ensure_object(job->record, SBX_JOB_LOG_STARTS);
    json_object_remove_member(starts, inode);
    g_autoptr(GList) known = json_object_get_members(starts);
    if (g_list_length(known) == LOG_STARTS_KEPT)
        json_object_remove_member(starts, known->data);
    json_object_set_int_member(starts, inode, (gint64)start);
}

/* A file's start is on record before a reader can open the file. */
static void rotate_log(SbxRunningJob *job, guint64 size)
{
    g_autofree char *path = sbx_job_path(supervisor.folder, job->id, SBX_JOB_LOG);
    g_autofree char *older = sbx_job_path(supervisor.folder, job->id, SBX_JOB_OLDER_LOG);
    g_autofree char *next = sbx_job_path(supervisor.folder, job->id, SBX_JOB_NEXT_LOG);
    int fresh = open(next, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fresh < 0)
        return;
    if (job->log_start == 0)
        note_log_start(job, job->log, 0);
    job->log_start += size;
    note_log_start(job, fresh, job->log_start);
    save(job);
    (void)rename(path, older);
    (void)rename(next, path);
    close(job->log);
    job->log = fresh;
}

/* A full disk costs the log, and not the job. */
static void write_log(SbxRunningJob *job, const void *bytes, gsize size)
{
    ssize_t count = write(job->log, bytes, size);
    if (count < (ssize_t)size)
        json_object_set_int_member(job->record, SBX_JOB_UNLOGGED,
                                   sbx_json_get_int(job->record, SBX_JOB_UNLOGGED, 0) +
                                       (gint64)size - MAX(count, 0));
    off_t logged = lseek(job->log, 0, SEEK_CUR);
    if (logged >= LOG_MAX)
        rotate_log(job, (guint64)logged);
}

void sbx_job_pace(SbxRunningJob *job)
{
    gboolean has_room = !job->screen || sbx_channel_get_backlog(sbx_link_get_channel(job->screen)) <
                                            SBX_JOB_BACKLOG_MAX;
    for (GList *each = job->viewers; each; each = each->next) {
        SbxViewer *viewer = each->data;
        has_room &= viewer->unsent->len < SBX_JOB_BACKLOG_MAX;
        if (viewer->input_watch)
            sbx_watch_set_events(viewer->input_watch, job->typed->len == 0 ? G_IO_IN : 0);
    }
    if (job->output_watch)
        sbx_watch_set_events(job->output_watch, has_room && job->has_started ? G_IO_IN : 0);
    sbx_watch_set_events(job->input_watch, job->typed->len > 0 ? G_IO_OUT : 0);
    if (sbx_json_get_bool(job->record, "attached", FALSE) == (job->viewers != NULL))
        return;
    json_object_set_boolean_member(job->record, "attached", job->viewers != NULL);
    save(job);
}

static void write_input(GIOCondition ready, void *data)
{
    SbxRunningJob *job = data;
    ssize_t count = send(job->input, job->typed->data, job->typed->len, MSG_NOSIGNAL);
    if (count >= 0 || !sbx_errno_is_transient())
        g_byte_array_remove_range(job->typed, 0, count < 0 ? job->typed->len : (guint)count);
    sbx_job_pace(job);
}

void sbx_job_type(SbxRunningJob *job, const void *keys, gsize size)
{
    if (job->typed->len < SBX_JOB_BACKLOG_MAX)
        g_byte_array_append(job->typed, keys, (guint)size);
    write_input(0, job);
}

static void free_job(SbxRunningJob *job)
{
    jobs = g_list_remove(jobs, job);
    g_clear_pointer(&job->command, sbx_commands_free);
    sbx_link_clear(&job->ends[0]);
    sbx_link_clear(&job->ends[1]);
    sbx_link_clear(&job->screen);
    sbx_watch_clear(&job->input_watch);
    sbx_watch_clear(&job->output_watch);
    sbx_fd_close(&job->input);
    sbx_fd_close(&job->output);
    sbx_fd_close(&job->log);
    g_clear_pointer(&job->last_words, g_variant_dict_unref);
    g_byte_array_unref(job->typed);
    json_object_unref(job->record);
    g_list_free(job->viewers);
    g_free(job);
}

static void finish_if_done(SbxRunningJob *job)
{
    if (!job->last_words || (job->has_started && job->output_watch))
        return;
    gint64 signal_number = sbx_message_get_number(job->last_words, SBX_KEY_SIGNAL) & 0x7f;
    json_object_set_int_member(
        job->record, "exit_code",
        signal_number ? 128 + signal_number
                      : sbx_message_get_number(job->last_words, SBX_KEY_STATUS) & 0xff);
    stamp(job, "ended_at");
    if (job->has_started)
        save_last(job);
    else
        delete_files(job->id);
    for (GList *each = job->viewers; each; each = each->next)
        sbx_viewer_end(each->data, sbx_message_copy(job->last_words));
    free_job(job);
    sbx_idle_restart();
}

static void read_output(GIOCondition ready, void *data)
{
    SbxRunningJob *job = data;
    char piece[SBX_FRAME_DATA_MAX];
    ssize_t size = read(job->output, piece, sizeof piece);
    if (size < 0 && sbx_errno_is_transient())
        return;
    if (size <= 0) {
        sbx_watch_clear(&job->output_watch);
        finish_if_done(job);
        return;
    }
    write_log(job, piece, (gsize)size);
    if (job->screen)
        sbx_link_send_frame(job->screen, SBX_FRAME_DATA, 0, piece, (gsize)size);
    for (GList *each = job->viewers; each; each = each->next)
        sbx_viewer_show(each->data, piece, (gsize)size);
    sbx_job_pace(job);
}

static void on_message(SbxMessage *message, void *data)
{
    SbxRunningJob *job = data;
    if (sbx_message_is(message, SBX_MSG_EXIT) || sbx_message_is(message, SBX_MSG_ERROR)) {
        job->last_words = g_variant_dict_ref(message);
        finish_if_done(job);
        return;
    }
    if (sbx_message_is(message, SBX_MSG_STARTED)) {
        job->has_started = TRUE;
        sbx_message_set_number(message, SBX_KEY_JOB, job->id);
        sbx_job_pace(job);
    }
    /* Whoever reads the log must learn why something was blocked. A summary is for a terminal. */
    gboolean has_terminal = sbx_json_get_bool(job->record, "terminal", FALSE);
    const char *text = sbx_message_get_text(message, SBX_KEY_TEXT);
    g_autofree char *line = g_strconcat("sbx: ", text, has_terminal ? "\r\n" : "\n", NULL);
    if (*text && !sbx_message_is(message, SBX_MSG_HELD) &&
        (has_terminal || !sbx_message_is(message, SBX_MSG_CHANGED)))
        write_log(job, line, strlen(line));
    for (GList *each = job->viewers; each; each = each->next)
        sbx_link_send(((SbxViewer *)each->data)->client, sbx_message_copy(message));
}

static void on_closed(const GError *cause, void *unused)
{
    sbx_supervisor_fail("a job was cut off: %s", cause->message);
}

static SbxRunningJob *new_job(SbxMessage *request)
{
    SbxRunningJob *job = g_new(SbxRunningJob, 1);
    *job = (SbxRunningJob){make_room(), json_object_new(), .log = -1,
                           .input = -1, .output = -1,      .typed = g_byte_array_new()};
    /* Arguments often hold secrets. */
    g_auto(GStrv) argv = sbx_message_dup_texts(request, SBX_KEY_ARGV);
    gboolean is_agent = sbx_message_get_number(request, SBX_KEY_AGENT) != 0;
    g_autofree char *program =
        sbx_text_line(is_agent || !argv[0] ? supervisor.record->options->agent : argv[0], 200);
    g_autofree char *id = g_strdup_printf("%u", job->id);
    json_object_set_int_member(job->record, "version", SBX_JOB_FORMAT_VERSION);
    json_object_set_string_member(job->record, "id", id);
    json_object_set_string_member(job->record, "program", program);
    json_object_set_boolean_member(job->record, "agent", is_agent);
    json_object_set_boolean_member(job->record, "terminal",
                                   sbx_message_get_number(request, SBX_KEY_TERMINAL) != 0);
    json_object_set_boolean_member(job->record, "attached", TRUE);
    json_object_set_int_member(job->record, "pid", getpid());
    stamp(job, "started_at");
    json_object_set_null_member(job->record, "ended_at");
    json_object_set_null_member(job->record, "exit_code");
    return job;
}

static gboolean begin(SbxRunningJob *job, SbxMessage *request, GError **error)
{
    static const SbxLinkHandlers handlers = {on_message, on_closed};
    int ours[] = {-1, -1, -1, -1};
    int theirs[] = {-1, -1, -1, -1};
    g_autofree char *folder = g_build_filename(supervisor.folder, SBX_FOLDER_JOBS, NULL);
    g_autofree char *record = sbx_job_path(supervisor.folder, job->id, SBX_JOB_RECORD);
    gboolean is_ready = sbx_commands_admit(request, error) && sbx_dir_make(folder, 0700, error) &&
                        sbx_json_write(record, job->record, 0600, error);
    for (gsize i = 0; is_ready && i < G_N_ELEMENTS(ours); i++)
        is_ready = sbx_fd_socketpair(&ours[i], &theirs[i], error);
    for (gsize i = 0; !is_ready && i < G_N_ELEMENTS(ours); i++) {
        sbx_fd_close(&ours[i]);
        sbx_fd_close(&theirs[i]);
    }
    if (!is_ready)
        return FALSE;
    g_autofree char *log = sbx_job_path(supervisor.folder, job->id, SBX_JOB_LOG);
    job->log = open(log, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    sbx_fd_close(&ours[STDERR_FILENO]);
    job->input = ours[STDIN_FILENO];
    job->output = ours[STDOUT_FILENO];
    job->input_watch = sbx_watch_new(job->input, 0, write_input, job);
    job->output_watch = sbx_watch_new(job->output, 0, read_output, job);
    job->ends[0] = sbx_link_new(ours[SBX_STREAMS_PER_COMMAND], SBX_FRAME_MAX, &handlers, job);
    job->ends[1] = sbx_link_new(theirs[SBX_STREAMS_PER_COMMAND], SBX_FRAME_MAX, &handlers, job);
    if (sbx_message_get_number(request, SBX_KEY_TERMINAL))
        sbx_screen_open(job, request);
    else
        shutdown(job->input, SHUT_WR);
    job->command = sbx_commands_run(job->ends[1], request, theirs);
    return TRUE;
}

SbxViewer *sbx_job_start(SbxLink *client, SbxMessage *request, GError **error)
{
    if (sbx_jobs_count_running() >= RUNNING_MAX) {
        sbx_error_set(error, SBX_ERROR_LIMIT, "over the limit of %d jobs at once", RUNNING_MAX);
        return NULL;
    }
    SbxRunningJob *job = new_job(request);
    SbxViewer *viewer = sbx_viewer_new(job, client, error);
    if (viewer && begin(job, request, error)) {
        jobs = g_list_prepend(jobs, job);
        return viewer;
    }
    if (viewer) {
        viewer->job = NULL;
        sbx_viewer_free(viewer);
    }
    delete_files(job->id);
    free_job(job);
    return NULL;
}

static SbxRunningJob *find_requested(SbxMessage *request, GError **error)
{
    SbxRunningJob *job = find(sbx_message_get_number(request, SBX_KEY_JOB));
    if (!job)
        sbx_error_set(error, SBX_ERROR_NOT_FOUND, "job %ld has ended",
                      sbx_message_get_number(request, SBX_KEY_JOB));
    return job;
}

static void resize(SbxRunningJob *job, SbxMessage *size)
{
    g_autoptr(SbxMessage) message = sbx_message_new(SBX_MSG_RESIZE);
    sbx_message_set_number(message, SBX_KEY_ROWS, sbx_message_get_number(size, SBX_KEY_ROWS));
    sbx_message_set_number(message, SBX_KEY_COLUMNS, sbx_message_get_number(size, SBX_KEY_COLUMNS));
    sbx_screen_resize(job, size);
    sbx_commands_pass_on(job->command, message);
}

SbxViewer *sbx_job_attach(SbxLink *client, SbxMessage *request, GError **error)
{
    SbxRunningJob *job = find_requested(request, error);
    SbxViewer *viewer = job ? sbx_viewer_new(job, client, error) : NULL;
    if (!viewer)
        return NULL;
    SbxMessage *started = sbx_message_new(SBX_MSG_STARTED);
    sbx_message_set_number(started, SBX_KEY_JOB, job->id);
    sbx_link_send(client, started);
    if (sbx_message_get_number(request, SBX_KEY_ROWS) &&
        sbx_message_get_number(request, SBX_KEY_COLUMNS))
        resize(job, request);
    sbx_screen_ask_for_drawing(job, viewer);
    sbx_job_pace(job);
    return viewer;
}

gboolean sbx_job_signal(SbxMessage *request, GError **error)
{
    SbxRunningJob *job = find_requested(request, error);
    g_autoptr(SbxMessage) message = sbx_message_new(SBX_MSG_SIGNAL);
    sbx_message_set_number(message, SBX_KEY_NUMBER,
                           sbx_message_get_number(request, SBX_KEY_NUMBER));
    if (job)
        sbx_commands_pass_on(job->command, message);
    return job != NULL;
}

void sbx_viewer_pass_on(SbxViewer *viewer, SbxMessage *message)
{
    if (viewer->job && sbx_message_is(message, SBX_MSG_RESIZE))
        resize(viewer->job, message);
    else if (viewer->job)
        sbx_commands_pass_on(viewer->job->command, message);
}

void sbx_jobs_abandon(void)
{
    for (GList *each = jobs; each; each = each->next) {
        stamp(each->data, "ended_at");
        save(each->data);
    }
    if (unsaved)
        save_again(NULL);
}

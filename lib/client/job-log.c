#include "client/job-log.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "client/process.h"
#include "state/job-file.h"

void sbx_log_reader_clear(SbxLogReader *reader)
{
    sbx_fd_close(&reader->file);
}

static JsonObject *read_record(const SbxLogReader *reader)
{
    g_autofree char *path = sbx_job_path(reader->folder, reader->id, SBX_JOB_RECORD);
    return sbx_json_read(path, NULL);
}

static int open_part(const SbxLogReader *reader, const char *suffix)
{
    g_autofree char *path = sbx_job_path(reader->folder, reader->id, suffix);
    return open(path, O_RDONLY | O_CLOEXEC);
}

/* 0 for no file. */
static ino_t get_inode(int fd)
{
    struct stat info = {0};
    fstat(fd, &info);
    return info.st_ino;
}

static gboolean copy_rest(SbxLogReader *reader, GError **error)
{
    char piece[PIPE_BUF];
    for (ssize_t size; reader->file >= 0 && (size = read(reader->file, piece, sizeof piece)) > 0;) {
        if (!sbx_write_to_caller(reader->output, piece, (gsize)size, reader->wait, error))
            return FALSE;
        reader->position += size;
    }
    return TRUE;
}

/* Goes on in the next file, which it takes, unless that has been read. */
static gboolean move_to(SbxLogReader *reader, int *file, JsonObject *record, GError **error)
{
    if (*file < 0 || get_inode(*file) == get_inode(reader->file))
        return TRUE;
    g_autofree char *inode = g_strdup_printf("%lu", get_inode(*file));
    gint64 start =
        sbx_json_get_int(sbx_json_get_object(record, SBX_JOB_LOG_STARTS), inode, reader->position);
    if (start > reader->position)
        sbx_report_printf(
            reader->reporter,
            "%ld bytes of the job's output are skipped, since its log no longer has them",
            start - reader->position);
    reader->position = start;
    sbx_fd_close(&reader->file);
    reader->file = g_steal_fd(file);
    return copy_rest(reader, error);
}

gboolean sbx_log_reader_copy(SbxLogReader *reader, GError **error)
{
    sbx_autofd int older = open_part(reader, SBX_JOB_OLDER_LOG);
    sbx_autofd int current = open_part(reader, SBX_JOB_LOG);
    if (current < 0 || get_inode(current) == get_inode(reader->file))
        return copy_rest(reader, error);
    g_autoptr(JsonObject) record = read_record(reader);
    return copy_rest(reader, error) && move_to(reader, &older, record, error) &&
           move_to(reader, &current, record, error);
}

void sbx_log_reader_tell_unlogged(const SbxLogReader *reader)
{
    g_autoptr(JsonObject) record = read_record(reader);
    gint64 count = sbx_json_get_int(record, SBX_JOB_UNLOGGED, 0);
    if (count > 0)
        sbx_report_printf(
            reader->reporter,
            "%ld bytes of the job's output are missing, since the host's disk did not take them",
            count);
}

#include "base/log.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/fd.h"
#include "base/text.h"

enum {
    TAIL_MAX = 16384,
    FILE_MAX = 1 << 20,
    LINE_MAX_BYTES = 2000,
    READS_PER_CALL = 16,
};

struct SbxLog {
    char *path;
    int fd;
    GString *tail;
};

static void open_file(SbxLog *log)
{
    log->fd = open(log->path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
}

SbxLog *sbx_log_new(const char *path)
{
    SbxLog *log = g_new(SbxLog, 1);
    *log = (SbxLog){g_strdup(path), -1, g_string_new(NULL)};
    if (path)
        open_file(log);
    return log;
}

void sbx_log_free(SbxLog *log)
{
    sbx_fd_close(&log->fd);
    g_string_free(log->tail, TRUE);
    g_free(log->path);
    g_free(log);
}

void sbx_log_append(SbxLog *log, const char *bytes, gsize size)
{
    for (gsize i = 0; i < size; i++)
        if (bytes[i])
            g_string_append_c(log->tail, bytes[i]);
    if (log->tail->len > TAIL_MAX)
        g_string_erase(log->tail, 0, (gssize)log->tail->len - TAIL_MAX / 2);
    if (log->fd < 0 || !sbx_fd_write_all(log->fd, bytes, size) ||
        lseek(log->fd, 0, SEEK_CUR) < FILE_MAX)
        return;
    g_autofree char *older = g_strconcat(log->path, ".1", NULL);
    sbx_fd_close(&log->fd);
    if (rename(log->path, older) == 0)
        open_file(log);
}

void sbx_log_printf(SbxLog *log, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *time = sbx_text_timestamp(g_get_real_time() / G_USEC_PER_SEC);
    g_autofree char *escaped = sbx_text_line(text, LINE_MAX_BYTES);
    g_autofree char *line = g_strdup_printf("%s %s\n", time, escaped);
    sbx_log_append(log, line, strlen(line));
}

gboolean sbx_log_read_from(SbxLog *log, int fd)
{
    for (int i = 0; i < READS_PER_CALL; i++) {
        char buffer[8192];
        ssize_t count = read(fd, buffer, sizeof buffer);
        if (count <= 0)
            return count < 0 && sbx_errno_is_transient();
        sbx_log_append(log, buffer, (gsize)count);
    }
    return TRUE;
}

const char *sbx_log_get_tail(const SbxLog *log)
{
    return log->tail->str;
}

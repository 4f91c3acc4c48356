/* Reads a job's log while the supervisor writes and rotates it, and tells of what is missing. */
#pragma once

#include "base/report.h"
#include "base/wait.h"

typedef struct {
    const char *folder; /* the sandbox's */
    guint id;
    int output;
    const SbxReporter *reporter;
    SbxWait wait;
    int file;        /* -1 at first */
    gint64 position; /* in all of the job's output */
} SbxLogReader;

void sbx_log_reader_clear(SbxLogReader *reader);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SbxLogReader, sbx_log_reader_clear)

/* Copies all that has been logged since the last call. */
gboolean sbx_log_reader_copy(SbxLogReader *reader, GError **error);

void sbx_log_reader_tell_unlogged(const SbxLogReader *reader);

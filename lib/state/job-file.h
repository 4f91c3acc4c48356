/* A job's files in its sandbox's folder. Only the supervisor writes them. */
#pragma once

#include "config/json.h"

#define SBX_JOB_RECORD ".json"
#define SBX_JOB_LOG ".log"
#define SBX_JOB_OLDER_LOG ".log.1"
#define SBX_JOB_NEXT_LOG ".log.next"

/* Members of the record that are for a reader of the log. The first says, by each recent log file's
 * inode, how much output was logged before that file. The second counts what was lost. */
#define SBX_JOB_LOG_STARTS "log_starts"
#define SBX_JOB_UNLOGGED "unlogged_bytes"

char *sbx_job_path(const char *folder, guint id, const char *suffix);

/* An array of guint, in order. */
GArray *sbx_job_list_ids(const char *folder);

/* 0 unless `text` is an ID. */
guint sbx_job_parse_id(const char *text);

enum {
    SBX_JOB_FORMAT_VERSION = 1
};

/* Fails if a newer release wrote any of them. */
gboolean sbx_job_check_formats(const char *folder, GError **error);

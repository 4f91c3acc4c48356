/* A log of bounded size, for writers that may flood it. */
#pragma once

#include <glib.h>

typedef struct SbxLog SbxLog;

/* With a `path`, it is also written there, and to one older file beside it. A log that cannot be
 * written is never an error: the tail stays in memory. */
SbxLog *sbx_log_new(const char *path);
void sbx_log_free(SbxLog *log);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxLog, sbx_log_free)

void sbx_log_append(SbxLog *log, const char *bytes, gsize size);

/* Writes one escaped line, with the time. */
void sbx_log_printf(SbxLog *log, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Appends what a non-blocking descriptor has ready. FALSE at its end. */
gboolean sbx_log_read_from(SbxLog *log, int fd);

/* The last few KiB. */
const char *sbx_log_get_tail(const SbxLog *log);

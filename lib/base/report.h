/* How long work tells the caller about itself. */
#pragma once

#include <glib.h>
#include <sandbox/event.h>

typedef struct {
    /* `percent` is NULL unless the work can be measured. */
    void (*emit)(SbxEventKind kind, const char *task, const char *message, const char *percent,
                 void *data);
    void *data;
} SbxReporter;

void sbx_report_progress(const SbxReporter *reporter, const char *task, const char *message);
void sbx_report_notice(const SbxReporter *reporter, const char *message);
void sbx_report_printf(const SbxReporter *reporter, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Bytes on their way. */
typedef struct {
    const SbxReporter *reporter;
    const char *task;
    guint64 total;
    guint64 done; /* before the current part */
    gint64 told_at;
} SbxMeter;

/* Reports at most a few times a second. */
void sbx_meter_show(SbxMeter *meter, guint64 of_current_part);

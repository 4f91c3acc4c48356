#include "base/report.h"

enum {
    METER_INTERVAL_US = 250000
};

void sbx_report_progress(const SbxReporter *reporter, const char *task, const char *message)
{
    reporter->emit(SBX_EVENT_PROGRESS, task, message, NULL, reporter->data);
}

void sbx_report_notice(const SbxReporter *reporter, const char *message)
{
    reporter->emit(SBX_EVENT_NOTICE, NULL, message, NULL, reporter->data);
}

void sbx_report_printf(const SbxReporter *reporter, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    sbx_report_notice(reporter, message);
}

void sbx_meter_show(SbxMeter *meter, guint64 of_current_part)
{
    guint64 done = MIN(meter->done + of_current_part, meter->total);
    gint64 now = g_get_monotonic_time();
    gboolean is_last = done == meter->total;
    if (meter->told_at < 0 || (!is_last && now - meter->told_at < METER_INTERVAL_US))
        return;
    meter->told_at = is_last ? -1 : now;
    g_autofree char *part = g_format_size(done);
    g_autofree char *whole = g_format_size(meter->total);
    g_autofree char *message = g_strconcat(part, " of ", whole, NULL);
    g_autofree char *percent = g_strdup_printf("%lu", is_last ? 100 : done * 100 / meter->total);
    meter->reporter->emit(SBX_EVENT_PROGRESS, meter->task, message, percent, meter->reporter->data);
}

#include "output/human.h"

char *format_duration(guint64 ms)
{
    guint64 seconds = ms / 1000;
    if (seconds == 0)
        return g_strdup_printf("%lu ms", ms);
    if (seconds < 60)
        return g_strdup_printf("%lu.%lu s", seconds, ms % 1000 / 100);
    if (seconds < 3600)
        return g_strdup_printf("%lu min %lu s", seconds / 60, seconds % 60);
    return g_strdup_printf("%lu h %lu min", seconds / 3600, seconds % 3600 / 60);
}

char *format_age(gint64 seconds)
{
    static const struct {
        const char *name;
        gint64 seconds;
    } units[] = {{"day", 86400}, {"hour", 3600}, {"minute", 60}, {"second", 1}};
    if (seconds == 0)
        return g_strdup("just now");
    gsize unit = 0;
    while (ABS(seconds) < units[unit].seconds)
        unit++;
    gint64 count = ABS(seconds) / units[unit].seconds;
    return g_strdup_printf("%s%ld %s%s%s", seconds < 0 ? "in " : "", count, units[unit].name,
                           count == 1 ? "" : "s", seconds < 0 ? "" : " ago");
}

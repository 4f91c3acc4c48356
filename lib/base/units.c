#include "base/units.h"

#include <string.h>
#include <unistd.h>

#include "base/error.h"

#define MIB_PER_GIB 1024.0
#define MEMORY_MIN_MIB 256
#define DISK_MIN_MIB 64
#define DISK_MAX_MIB (G_GUINT64_CONSTANT(4) << 20)
/* Far above any real value, and exact in a double. */
#define QUANTITY_MAX 1e15

typedef struct {
    const char *names;
    double factor;
} Unit;

static const Unit size_units[] = {
    {" b ", 1 / MIB_PER_GIB / MIB_PER_GIB},
    {" k kb ki kib ", 1 / MIB_PER_GIB},
    {" m mb mi mib ", 1},
    {" g gb gi gib ", MIB_PER_GIB},
    {" t tb ti tib ", 1048576},
    {NULL, 0},
};

static const Unit duration_units[] = {
    {" ms ", 1}, {" s ", 1e3}, {" m ", 60e3}, {" h ", 3600e3}, {" d ", 86400e3}, {NULL, 0},
};

static gboolean take_number(const char **text, double *number)
{
    gsize length = strspn(*text, "0123456789.");
    g_autofree char *digits = g_strndup(*text, length);
    char *end = NULL;
    *number = g_ascii_strtod(digits, &end);
    *text += length;
    return length > 0 && !*end;
}

/* Reads one number with its unit, and moves past them. */
static gboolean take_quantity(const char **text, const Unit *units, double *value)
{
    if (!take_number(text, value))
        return FALSE;
    *text += strspn(*text, " ");
    gsize length = strspn(*text, "abcdefghijklmnopqrstuvwxyz");
    g_autofree char *name = g_strdup_printf(" %.*s ", (int)MIN(length, 8), *text);
    *text += length;
    for (; units->names; units++) {
        if (strstr(units->names, name)) {
            *value *= units->factor;
            return *value < QUANTITY_MAX;
        }
    }
    return FALSE;
}

gboolean sbx_size_parse(const char *text, guint64 *mib, GError **error)
{
    g_autofree char *lower = g_strstrip(g_ascii_strdown(text, -1));
    const char *next = lower;
    double value = 0;
    if (!take_quantity(&next, size_units, &value) || *next)
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "'%s' is not a size: give a number and a unit, such as 512m or 4g", text);
    if (value > 0 && value < 1)
        return sbx_fail(error, SBX_ERROR_INVALID, "'%s' is less than 1 MiB", text);
    *mib = (guint64)value;
    return TRUE;
}

gboolean sbx_duration_parse(const char *text, guint64 *ms, GError **error)
{
    g_autofree char *lower = g_strstrip(g_ascii_strdown(text, -1));
    gboolean bare = !lower[strspn(lower, "0123456789.")];
    g_autofree char *with_unit = g_strconcat(lower, bare ? "s" : "", NULL);
    double total = 0;
    for (const char *next = with_unit; *next;) {
        double value = 0;
        if (!take_quantity(&next, duration_units, &value) || total + value >= QUANTITY_MAX)
            return sbx_fail(error, SBX_ERROR_INVALID,
                            "'%s' is not a duration: write it like 30s, 5m or 1h30m", text);
        total += value;
    }
    *ms = (guint64)total;
    return TRUE;
}

bool sbx_parse_size_mib(const char *text, uint64_t *mib, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return sbx_check_given(text, "the size", error) && sbx_check_given(mib, "mib", error) &&
           sbx_size_parse(text, mib, error);
}

bool sbx_parse_duration_ms(const char *text, uint64_t *ms, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return sbx_check_given(text, "the duration", error) && sbx_check_given(ms, "ms", error) &&
           sbx_duration_parse(text, ms, error);
}

guint sbx_host_count_cpus(void)
{
    return MIN(g_get_num_processors(), SBX_CPUS_MAX);
}

guint64 sbx_host_memory_mib(void)
{
    return (guint64)sysconf(_SC_PHYS_PAGES) * (guint64)sysconf(_SC_PAGESIZE) >> 20;
}

static gboolean check_range(guint64 value, guint64 low, guint64 high, const char *what,
                            const char *unit, GError **error)
{
    if (value >= low && value <= high)
        return TRUE;
    return sbx_fail(error, SBX_ERROR_INVALID, "%s must be from %lu to %lu%s, not %lu", what, low,
                    high, unit, value);
}

gboolean sbx_check_cpus(guint64 cpus, GError **error)
{
    return check_range(cpus, 1, SBX_CPUS_MAX, "the number of CPUs", "", error);
}

gboolean sbx_check_memory_mib(guint64 mib, GError **error)
{
    return check_range(mib, MEMORY_MIN_MIB, sbx_host_memory_mib(), "memory", " MiB (the host's)",
                       error);
}

gboolean sbx_check_disk_mib(guint64 mib, GError **error)
{
    return check_range(mib, DISK_MIN_MIB, DISK_MAX_MIB, "the disk size", " MiB", error);
}

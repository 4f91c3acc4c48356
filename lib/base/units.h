/* Sizes and durations, and the ranges that a sandbox's resources may take. */
#pragma once

#include <glib.h>

gboolean sbx_size_parse(const char *text, guint64 *mib, GError **error);
gboolean sbx_duration_parse(const char *text, guint64 *ms, GError **error);

gboolean sbx_check_cpus(guint64 cpus, GError **error);
gboolean sbx_check_memory_mib(guint64 mib, GError **error);
gboolean sbx_check_disk_mib(guint64 mib, GError **error);

guint64 sbx_host_memory_mib(void);
/* Returns at most SBX_CPUS_MAX. */
guint sbx_host_count_cpus(void);

#define SBX_CPUS_MAX 240

/* Lists of NAME=VALUE, where a later value replaces an earlier one. */
#pragma once

#include <glib.h>

/* The kernel's limits on one string of a command, and a safe share of its limit on them all. */
#define SBX_STRING_MAX ((gsize)128 << 10)
#define SBX_STRINGS_MAX ((gsize)1 << 20)

/* Checks both. A NULL `value` copies the caller's own variable, if it is set. */
gboolean sbx_variables_set(GPtrArray *variables, const char *name, const char *value,
                           GError **error);

/* This is in env-file.c. It adds every variable of a file, or none. */
gboolean sbx_variables_read_file(GPtrArray *variables, const char *path, GError **error);

/* Says whether anything changed. */
gboolean sbx_variables_merge(GPtrArray *variables, const GPtrArray *later);

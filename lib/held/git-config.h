/* Which of git's settings run nothing on the host. No I/O. */
#pragma once

#include <glib.h>

/* A table from each key to the GPtrArray of its values. `records` are from `git config -z --list`.
 */
GHashTable *sbx_git_settings_new(const GPtrArray *records);

/* The keys whose values differ, sorted. They are borrowed. */
GPtrArray *sbx_git_settings_compare(GHashTable *one, GHashTable *other);
gboolean sbx_git_settings_agree(GHashTable *one, GHashTable *other, const char *key);

/* Whether a sandbox may give the key the values that it has in the table, or take it away. A key
 * whose value is a folder, core.worktree, is left to the caller. */
gboolean sbx_git_setting_is_harmless(GHashTable *settings, const char *key);

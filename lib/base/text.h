/* Text that comes from users and guests. */
#pragma once

#include <glib.h>

/* sbx_escape(), with the middle cut out of text longer than `max` bytes. */
char *sbx_text_line(const char *text, gsize max);

/* A text file's bytes as UTF-8: without a byte-order mark, and converted if they are UTF-16. */
char *sbx_text_decode(const char *bytes, gsize size, GError **error);

/* The trimmed, non-empty items of a comma-separated list. */
char **sbx_text_split_list(const char *text);

/* Frees the field, and puts a copy of `text` there. */
void sbx_text_replace(char **field, const char *text);
/* `words` are separated by spaces. */
gboolean sbx_text_is_one_of(const char *text, const char *words);

/* Levenshtein's, without regard to case. */
gsize sbx_text_distance(const char *given, const char *known);

/* Whether all of `text` matches a regular expression. */
gboolean sbx_text_matches(const char *text, const char *pattern);

gboolean sbx_text_check_variable_name(const char *name, GError **error);

/* An array that owns its strings, and whose pdata ends with NULL even when it is empty. */
GPtrArray *sbx_strings_new(void);
void sbx_strings_add(GPtrArray *strings, ...) G_GNUC_NULL_TERMINATED;
void sbx_strings_add_all(GPtrArray *strings, const char *const *more);
void sbx_strings_add_printf(GPtrArray *strings, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Adds `text` unless it is there already, and says whether it did. */
gboolean sbx_strings_add_once(GPtrArray *strings, const char *text);

/* Adds a text to an array that is kept sorted. */
void sbx_strings_add_sorted(GPtrArray *strings, const char *text);
/* Sorts by the strings' bytes. */
void sbx_strings_sort(GPtrArray *strings);
/* Returns NULL past the end. */
const char *sbx_strings_get(const GPtrArray *strings, guint index);

#define sbx_strv(array) ((const char *const *)(array)->pdata)

/* RFC 3339, in UTC. */
char *sbx_text_timestamp(gint64 unix_seconds);

/* JSON files, read with checked types. */
#pragma once

#include <json-glib/json-glib.h>
#include <sys/types.h>

JsonObject *sbx_json_parse(const char *text, GError **error);
JsonObject *sbx_json_read(const char *path, GError **error);

/* Reads a file of ours. One whose "version" is above `newest` is SBX_ERROR_VERSION. */
JsonObject *sbx_json_read_versioned(const char *path, gint64 newest, GError **error);

/* Fails only for such a newer file, so that a damaged or missing one can be replaced or removed. */
gboolean sbx_json_check_not_newer(const char *path, gint64 newest, GError **error);
gboolean sbx_json_write(const char *path, JsonObject *object, mode_t mode, GError **error);
char *sbx_json_print_node(JsonNode *node, gboolean is_pretty);
char *sbx_json_print_object(JsonObject *object);
char *sbx_json_print_line(JsonObject *object);
char *sbx_json_print_array(JsonArray *array);

/* These return NULL, or the fallback, if `object` is NULL or the member is missing or of another
 * type. */
const char *sbx_json_get_string(JsonObject *object, const char *name);
gint64 sbx_json_get_int(JsonObject *object, const char *name, gint64 fallback);
gboolean sbx_json_get_bool(JsonObject *object, const char *name, gboolean fallback);
JsonObject *sbx_json_get_object(JsonObject *object, const char *name);
GPtrArray *sbx_json_dup_strings(JsonObject *object, const char *name);
/* The elements are borrowed. */
GPtrArray *sbx_json_dup_objects(JsonObject *object, const char *name);

/* An array member's size, and its elements: NULL past the end, or for one of another type. */
guint sbx_json_count(JsonObject *object, const char *name);
JsonObject *sbx_json_object_at(JsonObject *object, const char *name, guint index);
const char *sbx_json_string_at(JsonObject *object, const char *name, guint index);
gboolean sbx_json_lists(JsonObject *object, const char *name, const char *text);
/* The member, or NULL if it is missing or null. */
JsonNode *sbx_json_get(JsonObject *object, const char *name);
const char *sbx_json_get_string_or(JsonObject *object, const char *name, const char *fallback);

/* A copy that shares nothing. NULL gives an empty object. */
JsonObject *sbx_json_copy(JsonObject *object);
/* Makes a copy whose keys are sorted at every depth. */
JsonObject *sbx_json_copy_sorted(JsonObject *object);
JsonNode *sbx_json_copy_node(JsonNode *node);
/* Copies the members that exist of `names`, which are separated by spaces. */
void sbx_json_copy_members(JsonObject *to, JsonObject *from, const char *names);
/* Adds what `to` lacks of `from`, at any depth and in arrays of texts. Says whether there was any.
 */
gboolean sbx_json_fill(JsonObject *to, JsonObject *from);
/* Whether a key or a text at any depth has `part` in it. */
gboolean sbx_json_mentions(JsonObject *object, const char *part);
/* Prints one line with sorted keys, so that equal values give equal text. */
char *sbx_json_print_sorted(JsonObject *object);

/* The member, which is added if it is missing. */
JsonObject *sbx_json_ensure_object(JsonObject *object, const char *name);
JsonArray *sbx_json_ensure_array(JsonObject *object, const char *name);
/* Adds to an array member that is kept sorted and free of repeats. */
void sbx_json_add_to_set(JsonObject *object, const char *name, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* The names of the members, for a message: "a, b, c". */
char *sbx_json_join_names(JsonObject *object);

/* These add a member or an element, and return it borrowed. */
JsonObject *sbx_json_add_object(JsonObject *object, const char *name);
JsonArray *sbx_json_add_array(JsonObject *object, const char *name);
JsonObject *sbx_json_append_object(JsonArray *array);
void sbx_json_set_strings(JsonObject *object, const char *name, const char *const *strings);

/* Reads an audit record, and checks its hash chain. */
#include <fcntl.h>
#include <string.h>

#include "audit/chain.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"

#define SEGMENT_MAX ((gsize)G_MAXINT32)

enum {
    FORMAT_VERSION = 1,
    LOCK_TIMEOUT_MS = 10000,
};

void sbx_audit_hash(const char *line, gsize size, char hash[65])
{
    g_autofree char *sum =
        g_compute_checksum_for_data(G_CHECKSUM_SHA256, (const guchar *)line, size);
    g_strlcpy(hash, sum, 65);
}

gboolean sbx_audit_head_read(int fd, SbxAuditHead *head, GError **error)
{
    char text[512] = "";
    *head = (SbxAuditHead){1, 1};
    memset(head->hash, '0', sizeof head->hash - 1);
    if (pread(fd, text, sizeof text - 1, 0) == 0)
        return TRUE;
    g_autoptr(JsonObject) object = sbx_json_parse(text, NULL);
    const char *hash = sbx_json_get_string(object, "hash");
    if (sbx_json_get_int(object, "version", 0) > FORMAT_VERSION)
        return sbx_fail(error, SBX_ERROR_VERSION, "the audit record is from a newer libsandbox");
    if (!hash || strlen(hash) != sizeof head->hash - 1)
        return sbx_fail(error, SBX_ERROR_INVALID, "the audit record's head is damaged");
    *head = (SbxAuditHead){(guint64)sbx_json_get_int(object, "first", 0),
                           (guint64)sbx_json_get_int(object, "segment", 0),
                           (guint64)sbx_json_get_int(object, "size", 0),
                           (guint64)sbx_json_get_int(object, "last", 0)};
    g_strlcpy(head->hash, hash, sizeof head->hash);
    return TRUE;
}

gboolean sbx_audit_check_format(const char *folder, GError **error)
{
    g_autofree char *path = g_build_filename(folder, SBX_AUDIT_HEAD, NULL);
    return sbx_json_check_not_newer(path, FORMAT_VERSION, error);
}

char *sbx_audit_segment_path(const char *folder, guint64 number)
{
    return g_strdup_printf("%s/%012lu" SBX_AUDIT_SUFFIX, folder, number);
}

GArray *sbx_audit_list_segments(const char *folder)
{
    GArray *segments = g_array_new(FALSE, FALSE, sizeof(guint64));
    g_auto(GStrv) names = sbx_dir_list(folder, NULL);
    for (char **name = names; name && *name; name++) {
        char *end = NULL;
        guint64 number = g_ascii_strtoull(*name, &end, 10);
        if (number > 0 && g_str_equal(end, SBX_AUDIT_SUFFIX))
            g_array_append_val(segments, number);
    }
    return segments;
}

/* Opens all segments at one instant, so that no writer waits while they are read. */
static GPtrArray *take_snapshot(const char *folder, SbxAuditHead *head, GError **head_error,
                                GError **error)
{
    g_autofree char *head_path = g_build_filename(folder, SBX_AUDIT_HEAD, NULL);
    sbx_autofd int lock = sbx_lock_take(head_path, sbx_wait_for(NULL, LOCK_TIMEOUT_MS), head_error);
    if (lock >= 0)
        sbx_audit_head_read(lock, head, head_error);
    g_autoptr(GArray) segments = sbx_audit_list_segments(folder);
    g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    for (guint i = 0; i < segments->len; i++) {
        g_autofree char *path = sbx_audit_segment_path(folder, g_array_index(segments, guint64, i));
        gsize size = 0;
        char *text = sbx_file_read(path, SEGMENT_MAX, &size, error);
        if (!text)
            return NULL;
        g_ptr_array_add(texts, g_bytes_new_take(text, size));
    }
    return g_steal_pointer(&texts);
}

typedef gboolean (*TakeFunc)(const char *line, gsize size, void *data);

static gboolean each_line(const GPtrArray *texts, TakeFunc take, void *data)
{
    for (guint i = 0; i < texts->len; i++) {
        gsize size = 0;
        const char *text = g_bytes_get_data(texts->pdata[i], &size);
        for (gsize at = 0; at < size;) {
            const char *end = memchr(text + at, '\n', size - at);
            gsize length = end ? (gsize)(end - text) - at : size - at;
            if (!take(text + at, length, data))
                return FALSE;
            at += length + 1;
        }
    }
    return TRUE;
}

typedef struct {
    SbxAuditLineFunc take;
    void *data;
} Reading;

static gboolean pass_line(const char *line, gsize size, void *data)
{
    const Reading *reading = data;
    g_autofree char *copy = g_strndup(line, size);
    return reading->take(copy, reading->data);
}

gboolean sbx_audit_each_line(const char *folder, SbxAuditLineFunc take, void *data, GError **error)
{
    SbxAuditHead head;
    g_autoptr(GError) head_error = NULL;
    g_autoptr(GPtrArray) texts = take_snapshot(folder, &head, &head_error, error);
    if (texts && sbx_error_is(head_error, SBX_ERROR_VERSION)) {
        g_propagate_error(error, g_steal_pointer(&head_error));
        return FALSE;
    }
    if (texts)
        each_line(texts, pass_line, &(Reading){take, data});
    return texts != NULL;
}

typedef struct {
    SbxAuditHead head;
    guint64 expected;
    char hash[65]; /* of the line before; empty if that was rotated away */
    char *problem;
} Checking;

static gboolean check_line(const char *line, gsize size, void *data)
{
    Checking *check = data;
    g_autofree char *copy = g_strndup(line, size);
    g_autofree char *ending = g_strdup_printf(",\"prev\":\"%s\"}", check->hash);
    guint64 number =
        g_str_has_prefix(copy, "{\"seq\":") ? g_ascii_strtoull(strchr(copy, ':') + 1, NULL, 10) : 0;
    if (number > check->expected)
        check->problem =
            g_strdup_printf("record %lu is missing, and the next is %lu", check->expected, number);
    else if (number < check->expected)
        check->problem =
            g_strdup_printf("another record stands in the place of record %lu", check->expected);
    else if (*check->hash && !g_str_has_suffix(copy, ending))
        check->problem = g_strdup_printf("record %lu or the one before it was changed", number);
    sbx_audit_hash(line, size, check->hash);
    if (!check->problem && number == check->head.last &&
        !g_str_equal(check->hash, check->head.hash))
        check->problem = g_strdup_printf("record %lu was changed", number);
    check->expected += !check->problem;
    return !check->problem;
}

gboolean sbx_audit_check_chain(const char *folder, JsonObject *result, GError **error)
{
    Checking check = {{1}};
    g_autoptr(GError) head_error = NULL;
    g_autoptr(GPtrArray) texts = take_snapshot(folder, &check.head, &head_error, error);
    if (!texts)
        return FALSE;
    check.expected = check.head.first;
    if (head_error && access(folder, F_OK) == 0)
        check.problem = g_strdup(head_error->message);
    else if (each_line(texts, check_line, &check) && check.expected <= check.head.last)
        check.problem = g_strdup_printf("its end is cut off: records %lu to %lu are missing",
                                        check.expected, check.head.last);
    else if (!check.problem && check.head.last == 0 && check.expected > 1)
        check.problem = g_strdup("its head is empty");
    g_autofree char *problem = check.problem;
    gboolean was_ok = sbx_json_get_bool(result, "ok", TRUE);
    json_object_set_boolean_member(result, "ok", was_ok && !problem);
    json_object_set_int_member(result, "records",
                               sbx_json_get_int(result, "records", 0) +
                                   (gint64)(check.expected - check.head.first));
    if (was_ok)
        json_object_set_string_member(result, "problem", problem);
    return TRUE;
}

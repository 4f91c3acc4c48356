#include "base/text.h"

#include <string.h>
#include <time.h>

#include "base/error.h"

static gboolean steers_terminal(gunichar character)
{
    return g_unichar_iscntrl(character) || (character >= 0x2028 && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

char *sbx_escape(const char *text)
{
    GString *escaped = g_string_new(NULL);
    for (const char *next = text ? text : ""; *next;) {
        gunichar character = g_utf8_get_char_validated(next, -1);
        if (character >= (gunichar)-2) {
            g_string_append_printf(escaped, "\\x%02x", (guchar)*next++);
            continue;
        }
        if (character == '\n')
            g_string_append(escaped, "\\n");
        else if (steers_terminal(character))
            g_string_append_printf(escaped, character < 0x80 ? "\\x%02x" : "\\u%04x", character);
        else
            g_string_append_unichar(escaped, character);
        next = g_utf8_next_char(next);
    }
    return g_string_free(escaped, FALSE);
}

char *sbx_text_line(const char *text, gsize max)
{
    gsize length = strlen(text);
    if (length <= max)
        return sbx_escape(text);
    g_autofree char *shortened =
        g_strdup_printf("%.*s...%s", (int)(max / 2), text, text + length - max / 2);
    return sbx_escape(shortened);
}

static char *decode_utf16(const guchar *bytes, gsize size, gboolean big_endian)
{
    g_autofree gunichar2 *units = g_new0(gunichar2, size / 2 + 1);
    for (gsize i = 0; i < size / 2; i++) {
        units[i] = (gunichar2)(bytes[2 * i + !big_endian] << 8 | bytes[2 * i + !!big_endian]);
        if (units[i] == 0)
            return NULL;
    }
    return size % 2 ? NULL : g_utf16_to_utf8(units, -1, NULL, NULL, NULL);
}

char *sbx_text_decode(const char *bytes, gsize size, GError **error)
{
    if (size >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0)) {
        char *text = decode_utf16((const guchar *)bytes + 2, size - 2, bytes[0] == '\xfe');
        if (!text)
            sbx_error_set(error, SBX_ERROR_INVALID, "not valid UTF-16 text");
        return text;
    }
    if (size >= 3 && memcmp(bytes, "\xef\xbb\xbf", 3) == 0) {
        bytes += 3;
        size -= 3;
    }
    const char *end = NULL;
    if (g_utf8_validate_len(bytes, size, &end))
        return g_strndup(bytes, size);
    guint line = 1;
    for (const char *next = bytes; next < end; next++)
        line += *next == '\n';
    sbx_error_set(error, SBX_ERROR_INVALID, "line %u is not UTF-8 text", line);
    return NULL;
}

char **sbx_text_split_list(const char *text)
{
    g_auto(GStrv) items = g_strsplit(text, ",", -1);
    GPtrArray *kept = sbx_strings_new();
    for (char **item = items; *item; item++)
        if (*g_strstrip(*item))
            sbx_strings_add(kept, *item, NULL);
    return (char **)g_ptr_array_free(kept, FALSE);
}

gboolean sbx_text_is_one_of(const char *text, const char *words)
{
    for (gsize length = strlen(text); *words; words += *words == ' ') {
        gsize size = strcspn(words, " ");
        if (size == length && strncmp(words, text, length) == 0)
            return TRUE;
        words += size;
    }
    return FALSE;
}

gboolean sbx_text_check_variable_name(const char *name, GError **error)
{
    const char *next = name;
    while (g_ascii_isalnum(*next) || (*next && strchr("_.-", *next)))
        next++;
    /* What follows may be a secret. */
    if (strchr(name, '='))
        return sbx_fail(error, SBX_ERROR_INVALID, "'%.*s=...' is not a variable name: it has a '='",
                        (int)strcspn(name, "="), name);
    return (next > name && !*next) ||
           sbx_fail(error, SBX_ERROR_INVALID,
                    "'%s' is not a variable name: use letters, digits and '_'", name);
}

GPtrArray *sbx_strings_new(void)
{
    return g_ptr_array_new_null_terminated(1, g_free, TRUE);
}

void sbx_strings_add(GPtrArray *strings, ...)
{
    va_list arguments;
    va_start(arguments, strings);
    for (const char *text; (text = va_arg(arguments, const char *));)
        g_ptr_array_add(strings, g_strdup(text));
    va_end(arguments);
}

void sbx_strings_add_all(GPtrArray *strings, const char *const *more)
{
    for (; more && *more; more++)
        g_ptr_array_add(strings, g_strdup(*more));
}

void sbx_strings_add_printf(GPtrArray *strings, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_ptr_array_add(strings, g_strdup_vprintf(format, arguments));
    va_end(arguments);
}

gboolean sbx_strings_add_once(GPtrArray *strings, const char *text)
{
    if (g_strv_contains(sbx_strv(strings), text))
        return FALSE;
    g_ptr_array_add(strings, g_strdup(text));
    return TRUE;
}

char *sbx_text_timestamp(gint64 unix_seconds)
{
    time_t seconds = unix_seconds;
    struct tm utc;
    char text[32] = "";
    if (gmtime_r(&seconds, &utc))
        (void)strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", &utc);
    return g_strdup(text);
}

enum {
    COMPARED_MAX = 64
};

gsize sbx_text_distance(const char *given, const char *known)
{
    gsize row[COMPARED_MAX + 1];
    gsize length = strnlen(given, COMPARED_MAX);
    for (gsize i = 0; i <= length; i++)
        row[i] = i;
    for (; *known; known++) {
        gsize diagonal = row[0]++;
        for (gsize i = 1; i <= length; i++) {
            gsize replaced = diagonal + (g_ascii_tolower(given[i - 1]) != g_ascii_tolower(*known));
            diagonal = row[i];
            row[i] = MIN(replaced, MIN(row[i], row[i - 1]) + 1);
        }
    }
    return row[length];
}

static int compare_strings(const void *first, const void *second)
{
    return strcmp(*(char *const *)first, *(char *const *)second);
}

void sbx_strings_sort(GPtrArray *strings)
{
    g_ptr_array_sort(strings, compare_strings);
}

void sbx_strings_add_sorted(GPtrArray *strings, const char *text)
{
    guint place = strings->len;
    while (place > 0 && strcmp(strings->pdata[place - 1], text) > 0)
        place--;
    if (place == 0 || !g_str_equal(strings->pdata[place - 1], text))
        g_ptr_array_insert(strings, (int)place, g_strdup(text));
}

const char *sbx_strings_get(const GPtrArray *strings, guint index)
{
    return index < strings->len ? strings->pdata[index] : NULL;
}

void sbx_text_replace(char **field, const char *text)
{
    char *copy = g_strdup(text);
    g_free(*field);
    *field = copy;
}

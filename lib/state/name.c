#include "state/name.h"

#include <string.h>

#include "base/error.h"

enum {
    NAME_MIN_LENGTH = 2,
    NAME_MAX_LENGTH = 63,
};

static gboolean is_well_formed(const char *name)
{
    for (const char *next = name; *next; next++) {
        gboolean inner = next > name && next[-1] != '.' && next[1] && next[1] != '.';
        gboolean legal =
            g_ascii_isalnum(*next) || (*next == '-' && inner) || (*next == '.' && inner);
        if (!legal)
            return FALSE;
    }
    return strlen(name) >= NAME_MIN_LENGTH && strlen(name) <= NAME_MAX_LENGTH;
}

gboolean sbx_name_check(const char *name, GError **error)
{
    if (!sbx_check_given(name, "the name", error))
        return FALSE;
    if (!is_well_formed(name))
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "'%s' is not a sandbox name: use 2 to 63 letters, digits, '-' and '.', "
                        "with a letter or digit at each end and beside each '.'",
                        name);
    return g_ascii_strcasecmp(name, "default") != 0 ||
           sbx_fail(error, SBX_ERROR_INVALID, "the name '%s' is reserved", name);
}

static void append_words(GString *name, const char *text, gsize limit)
{
    char separator = '-';
    for (; *text && name->len + (separator != 0) < limit; text++) {
        if (!g_ascii_isalnum(*text)) {
            separator = *text == '.' && !separator ? '.' : '-';
            continue;
        }
        if (separator && name->len > 0)
            g_string_append_c(name, separator);
        separator = 0;
        g_string_append_c(name, *text);
    }
}

char *sbx_name_derive(const char *agent, const char *workspace, const char *suffix)
{
    gsize limit = NAME_MAX_LENGTH - (suffix ? strlen(suffix) + 1 : 0);
    GString *name = g_string_new(NULL);
    append_words(name, agent, limit);
    if (workspace) {
        g_autofree char *folder = g_path_get_basename(workspace);
        g_autofree char *ascii = g_str_to_ascii(folder, "C");
        append_words(name, ascii, limit);
    }
    if (suffix)
        append_words(name, suffix, NAME_MAX_LENGTH);
    return g_string_free(name, FALSE);
}

#include "policy/glob.h"

#include <fnmatch.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"

char *sbx_glob_escape(const char *path)
{
    GString *pattern = g_string_new(NULL);
    for (; *path; path++) {
        if (strchr("*?[\\", *path))
            g_string_append_c(pattern, '\\');
        g_string_append_c(pattern, *path);
    }
    return g_string_free(pattern, FALSE);
}

char *sbx_glob_unescape(const char *pattern)
{
    GString *path = g_string_new(NULL);
    for (; *pattern; pattern++) {
        pattern += *pattern == '\\' && pattern[1] && pattern[1] != '/';
        g_string_append_c(path, *pattern);
    }
    return g_string_free(path, FALSE);
}

static const char *find_wildcard(const char *pattern)
{
    for (; *pattern; pattern++) {
        if (*pattern == '\\' && pattern[1])
            pattern++;
        else if (strchr("*?[", *pattern))
            return pattern;
    }
    return NULL;
}

gboolean sbx_glob_is_wild(const char *pattern)
{
    return find_wildcard(pattern) != NULL;
}

char *sbx_glob_split(const char *pattern, const char **rest)
{
    const char *wildcard = find_wildcard(pattern);
    *rest = wildcard ? g_strrstr_len(pattern, wildcard - pattern, "/") : strchr(pattern, '\0');
    g_autofree char *head = g_strndup(pattern, (gsize)MAX(*rest - pattern, 1));
    return sbx_glob_unescape(head);
}

static gboolean ends_in_any_depth(const GPtrArray *names)
{
    return names->len > 0 && g_str_equal(names->pdata[names->len - 1], "**");
}

static gboolean add_name(GPtrArray *names, const char *name, GError **error)
{
    if (!*name || g_str_equal(name, ".") || (g_str_equal(name, "**") && ends_in_any_depth(names)))
        return TRUE;
    if (!g_str_equal(name, ".."))
        sbx_strings_add(names, name, NULL);
    else if (names->len > 0 && sbx_glob_is_wild(names->pdata[names->len - 1]))
        return sbx_fail(error, SBX_ERROR_INVALID, "'..' cannot follow a wildcard");
    else if (names->len > 0)
        g_ptr_array_remove_index(names, names->len - 1);
    return TRUE;
}

static gboolean check_text(const char *text, GError **error)
{
    if (!*text || strlen(text) >= PATH_MAX || !g_utf8_validate(text, -1, NULL))
        return sbx_fail(error, SBX_ERROR_INVALID, "it is empty, too long or not UTF-8");
    if (*text == '$' || (*text == '~' && text[1] && text[1] != '/'))
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "only ~/ is expanded; put ./ before a name that begins with '%c'", *text);
    if (g_ascii_isspace(*text) || g_ascii_isspace(text[strlen(text) - 1]))
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "it begins or ends with a blank; if the name does, write that as [ ]");
    const char *brace = strchr(text, '{');
    const char *comma = brace && (brace == text || brace[-1] != '\\') ? strchr(brace, ',') : NULL;
    return !comma || !strchr(comma, '}') ||
           sbx_fail(error, SBX_ERROR_INVALID, "{a,b} is not expanded; give one rule for each");
}

char *sbx_glob_normalize(const char *text, const char *base, const char *home, GError **error)
{
    if (!check_text(text, error))
        return NULL;
    g_autofree char *start = sbx_glob_escape(*text == '~' ? home : *text == '/' ? "" : base);
    g_autofree char *whole = g_strconcat(start, "/", text + (*text == '~'), NULL);
    g_auto(GStrv) given = g_strsplit(whole, "/", -1);
    g_autoptr(GPtrArray) names = sbx_strings_new();
    for (char **name = given; *name; name++)
        if (!add_name(names, *name, error))
            return NULL;
    if (ends_in_any_depth(names))
        g_ptr_array_remove_index(names, names->len - 1);
    g_autofree char *joined = g_strjoinv("/", (char **)names->pdata);
    return g_strconcat("/", joined, NULL);
}

/* The answer must not depend on the locale of the program that embeds us. */
static void *load_locale(void *unused)
{
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    return utf8 ? utf8 : newlocale(LC_ALL_MASK, "C", NULL);
}

gboolean sbx_glob_name_matches(const char *pattern, const char *name)
{
    static GOnce locale = G_ONCE_INIT;
    /* Each name of each changed path meets all the patterns, and most differ at once. */
    if (*pattern != *name && !strchr("*?[\\", *pattern))
        return FALSE;
    /* Under a locale with wide characters, fnmatch() is several times slower. */
    if (g_str_is_ascii(name) && g_str_is_ascii(pattern) && MB_CUR_MAX == 1)
        return fnmatch(pattern, name, 0) == 0 || g_str_equal(pattern, name);
    locale_t previous = uselocale(g_once(&locale, load_locale, NULL));
    gboolean matches = fnmatch(pattern, name, 0) == 0;
    uselocale(previous);
    return matches || g_str_equal(pattern, name);
}

gboolean sbx_glob_covers(const char *pattern, const char *path)
{
    g_auto(GStrv) parts = g_strsplit(pattern + 1, "/", -1);
    g_auto(GStrv) names = g_strsplit(path + 1, "/", -1);
    char **part = parts;
    char **name = names;
    char **resume_part = NULL;
    char **resume_name = NULL;
    while (*part && *name) {
        if (g_str_equal(*part, "**")) {
            resume_part = ++part;
            resume_name = name;
        } else if (sbx_glob_name_matches(*part, *name)) {
            part++;
            name++;
        } else if (resume_part) {
            part = resume_part;
            name = ++resume_name;
        } else {
            return FALSE;
        }
    }
    return !*part;
}

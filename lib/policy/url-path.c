#include "policy/url-path.h"

#include <string.h>

#include "base/text.h"

static gboolean is_escape(const char *text)
{
    return text[0] == '%' && g_ascii_isxdigit(text[1]) && g_ascii_isxdigit(text[2]);
}

static const char *find_ambiguity(const GString *name)
{
    for (gsize i = 0; i < name->len; i++) {
        if (g_ascii_iscntrl(name->str[i]))
            return "a control character";
        if (strchr("/\\", name->str[i]))
            return "an encoded slash or a backslash";
        if (strchr(";?#", name->str[i]))
            return "a character at which some servers end the path";
        if (is_escape(name->str + i))
            return "an escape within an escape";
    }
    if (name->len > 0 && name->str[name->len - 1] == ' ')
        return "a segment that ends in a space";
    if (name->len > 0 && name->str[name->len - 1] == '.' && !sbx_text_is_one_of(name->str, ". .."))
        return "a segment that ends in a dot";
    return g_utf8_validate(name->str, -1, NULL) ? NULL : "bytes that are not UTF-8";
}

static char *decode(const char *segment, const char **ambiguity)
{
    GString *name = g_string_new(NULL);
    for (const char *next = segment; *next; next += is_escape(next) ? 3 : 1) {
        if (*next == '%' && !is_escape(next))
            *ambiguity = "a malformed escape";
        g_string_append_c(name, is_escape(next) ? (char)(g_ascii_xdigit_value(next[1]) << 4 |
                                                         g_ascii_xdigit_value(next[2]))
                                                : *next);
    }
    *ambiguity = *ambiguity ? *ambiguity : find_ambiguity(name);
    return g_string_free(name, FALSE);
}

static char *join(GPtrArray *segments, gboolean final_slash, const char *query)
{
    g_autofree char *inner = g_strjoinv("/", (char **)segments->pdata);
    return g_strconcat("/", inner, final_slash && *inner ? "/" : "", query, NULL);
}

void sbx_url_path_init(SbxUrlPath *path, const char *target)
{
    const char *query = target + strcspn(target, "?");
    g_autofree char *text = g_strndup(target, (gsize)(query - target));
    g_auto(GStrv) given = g_strsplit(text + (*text == '/'), "/", -1);
    g_autoptr(GPtrArray) names = sbx_strings_new();
    g_autoptr(GPtrArray) spellings = sbx_strings_new();
    gboolean final_slash = FALSE;
    path->ambiguity = *text == '/' ? NULL : "no leading slash";
    for (char **segment = given; *segment; segment++) {
        g_autofree char *name = decode(*segment, &path->ambiguity);
        final_slash = !*name || sbx_text_is_one_of(name, ". ..");
        if (!final_slash) {
            sbx_strings_add(names, name, NULL);
            sbx_strings_add(spellings, *segment, NULL);
        } else if (g_str_equal(name, "..") && names->len > 0) {
            g_ptr_array_remove_index(names, names->len - 1);
            g_ptr_array_remove_index(spellings, spellings->len - 1);
        }
    }
    path->decoded = join(names, FALSE, NULL);
    path->clean = join(spellings, final_slash, query);
}

void sbx_url_path_clear(SbxUrlPath *path)
{
    g_free(path->decoded);
    g_free(path->clean);
}

static char **split(const char *path, gboolean any_case)
{
    gboolean folds = any_case && g_utf8_validate(path, -1, NULL);
    g_autofree char *text = folds ? g_utf8_casefold(path, -1) : g_utf8_make_valid(path, -1);
    return g_strsplit(text + 1, "/", -1);
}

gboolean sbx_url_path_matches(const char *glob, const char *path, gboolean any_case)
{
    g_auto(GStrv) parts = split(glob, any_case);
    g_auto(GStrv) names = split(path, any_case);
    char **part = parts;
    char **name = names;
    char **resume_part = NULL;
    char **resume_name = NULL;
    while (*name) {
        if (g_strcmp0(*part, "**") == 0) {
            resume_part = ++part;
            resume_name = name;
        } else if (*part && g_pattern_match_simple(*part, *name)) {
            part++;
            name++;
        } else if (resume_part) {
            part = resume_part;
            name = ++resume_name;
        } else {
            return FALSE;
        }
    }
    while (g_strcmp0(*part, "**") == 0)
        part++;
    return !*part;
}

/* Reads an env file as Docker Compose does. No error quotes the file, which often holds secrets. */
#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "state/variables.h"

#define BLANKS " \t"
#define LETTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_"

enum {
    NESTING_MAX = 16
};

/* The file's own earlier lines come before the caller's variables. */
static const char *look_up(const GPtrArray *found, const char *name)
{
    const char *own = g_environ_getenv((char **)found->pdata, name);
    return own ? own : g_getenv(name);
}

static char *take_name(const char **next)
{
    gsize length = g_ascii_isdigit(**next) ? 0 : strspn(*next, LETTERS);
    *next += length;
    return length > 0 ? g_strndup(*next - length, length) : NULL;
}

static gboolean expand(const GPtrArray *found, const char **next, guint depth, GString *value,
                       GError **error);

/* `next` is just past "${". A NULL `value` only skips the text, as for a default that is not
 * needed. */
static gboolean expand_braces(const GPtrArray *found, const char **next, guint depth,
                              GString *value, GError **error)
{
    g_autofree char *name = take_name(next);
    gboolean needs_text = **next == ':';
    *next += needs_text;
    char operation = **next;
    if (!name || !operation || !strchr(needs_text ? "-+?" : "-+?}", operation) ||
        depth == NESTING_MAX)
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "a '${' begins no ${NAME}; to keep a '$', put the value in single quotes");
    const char *known = look_up(found, name);
    gboolean is_set = known && (*known || !needs_text);
    if (value && operation == '?' && !is_set)
        return sbx_fail(error, SBX_ERROR_INVALID, "it needs the variable %s, which has no value",
                        name);
    if (value && is_set && operation != '+')
        g_string_append(value, known);
    ++*next;
    gboolean takes_rest = operation == '+' ? is_set : operation == '-' && !is_set;
    return operation == '}' || expand(found, next, depth + 1, takes_rest ? value : NULL, error);
}

/* Up to the text's end or, within braces, to the '}'. */
static gboolean expand(const GPtrArray *found, const char **next, guint depth, GString *value,
                       GError **error)
{
    while (**next && (depth == 0 || **next != '}')) {
        char character = *(*next)++;
        g_autofree char *name = character == '$' ? take_name(next) : NULL;
        if (!name && character == '$' && **next == '{') {
            ++*next;
            if (!expand_braces(found, next, depth, value, error))
                return FALSE;
        } else if (!name) {
            *next += character == '$' && **next == '$';
            if (value)
                g_string_append_c(value, character);
        } else if (value && look_up(found, name)) {
            g_string_append(value, look_up(found, name));
        }
        if (value && value->len >= SBX_STRING_MAX)
            return sbx_fail(error, SBX_ERROR_LIMIT, "the value is over the limit of %zu KiB",
                            SBX_STRING_MAX >> 10);
    }
    return depth == 0 || *(*next)++ == '}' ||
           sbx_fail(error, SBX_ERROR_INVALID, "a '${' has no '}'");
}

/* An escaped '$' becomes "$$", for the expansion that follows. */
static char *take_quoted(const char **next, GError **error)
{
    static const char letters[] = "abfnrtv\\\"";
    const char quote = *(*next)++;
    g_autoptr(GString) text = g_string_new(NULL);
    for (; **next && **next != quote; ++*next) {
        int escaped = **next == '\\' ? (*next)[1] : '\0';
        const char *letter = escaped && quote == '"' ? strchr(letters, escaped) : NULL;
        if (letter)
            g_string_append_c(text, "\a\b\f\n\r\t\v\\\""[letter - letters]);
        else if (escaped == '$' && quote == '"')
            g_string_append(text, "$$");
        else if (escaped == quote)
            g_string_append_c(text, quote);
        else
            g_string_append_len(text, *next, escaped ? 2 : 1);
        *next += escaped != '\0';
    }
    if (**next != quote) {
        sbx_error_set(error, SBX_ERROR_INVALID, "the value's quote is not closed");
        return NULL;
    }
    *next += 1 + strspn(*next + 1, BLANKS);
    if (**next && !strchr("#\n", **next)) {
        sbx_error_set(error, SBX_ERROR_INVALID, "only a comment can follow the closing quote");
        return NULL;
    }
    return g_string_free(g_steal_pointer(&text), FALSE);
}

/* A '#' begins a comment only after a blank. */
static char *take_unquoted(const char **next)
{
    const char *start = *next;
    while (**next && **next != '\n' && !(**next == '#' && strchr(BLANKS, (*next)[-1])))
        ++*next;
    return g_strchomp(g_strndup(start, (gsize)(*next - start)));
}

static gboolean read_value(GPtrArray *found, const char *name, const char **next, GError **error)
{
    *next += strspn(*next, BLANKS);
    char first = **next;
    g_autofree char *text =
        first == '"' || first == '\'' ? take_quoted(next, error) : take_unquoted(next);
    if (!text || first == '\'')
        return text && sbx_variables_set(found, name, text, error);
    g_autoptr(GString) value = g_string_new(NULL);
    return expand(found, &(const char *){text}, 0, value, error) &&
           sbx_variables_set(found, name, value->str, error);
}

/* Leaves `next` on the statement's last line. */
static gboolean read_statement(GPtrArray *found, const char **next, GError **error)
{
    *next += strspn(*next, BLANKS);
    if (!**next || strchr("#\n", **next))
        return TRUE;
    if (strncmp(*next, "export ", strlen("export ")) == 0 ||
        strncmp(*next, "export\t", strlen("export\t")) == 0)
        *next += strlen("export") + strspn(*next + strlen("export"), BLANKS);
    g_autofree char *name = g_strndup(*next, strspn(*next, LETTERS ".-"));
    *next += strlen(name) + strspn(*next + strlen(name), BLANKS);
    gboolean has_value = **next == '=' || (**next == ':' && strchr(BLANKS "\n", (*next)[1]));
    if (!sbx_text_check_variable_name(name, NULL) ||
        (!has_value && **next && !strchr("#\n", **next)))
        return sbx_fail(error, SBX_ERROR_INVALID, "expected NAME=VALUE or NAME");
    *next += has_value;
    return has_value ? read_value(found, name, next, error)
                     : sbx_variables_set(found, name, NULL, error);
}

gboolean sbx_variables_read_file(GPtrArray *variables, const char *path, GError **error)
{
    if (!sbx_check_given(path, "the path", error))
        return FALSE;
    g_autofree char *saved = sbx_file_read_text(path, SBX_STRINGS_MAX, error);
    if (!saved)
        return FALSE;
    g_auto(GStrv) lines = g_regex_split_simple("\\r\\n?", saved, G_REGEX_RAW, 0);
    g_autofree char *text = g_strjoinv("\n", lines);
    g_autoptr(GPtrArray) found = sbx_strings_new();
    guint number = 1;
    for (const char *line = text; *line;) {
        const char *end = line;
        if (!read_statement(found, &end, error))
            return sbx_fail_prefix(error, "%s, line %u", path, number);
        end += strcspn(end, "\n");
        for (end += *end != '\0'; line < end; line++)
            number += *line == '\n';
    }
    sbx_variables_merge(variables, found);
    return TRUE;
}

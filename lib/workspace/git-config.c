#include "workspace/git-config.h"

#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"

#define CONFIG_MAX ((gsize)16 << 20)

enum {
    /* Each key repeats its section's name, of which only the beginning matters to us. */
    SECTION_MAX = 64
};

typedef struct {
    const char *next;
    const char *end;
} Reader;

/* The file's end reads as the end of a line. */
static char take(Reader *reader)
{
    if (reader->next == reader->end)
        return '\n';
    reader->next += reader->next[0] == '\r' && reader->next[1] == '\n';
    return *reader->next++;
}

static void skip_line(Reader *reader)
{
    while (take(reader) != '\n') {
    }
}

static gboolean is_blank(char character)
{
    return character == ' ' || character == '\t' || character == '\r';
}

/* Returns the character that ended the name and the blanks after it. */
static char take_name(Reader *reader, GString *name)
{
    char character = take(reader);
    for (; g_ascii_isalnum(character) || character == '-' || character == '.';
         character = take(reader))
        g_string_append_c(name, g_ascii_tolower(character));
    while (is_blank(character))
        character = take(reader);
    return character;
}

static void take_section(Reader *reader, GString *section)
{
    if (take_name(reader, g_string_truncate(section, 0)) == '"') {
        g_string_append_c(section, '.');
        for (char character; (character = take(reader)) != '"' && character != '\n';)
            g_string_append_c(section, character == '\\' ? take(reader) : character);
        reader->next += *reader->next == ']';
    }
    g_string_truncate(section, MIN(section->len, SECTION_MAX));
}

static char unescape(char letter)
{
    return (char)(letter == 'n' ? '\n' : letter == 't' ? '\t' : letter == 'b' ? '\b' : letter);
}

static char *take_value(Reader *reader)
{
    GString *value = g_string_new(NULL);
    gsize kept = 0; /* without the blanks at its end */
    gboolean is_quoted = FALSE;
    for (char character; (character = take(reader)) != '\n';) {
        if (!is_quoted && (character == '#' || character == ';')) {
            skip_line(reader);
            break;
        }
        if (!is_quoted && is_blank(character)) {
            g_string_append_len(value, &character, value->len > 0);
            continue;
        }
        if (character == '"') {
            is_quoted = !is_quoted;
        } else if (character != '\\') {
            g_string_append_c(value, character);
        } else if ((character = take(reader)) != '\n') {
            g_string_append_c(value, unescape(character));
        }
        kept = value->len;
    }
    return g_string_free(g_string_truncate(value, kept), FALSE);
}

/* git refuses a file with a fault, so what is made of the rest of one does not matter. */
static void parse(Reader *reader, GPtrArray *pairs)
{
    g_autoptr(GString) section = g_string_new(NULL);
    g_autoptr(GString) key = g_string_new(NULL);
    while (reader->next < reader->end) {
        if (g_ascii_isalpha(*reader->next)) {
            g_string_append_c(g_string_assign(key, section->str), '.');
            char *value = take_name(reader, key) == '=' ? take_value(reader) : NULL;
            if (value)
                sbx_strings_add(pairs, key->str, value, NULL);
            g_free(value);
            continue;
        }
        char character = take(reader);
        if (character == '[')
            take_section(reader, section);
        else if (character == '#' || character == ';')
            skip_line(reader);
    }
}

GPtrArray *sbx_git_config_read(const char *path, GError **error)
{
    struct stat info;
    if (stat(path, &info) == 0 && (gsize)info.st_size > CONFIG_MAX) {
        sbx_error_set(error, SBX_ERROR_LIMIT, "%s is over the limit of %zu MiB", path,
                      CONFIG_MAX >> 20);
        return NULL;
    }
    gsize size = 0;
    g_autofree char *text = sbx_file_read_regular(path, CONFIG_MAX, &size);
    GPtrArray *pairs = sbx_strings_new();
    if (text)
        parse(&(Reader){text, text + size}, pairs);
    return pairs;
}

char *sbx_git_config_dup_value(const char *path, const char *key)
{
    g_autoptr(GPtrArray) pairs = sbx_git_config_read(path, NULL);
    for (guint i = pairs ? pairs->len : 0; i > 0; i -= 2)
        if (g_str_equal(pairs->pdata[i - 2], key))
            return g_strdup(pairs->pdata[i - 1]);
    return NULL;
}

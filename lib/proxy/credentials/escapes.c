#include "proxy/credentials/escapes.h"

#include <string.h>

enum {
    /* What a quote has before it in JSON within JSON within JSON. */
    BACKSLASHES_MAX = 7
};

/* Does what sbx_escapes_measure() does, for one spelling in either case. */
static gsize measure_spelling(const char *spelling, const char *text, gsize size)
{
    gsize length = strlen(spelling);
    return g_ascii_strncasecmp(spelling, text, MIN(length, size)) == 0 ? length : 0;
}

static gsize measure_backslashed(guchar mark, const char *text, gsize size)
{
    gsize count = 0;
    while (count < MIN(size, BACKSLASHES_MAX) && text[count] == '\\')
        count++;
    if (count == size)
        return size + 1;
    char code[8];
    g_snprintf(code, sizeof code, "u%04x", mark);
    gsize coded = measure_spelling(code, text + count, size - count);
    if (coded || mark == '\\')
        return count + coded;
    return (guchar)text[count] == mark ? count + 1 : 0;
}

static gsize measure_coded(guchar mark, const char *text, gsize size)
{
    char spellings[][8] = {"", "", "", "", "", ""};
    g_snprintf(spellings[0], sizeof *spellings, "%%25%02x", mark);
    g_snprintf(spellings[1], sizeof *spellings, "%%%02x", mark);
    g_snprintf(spellings[2], sizeof *spellings, "&#x%02x;", mark);
    g_snprintf(spellings[3], sizeof *spellings, "&#%u;", mark);
    g_snprintf(spellings[4], sizeof *spellings, "&#%03u;", mark);
    g_autofree char *named = g_markup_escape_text((char[]){(char)(mark & 0x7f), 0}, 1);
    g_strlcpy(spellings[5], *named == '&' ? named : "", sizeof *spellings);
    gsize found = 0;
    for (gsize i = 0; !found && i < G_N_ELEMENTS(spellings); i++)
        found = measure_spelling(spellings[i], text, size);
    return found;
}

gsize sbx_escapes_measure(const char *value, const char *text, gsize size)
{
    gsize at = 0;
    for (; *value && at < size; value++) {
        gsize found = 0;
        if (!g_ascii_isalnum(*value) && text[at] == '\\')
            found = measure_backslashed((guchar)*value, text + at, size - at);
        else if (!g_ascii_isalnum(*value) && (text[at] == '%' || text[at] == '&'))
            found = measure_coded((guchar)*value, text + at, size - at);
        if (!found && text[at] != *value && !(text[at] == '+' && *value == ' '))
            return 0;
        at += MAX(found, 1);
    }
    return *value ? size + 1 : at;
}

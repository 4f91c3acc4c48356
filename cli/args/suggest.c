#include "args/suggest.h"

#include <string.h>

enum {
    WORD_MAX = 32,
    ABBREVIATION_MIN = 3
};

/* A slip is a letter that is added, dropped, changed, or swapped with its neighbour. */
static gsize count_slips(const char *given, const char *known)
{
    gsize rows = strlen(given);
    gsize columns = strlen(known);
    gsize slips[WORD_MAX + 1][WORD_MAX + 1] = {0};
    for (gsize i = 0; i <= rows; i++) {
        for (gsize j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                slips[i][j] = i + j;
                continue;
            }
            gsize changed = slips[i - 1][j - 1] + (g_ascii_tolower(given[i - 1]) != known[j - 1]);
            slips[i][j] = MIN(changed, MIN(slips[i - 1][j], slips[i][j - 1]) + 1);
            if (i > 1 && j > 1 && given[i - 1] == known[j - 2] && given[i - 2] == known[j - 1])
                slips[i][j] = MIN(slips[i][j], slips[i - 2][j - 2] + 1);
        }
    }
    return slips[rows][columns];
}

void suggestion_consider(Suggestion *suggestion, const char *known)
{
    gsize length = strlen(suggestion->given);
    if (length > WORD_MAX || strlen(known) > WORD_MAX)
        return;
    gsize distance = count_slips(suggestion->given, known);
    gboolean is_near = distance <= MAX(1, length / 3) ||
                       (length >= ABBREVIATION_MIN && g_str_has_prefix(known, suggestion->given));
    if (is_near && (!suggestion->nearest || distance < suggestion->distance))
        *suggestion = (Suggestion){suggestion->given, known, distance};
}

char *suggestion_print(const Suggestion *suggestion, const char *prefix)
{
    return suggestion->nearest
               ? g_strdup_printf(" (did you mean '%s%s'?)", prefix, suggestion->nearest)
               : g_strdup("");
}

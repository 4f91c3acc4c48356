/* "Did you mean", for a mistyped word. */
#pragma once

#include <glib.h>

typedef struct {
    const char *given;
    const char *nearest; /* NULL while no known word is near enough */
    gsize distance;
} Suggestion;

/* `known` must outlive the suggestion. */
void suggestion_consider(Suggestion *suggestion, const char *known);

/* " (did you mean 'PREFIXNEAREST'?)", or an empty text. */
char *suggestion_print(const Suggestion *suggestion, const char *prefix);

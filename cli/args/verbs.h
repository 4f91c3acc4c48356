/* Commands that have verbs of one or two words. */
#pragma once

#include "cli.h"

/* The call's verb, if it is used rightly. Otherwise it says what is wrong, and sets `status`. */
const Verb *find_verb(const Call *call, int *status);
/* Runs it, with no scope. */
int run_verb(Call *call);
guint count_words(const Verb *verb);
gboolean verb_takes(const Verb *verb, const char *option);

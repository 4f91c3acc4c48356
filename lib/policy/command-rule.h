/* Matches rules such as "git push *" against commands. A final " *" also matches nothing. */
#pragma once

#include "policy/shell.h"

/* Against the words from `first` on, exactly as they were typed. For rules that allow. */
gboolean sbx_command_matches(const GPtrArray *words, guint first, const char *rule);

typedef enum {
    SBX_RESEMBLES_NOT,
    SBX_RESEMBLES_MAYBE, /* depending on what the shell expands */
    SBX_RESEMBLES_SURELY,
} SbxResemblance;

/* This is for rules that deny or ask. It also compares without the program's folder, and without
 * options that come before a subcommand. */
SbxResemblance sbx_command_resembles(const GPtrArray *words, const char *rule);

gboolean sbx_command_text_matches(const char *text, const char *rule);

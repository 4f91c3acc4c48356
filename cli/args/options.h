/* The command line. Options have no abbreviations, so adding one breaks no script. */
#pragma once

#include "cli.h"

extern const Option format_options[];

/* The command's options and then the common ones. NULL past the last. */
const Option *nth_option(const Command *command, guint index);
/* Finds an option by its name, or by its letter if `name` is NULL. */
const Option *find_option(const Command *command, const char *name, char letter);

/* Prints what is wrong, if anything. */
gboolean options_parse(Call *call, const char *const *arguments);
void options_print_help(const Command *command);

gboolean has_option(const Call *call, const char *name);
guint count_option(const Call *call, const char *name);
/* The last one given, or NULL. */
const char *option_value(const Call *call, const char *name);
gboolean wants_json(const Call *call);

const char *operand(const Call *call, guint index);

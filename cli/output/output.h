/* Data goes to standard output, and all else to standard error. */
#pragma once

#include "cli.h"

/* Prints one escaped line on standard error. */
void say(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* These print, and return the exit status, which is never 0. */
int usage_error(const Call *call, const char *format, ...) G_GNUC_PRINTF(2, 3);
int failure(const Call *call, const SbxError *error);

/* Shows the client's progress and notices, and keeps its denials and its summary for
 * print_denials(). */
void show_events(const Call *call);
void end_progress(void);
void show_trace(void);
void print_denials(void);

gboolean may_ask(const Call *call);
/* Asks on a terminal. Without one, or with --force or --no-input, the answer is yes. */
gboolean confirm(const Call *call, const char *question);

/* Takes the text that the library returned. */
JsonNode *take_json(char *text);
void print_json(JsonNode *node);

/* A member as one line: an array's elements are joined, and a missing member is empty. */
char *format_member(JsonObject *object, const char *name);

/* A line of details, unless the member is empty. Sizes and times are as in a table. */
void print_field(JsonObject *object, const char *label, const char *name, const char *suffix);

/* The JSON if the call wants that, or else that member of an object or of each row. Returns 0. */
int print_outcome(const Call *call, JsonNode *outcome, const char *member);

/* A member whose name ends in _bytes, _mib, _ms, _at or _seen is printed as people read it.
 * `columns` has a heading and a member's name for each column, and then NULL. */
void print_table(JsonArray *rows, const char *const *columns);

/* A table, or the JSON if the call wants that. */
void print_rows(const Call *call, JsonNode *rows, const char *const *columns);

/* Prints a JSON listing from the library, and frees it. If `text` is NULL, prints the error
 * instead. Returns the exit status. */
int print_listing(const Call *call, char *text, const char *const *columns, const SbxError *error);
/* Prints each member of the row that has that value for `key`. FALSE if none has. */
gboolean print_row(const Call *call, JsonArray *rows, const char *key, const char *value);

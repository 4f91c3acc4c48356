/* Takes a shell command line apart into the simple commands that it would run. It knows the
 * everyday part of the language, and says so when it meets anything else. */
#pragma once

#include <glib.h>

/* In a word's shape, these stand for what only the running shell knows. */
#define SBX_SHAPE_UNKNOWN '\x01' /* a variable, a substitution or braces */
#define SBX_SHAPE_GLOB '\x02'
#define SBX_SHAPE_HOME '\x03'

typedef struct {
    char *text; /* as typed, without its quotes */
    char *shape;
} SbxWord;

SbxWord *sbx_word_new(const char *text, const char *shape);
void sbx_word_free(SbxWord *word);
gboolean sbx_word_is_plain(const SbxWord *word);

typedef struct {
    GPtrArray *commands;  /* each an array of SbxWord, with at least one */
    const char *doubt;    /* the first thing that it could not follow, or NULL */
    gboolean assigns;     /* it sets a variable */
    gboolean redirects;   /* from or to a file other than /dev/null */
    gboolean substitutes; /* it uses a command's output */
    guint depth;
} SbxScript;

SbxScript *sbx_script_new(void);
void sbx_script_free(SbxScript *script);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxScript, sbx_script_free)

/* Adds the commands of `text`, as far as it gets. */
void sbx_script_parse(SbxScript *script, const char *text);
void sbx_script_doubt(SbxScript *script, const char *why);

/* This is in launchers.c. It adds the commands that others start, as in `sudo X` and `sh -c X`. */
void sbx_script_follow_launchers(SbxScript *script);

/* The index of the command that timeout, nice and the like would run, or 0. */
guint sbx_command_skip_harmless_launchers(const GPtrArray *words);

/* Returns the first word without its folder. */
const char *sbx_command_get_program(const GPtrArray *words);

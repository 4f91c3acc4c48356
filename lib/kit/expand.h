/* A kit's arguments, and its references: ${{ kit.args.NAME }} and ${{ kit.env.NAME }}. No I/O. */
#pragma once

#include "kit/kit.h"

gboolean sbx_has_reference(const char *text);
/* The argument's name, if the text is nothing but a reference to one. */
char *sbx_dup_lone_argument(const char *text);

typedef struct {
    const SbxKit *kit;
    JsonObject *args;       /* their values; references to any other stay */
    char *const *variables; /* or NULL, and those references stay */
    GHashTable
        *spellings;   /* if given, it gets the lone references that became numbers or booleans */
    gboolean guesses; /* a variable that only the image could tell becomes "/NAME" */
    gboolean allows_references; /* in the values, as when a set passes its own on */
} SbxExpansion;

JsonObject *sbx_expand_descriptor(const SbxExpansion *with, GError **error);

/* These are in args.c. */
gboolean sbx_args_validate(const SbxKit *kit, GError **error);

typedef enum {
    SBX_ARGS_BUILD = 1,
    SBX_ARGS_CREATE = 2,
    SBX_ARGS_MAY_LACK = 4, /* a required one that has no value is left out */
} SbxArgsFlags;

/* `supplied` has NAME, for each kit that declares it, and STEM.NAME for one. */
JsonObject *sbx_args_bind(const SbxKit *kit, JsonObject *supplied, SbxArgsFlags flags,
                          GError **error);
gboolean sbx_args_check_supplied(const GPtrArray *kits, JsonObject *supplied, GError **error);
JsonObject *sbx_args_get_declaration(const SbxKit *kit, const char *name);

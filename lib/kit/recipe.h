/* The little that we need to know of a Dockerfile. BuildKit reads the rest. No I/O. */
#pragma once

#include "config/json.h"

/* The descriptor in its "# kit:" comment, or NULL. `line` gets the first line of that. */
char *sbx_recipe_dup_descriptor(const char *recipe, guint *line);

#define SBX_BASE_PREFIX "sbx-base-"

typedef struct {
    char *text;       /* with base N named SBX_BASE_PREFIX "N", and each line in its place */
    GPtrArray *bases; /* the images that it starts from, or copies from */
    int last_base;    /* which of those the result is built on; -1 for scratch */
} SbxRecipe;

/* `build_args` has the values for ARG. */
SbxRecipe *sbx_recipe_parse(const char *text, JsonObject *build_args, GError **error);
void sbx_recipe_free(SbxRecipe *recipe);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxRecipe, sbx_recipe_free)

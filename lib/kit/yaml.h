/* One YAML document as JSON values. It knows where each came from by its path, such as
 * capabilities[0].config.size, which stays right when the values are copied. No I/O. */
#pragma once

#include "config/json.h"

#define SBX_DESCRIPTOR_MAX ((gsize)512 << 10)

typedef struct {
    JsonObject *root;
    GHashTable *lines;
    GHashTable *spellings; /* of the scalars that were read as numbers or booleans */
} SbxYaml;

/* An error begins "NAME:LINE: ". `first_line` is the text's own in its file. */
SbxYaml *sbx_yaml_parse(const char *name, const char *text, guint first_line, GError **error);
void sbx_yaml_free(SbxYaml *yaml);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxYaml, sbx_yaml_free)

/* Returns the line of the path, or else of the nearest thing that holds it, or 0 if none is known.
 */
guint sbx_yaml_find_line(GHashTable *lines, const char *path);

char *sbx_path_of_member(const char *path, const char *name);
char *sbx_path_of_element(const char *path, guint index);

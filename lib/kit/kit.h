/* One kit: its checked descriptor, and where its content is. */
#pragma once

#include "kit/yaml.h"
#include "oci/image.h"

#define SBX_KIT_ANNOTATION "vnd.docker.sandbox.kit."
#define SBX_KIT_SOURCES "/usr/share/sandbox/kit"

typedef struct {
    char *reference; /* as given */
    char *name;      /* for errors: its file, or its reference */
    char *identity;  /* what no other kit can claim: its repository, or its path */
    char *stem;
    char *tag;              /* if that is a version */
    JsonObject *descriptor; /* of schema 3 */
    GHashTable *lines;      /* may be NULL */
    GPtrArray *warnings;
    SbxImage *image; /* once it is built */
    gboolean is_built_in;
    /* These fields are for a kit that is not built. Each may be NULL. */
    char *folder;
    char *recipe;
    JsonObject *legacy; /* of an older schema: its "image", and "config" for that */
} SbxKit;

SbxKit *sbx_kit_new(const char *reference);
void sbx_kit_free(SbxKit *kit);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxKit, sbx_kit_free)
GPtrArray *sbx_kit_list_new(void);

/* Sets the descriptor, converting an older one. */
gboolean sbx_kit_decode(SbxKit *kit, const char *text, guint first_line, GError **error);
/* Makes it the published kit that the image is. */
gboolean sbx_kit_take_image(SbxKit *kit, SbxImage *image, GError **error);
gboolean sbx_kit_is(const SbxKit *kit, const char *kind);

/* The error names the file, the line and `path`. Returns FALSE. */
gboolean sbx_kit_fail(const SbxKit *kit, const char *path, GError **error, const char *format, ...)
    G_GNUC_PRINTF(4, 5);

/* This is in source.c. `path` is a descriptor's file, or a folder that has one. Nothing is built.
 */
SbxKit *sbx_kit_read(const char *path, GError **error);
/* A file of the kit's folder, which no link may lead out of. */
char *sbx_kit_read_own_file(const SbxKit *kit, const char *relative, const char *path,
                            GError **error);

/* This is in legacy.c. */
gboolean sbx_kit_convert(SbxKit *kit, GHashTable *spellings, GError **error);

/* This is in validate.c. `spellings` has the original text of values that may turn out to be
 * strings. */
gboolean sbx_kit_validate(SbxKit *kit, GHashTable *spellings, GError **error);
/* The capabilities of a descriptor that is the kit's own, perhaps expanded. */
gboolean sbx_kit_validate_requests(const SbxKit *kit, JsonObject *descriptor, GHashTable *spellings,
                                   GError **error);

/* This is in schema.c. `schema` is an entry of kit-schema.json. A text with a reference fits any
 * scalar. */
gboolean sbx_schema_check(const SbxKit *kit, const char *schema, JsonNode *node, const char *path,
                          GHashTable *spellings, GError **error);
gboolean sbx_schema_exists(const char *schema);

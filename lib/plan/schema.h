/* Describes a struct as a table of fields. Making, freeing, loading and saving the struct all walk
 * the same table, so no field can be stored under one key and looked up under another. */
#pragma once

#include <json-glib/json-glib.h>

typedef enum {
    SBX_FIELD_BOOL,          /* gboolean */
    SBX_FIELD_NUMBER,        /* gint64 */
    SBX_FIELD_CHOICE,        /* an enum, stored as one of `names`; 0 is not stored */
    SBX_FIELD_TEXT,          /* char *, or NULL */
    SBX_FIELD_TEXTS,         /* GPtrArray *; an empty one is not stored */
    SBX_FIELD_TEXTS_OR_NULL, /* GPtrArray *, where empty and absent differ */
    SBX_FIELD_OBJECT,        /* JsonObject *, or NULL */
    SBX_FIELD_STRUCT,        /* a pointer to a `part`, or NULL */
    SBX_FIELD_STRUCTS,       /* a C array of those, stored as an object with `names` as its keys */
    SBX_FIELD_LIST,          /* GPtrArray * of `part` */
    /* A map is an array of parts that is stored as an object. A part's first member is its key. If
     * the part has a field named SBX_WHOLE_VALUE, that field is stored in place of an object. */
    SBX_FIELD_MAP,
} SbxFieldType;

#define SBX_WHOLE_VALUE "value"

typedef struct SbxSchema SbxSchema;

typedef struct {
    const char *key; /* NULL for a map's key that is not stored a second time */
    SbxFieldType type;
    guint offset;
    gboolean is_required; /* It is stored even when it is 0, and a load fails without it. */
    const SbxSchema *part;
    const char *const *names; /* ends with NULL */
} SbxSchemaField;

struct SbxSchema {
    gsize size;
    const SbxSchemaField *fields;
    gsize count;
};

#define SBX_SCHEMA(type, fields)                                                                   \
    {                                                                                              \
        sizeof(type), (fields), G_N_ELEMENTS(fields)                                               \
    }

/* Gives a zeroed struct its empty lists. */
void sbx_struct_init(const SbxSchema *schema, void *self);
void sbx_struct_clear(const SbxSchema *schema, void *self);
/* `self` is as sbx_struct_init() left it. After a failure it can still be cleared. */
gboolean sbx_struct_load(const SbxSchema *schema, void *self, JsonObject *stored, GError **error);
JsonObject *sbx_struct_save(const SbxSchema *schema, const void *self);

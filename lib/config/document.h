/* JSON that people write: comments and trailing commas are allowed, a repeated key is not, and each
 * value remembers its line. json-glib gives none of that. */
#pragma once

#include <json-glib/json-glib.h>

/* Where a value stands in the text. */
typedef struct {
    guint line;
    const char *start; /* for a member of an object, this and the line are its key's */
    const char *value;
    const char *end;
    const char *comma; /* the one that follows it, or NULL */
} SbxPlace;

typedef struct {
    JsonNode *root;
    char *text;
    GHashTable *places; /* an SbxPlace for each node */
    GArray *comments;   /* of SbxPlace */
} SbxDocument;

/* An error begins "line N: ". */
SbxDocument *sbx_document_parse(const char *text, GError **error);
void sbx_document_free(SbxDocument *document);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxDocument, sbx_document_free)

/* For what programs write: of a repeated key the last counts, whole numbers stay whole, and what no
 * C string can hold becomes U+FFFD. json-glib 1.6 leaks on bad input, and has no limit on depth. */
JsonNode *sbx_document_parse_plain(const char *text, GError **error);

/* For a member of an object, this returns the line of its key. */
guint sbx_document_get_line(const SbxDocument *document, const JsonNode *node);
const SbxPlace *sbx_document_get_place(const SbxDocument *document, const JsonNode *node);

/* These are in document-edit.c. They change the text, and leave every other byte of it as it was.
 */

/* Adds what the object lacks of `from`, at any depth and in arrays of texts. */
char *sbx_document_fill(const SbxDocument *document, JsonObject *from);

/* Takes out all comments, and the members whose nodes are in the set. */
char *sbx_document_strip(const SbxDocument *document, GHashTable *members);

/* Turns srt's and Claude Code's settings into rules. No I/O. */
#pragma once

#include "config/document.h"
#include "policy/keys.h"
#include "policy/policy.h"

typedef struct {
    const SbxPolicy *policy;
    const char *name; /* of the file */
    SbxScope scope;
    const char *base; /* where its relative paths start */
    GPtrArray *rules; /* gets the result */
    /* Set while it is read: */
    const SbxDocument *document;
    gboolean is_srt;
} SbxImport;

/* What holds for Claude Code where no file says otherwise. */
void sbx_import_claude_defaults(GPtrArray *rules);

gboolean sbx_import_settings(SbxImport *import, const char *text, GError **error);

/* The readers of a file's parts use these. Each error gets the node's line. */
SbxRule *sbx_import_add(SbxImport *import, JsonNode *node, int kind, const char *value,
                        GError **error);
gboolean sbx_import_fail(const SbxImport *import, JsonNode *node, GError **error,
                         const char *format, ...) G_GNUC_PRINTF(4, 5);

/* Records what has no effect, and returns TRUE. Unless `quiet`, each launch names it. */
gboolean sbx_import_leave_out(SbxImport *import, JsonNode *node, const char *path, const char *why,
                              gboolean quiet);

/* A domain in those programs' spelling, where *.NAME is any depth. */
gboolean sbx_import_domain(SbxImport *import, JsonNode *node, int kind, const char *domain,
                           GError **error);

/* Names each key of the object that the table lacks. */
gboolean sbx_import_section(SbxImport *import, JsonNode *node, const SbxKey *table,
                            const char *path, GError **error);

/* This is in access-rules.c. It reads one entry of a list of SBX_ENTRY_IS_FILE_RULES or
 * SBX_ENTRY_IS_HOST_RULES. */
gboolean sbx_import_access_rule(SbxImport *import, JsonNode *node, const SbxKey *key,
                                const char *path, GError **error);

/* This is in permissions.c. It reads one entry, such as "Bash(git push *)". `kind` is what the
 * entry means for commands. */
gboolean sbx_import_permission(SbxImport *import, JsonNode *node, int kind, GError **error);

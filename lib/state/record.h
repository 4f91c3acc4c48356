/* sandbox.json: everything that was decided about a sandbox. */
#pragma once

#include "config/json.h"
#include "state/spec.h"

#define SBX_FILE_RECORD "sandbox.json"

typedef struct {
    SbxSpec *spec; /* only its preset and mode may be unset */
    char *id;
    gint64 created_at; /* Unix seconds */
    gboolean ephemeral;
    /* Of a VM: */
    char *image_reference;
    char *image; /* digests */
    char *kernel;
    GPtrArray *disks;
    JsonObject *kits; /* as given, and as resolved; NULL without any */
    /* Of a process sandbox: */
    char *search_path;
} SbxRecord;

SbxRecord *sbx_record_load(const char *folder, GError **error);
gboolean sbx_record_save(const SbxRecord *record, const char *folder, GError **error);
/* Into a folder that nobody uses yet, and without waiting for the disk. */
gboolean sbx_record_save_first(const SbxRecord *record, const char *folder, GError **error);
void sbx_record_free(SbxRecord *record);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxRecord, sbx_record_free)

/* These add the members that are the same on disk and in descriptions. */
void sbx_record_describe_basics(const SbxRecord *record, JsonObject *object);
void sbx_record_describe_access(const SbxRecord *record, JsonObject *object);

/* Throwaway sandboxes share a record, which outlasts them: "wrap" or "proxy". */
char *sbx_record_dup_audit_folder(const SbxRecord *record, const SbxPaths *paths);

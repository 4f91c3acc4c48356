/* The record is sandbox.json: everything that was decided about a sandbox that exists. */
#pragma once

#include "plan/plan.h"
#include "state/spec.h"
#include "workspace/worktree.h"

#define SBX_FILE_RECORD "sandbox.json"

typedef struct {
    SbxOptions *options; /* Only its preset and mode may be unset. */
    SbxPlan *plan;       /* That of a wrap or a proxy is empty. */
    SbxWorktree *git;    /* NULL unless it has a private git folder or a clone */
    char *id;
    gint64 created_at; /* Unix seconds */
    gboolean ephemeral;
    /* These fields are for a VM. */
    char *image_reference;
    char *image; /* digests */
    char *kernel;
    GPtrArray *disks;
    JsonObject *kits; /* as given, and as resolved; NULL without any */
    /* These fields are for a process sandbox. */
    char *search_path;
} SbxRecord;

/* Takes the options. */
SbxRecord *sbx_record_new(SbxOptions *options);
SbxRecord *sbx_record_load(const char *folder, GError **error);
/* Loads those of all a home's sandboxes. With `needs_all`, one that cannot be read is an error. */
GPtrArray *sbx_records_load(const char *state, gboolean needs_all, GError **error);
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

/* Whether the sandbox's root has only a container's powers. */
gboolean sbx_record_is_unprivileged(const SbxRecord *record);
gboolean sbx_record_has_private_git(const SbxRecord *record);
/* Returns the folder that the sandbox was made for, or NULL. */
const char *sbx_record_get_origin(const SbxRecord *record);

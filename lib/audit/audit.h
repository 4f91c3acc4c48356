/* Writes the audit record.
 *
 * A record's folder holds its main chain, from which nothing goes for 30 days. So that a sandbox
 * cannot fill the disk, each writer has an allowance there. What is past the allowance goes to an
 * overflow chain of the writer's own, in a subfolder, which keeps only its newest part. */
#pragma once

#include "audit/chain.h"
#include "base/paths.h"

#define SBX_AUDIT_OVERFLOW "overflow-"

enum {
    SBX_AUDIT_KEPT_SECONDS = 30 * 24 * 3600,
    /* A flush on the proxy's thread waits this long for the lock. After that, its records are
     * written later. */
    SBX_AUDIT_BRIEF_MS = 20,
    SBX_AUDIT_PATIENT_MS = 10000,
};

typedef struct SbxAudit SbxAudit;

/* `max_size` is in bytes. `notify` is told once if records cannot be stored. */
SbxAudit *sbx_audit_new(const SbxPaths *paths, const char *folder, const char *sandbox,
                        guint64 max_size, void (*notify)(const char *text));
void sbx_audit_free(SbxAudit *audit);

/* Names and values in turn, up to a NULL name. A NULL value is left out, and any bytes are made
 * safe to print. Records are written and sent to subscribers within 50 ms. */
void sbx_audit_add(SbxAudit *audit, const char *type, ...) G_GNUC_NULL_TERMINATED;
/* `patience_ms` is how long it waits for another program's lock. */
void sbx_audit_flush(SbxAudit *audit, guint patience_ms);

/* Where each subscriber has a listening socket. A writer connects, sends lines and closes. */
char *sbx_audit_subscribers_path(const SbxPaths *paths);

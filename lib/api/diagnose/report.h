/* Checks of the host. Each adds rows to a report, with the command that mends its fault. */
#pragma once

#include "client/client.h"
#include "config/json.h"
#include "vm/bootstrap.h"

typedef struct {
    SbxClient *client;
    SbxCancel *cancel;
    JsonArray *rows;
    guint failures;
} SbxDiagnosis;

/* `status` is "pass", "warn" or "fail". */
void sbx_diagnosis_add(SbxDiagnosis *report, const char *name, const char *status,
                       const char *message, const char *fix);

/* Passes with `good` unless there is an error, which it frees. Without a `fix`, the row has the
 * command that the error advises. */
gboolean sbx_diagnosis_judge(SbxDiagnosis *report, const char *name, GError **error,
                             const char *good, const char *fix);

SbxWait sbx_diagnosis_wait(const SbxDiagnosis *report);

/* These are in dependencies.c. The second returns FALSE if VMs are not installed at all. */
void sbx_diagnose_dependencies(SbxDiagnosis *report);
gboolean sbx_diagnose_vm_dependencies(SbxDiagnosis *report);

/* These are in kernel.c. */
void sbx_diagnose_jails(SbxDiagnosis *report);
void sbx_diagnose_tun(SbxDiagnosis *report);

/* These are in home.c. The first returns NULL for bad settings, and the second if the default image
 * has not been built. */
SbxSettings *sbx_diagnose_home(SbxDiagnosis *report);
SbxBootImage *sbx_diagnose_store(SbxDiagnosis *report);
void sbx_diagnose_sandboxes(SbxDiagnosis *report);

/* These are in trials.c. `image` is NULL if nothing can be booted. */
void sbx_diagnose_process_sandbox(SbxDiagnosis *report);
void sbx_diagnose_libvirt(SbxDiagnosis *report);
void sbx_diagnose_kvm(SbxDiagnosis *report, const SbxSettings *settings, const SbxBootImage *image);
void sbx_diagnose_vm(SbxDiagnosis *report);

/* Whether KVM is of use. /dev/kvm can open on a host where no kernel runs under it, so only a real
 * boot counts. */
#pragma once

#include "base/paths.h"
#include "base/wait.h"

/* Why KVM is not used. The same cause always gives the same reason. */
typedef struct {
    char *reason;
    char *remedy; /* a shell command, or a comment where no command helps */
} SbxKvmProblem;

SbxKvmProblem *sbx_kvm_problem_new(const char *reason, const char *remedy);
void sbx_kvm_problem_free(SbxKvmProblem *problem);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxKvmProblem, sbx_kvm_problem_free)

/* Returns NULL if /dev/kvm opens. */
SbxKvmProblem *sbx_kvm_check_device(void);

/* Returns FALSE if no verdict holds any longer. Otherwise it sets `problem`, or leaves it NULL. */
gboolean sbx_kvm_recall(const SbxPaths *paths, SbxKvmProblem **problem);
void sbx_kvm_forget(const SbxPaths *paths);

/* Boots a test kernel and keeps the verdict. An error is about the host, and not about KVM. */
gboolean sbx_kvm_probe(const SbxPaths *paths, const char *kernel, SbxWait wait,
                       SbxKvmProblem **problem, GError **error);

#include "vm/accel.h"

#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "vm/host-cache.h"
#include "vm/kvm.h"

static const char *word_remedy(const SbxKvmProblem *problem)
{
    return problem->remedy + strspn(problem->remedy, "# ");
}

/* `problem` is NULL once KVM works, so that a reason which comes back is news again. */
static void announce(const SbxPaths *paths, const SbxKvmProblem *problem,
                     const SbxReporter *reporter)
{
    g_autofree char *path = g_build_filename(paths->state, "tcg-announced", NULL);
    g_autofree char *said = sbx_file_read(path, 1 << 16, NULL, NULL);
    if (said && !problem)
        unlink(path);
    if (!problem || g_strcmp0(said, problem->reason) == 0)
        return;
    sbx_dir_make(paths->state, 0700, NULL);
    sbx_file_write(path, problem->reason, -1, 0600, NULL);
    sbx_report_printf(reporter,
                      "VMs use software emulation (TCG), which is slower than KVM and isolates "
                      "less. The reason: %s. The remedy: %s",
                      problem->reason, word_remedy(problem));
}

gboolean sbx_accel_choose(const SbxPaths *paths, const SbxSettings *settings, const char *kernel,
                          const SbxReporter *reporter, SbxCancel *cancel, SbxAccel *accel,
                          GError **error)
{
    const char *wanted = sbx_settings_get(settings, SBX_SETTING_ACCEL);
    g_autofree char *reset = sbx_settings_advise_reset(settings, SBX_SETTING_ACCEL);
    g_autoptr(SbxKvmProblem) problem =
        g_str_equal(wanted, "tcg") ? sbx_kvm_problem_new("the setting vm.accel is tcg", reset)
                                   : sbx_kvm_check_device();
    if (problem && g_str_equal(wanted, "kvm"))
        return sbx_fail(error, SBX_ERROR_HOST,
                        "vm.accel is kvm, but KVM does not work: %s. `%s` allows emulation. The "
                        "remedy for KVM: %s",
                        problem->reason, reset, word_remedy(problem));
    if (!problem && g_str_equal(wanted, "auto") && !sbx_kvm_recall(paths, &problem)) {
        sbx_report_progress(reporter, "Checking this host", "booting a test kernel under KVM");
        if (!sbx_kvm_probe(paths, kernel,
                           sbx_settings_wait(settings, SBX_SETTING_TIMEOUT_BOOT, cancel), &problem,
                           error))
            return FALSE;
    }
    *accel = problem ? SBX_ACCEL_TCG : SBX_ACCEL_KVM;
    if (!sbx_capabilities_ensure(
            paths, *accel, sbx_settings_wait(settings, SBX_SETTING_TIMEOUT_BUILD, cancel), error))
        return FALSE;
    announce(paths, problem, reporter);
    return TRUE;
}

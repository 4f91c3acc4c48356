/* The order of the checks. One that would only repeat an earlier fault is left out. */
#include "api/diagnose/report.h"
#include "base/error.h"

static void check_vms(SbxDiagnosis *report, const SbxSettings *settings, gboolean is_sound)
{
    guint earlier = report->failures;
    if (!sbx_diagnose_vm_dependencies(report))
        return;
    sbx_diagnose_tun(report);
    g_autoptr(SbxBootImage) image = sbx_diagnose_store(report);
    if (is_sound && report->failures == earlier)
        sbx_diagnose_libvirt(report);
    sbx_diagnose_kvm(report, settings, is_sound && report->failures == earlier ? image : NULL);
    if (is_sound && report->failures == earlier && image)
        sbx_diagnose_vm(report);
}

char *sbx_client_diagnose(SbxClient *client, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(JsonArray) rows = json_array_new();
    SbxDiagnosis report = {client, cancel, rows};
    sbx_diagnose_dependencies(&report);
    sbx_diagnose_jails(&report);
    g_autoptr(SbxSettings) settings = sbx_diagnose_home(&report);
    gboolean is_sound = report.failures == 0;
    if (is_sound)
        sbx_diagnose_process_sandbox(&report);
    check_vms(&report, settings, is_sound);
    sbx_diagnose_sandboxes(&report);
    return sbx_wait_check(sbx_wait_unlimited(cancel), error) ? sbx_json_print_array(rows) : NULL;
}

/* What the host's kernel lets an ordinary user do. */
#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>

#include "api/diagnose/report.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/host.h"
#include "base/text.h"
#include "jail/enter.h"

#define APPARMOR_PROFILE "/etc/apparmor.d/libsandbox-bwrap"
#define APPARMOR_SCRIPT "sbx-apparmor"

static void check_wsl(SbxDiagnosis *report)
{
    int version = sbx_host_get_wsl_version();
    if (version == 1)
        sbx_diagnosis_add(report, "WSL", "fail", "WSL 1 has no Linux kernel",
                          "# in Windows, run: wsl --set-version DISTRIBUTION 2");
    else if (version == 2)
        sbx_diagnosis_add(report, "WSL", "pass", "WSL 2; projects outside /mnt are much quicker",
                          NULL);
}

static char *apparmor_fix(void)
{
    g_autofree char *script = sbx_find_helper(APPARMOR_SCRIPT, NULL);
    g_autofree char *quoted = g_shell_quote(script ? script : APPARMOR_SCRIPT);
    return g_strdup_printf("sudo %s install", quoted);
}

/* An outdated profile can break the system's bubblewrap, and an outdated copy lacks its fixes. */
static void check_apparmor(SbxDiagnosis *report)
{
    if (access(APPARMOR_PROFILE, F_OK) < 0 && access(SBX_PROFILED_BWRAP, F_OK) < 0)
        return;
    g_autoptr(GError) error = NULL;
    g_autofree char *script = sbx_find_helper(APPARMOR_SCRIPT, &error);
    g_autofree char *fix = apparmor_fix();
    if (script) {
        g_autoptr(SbxLaunch) launch = sbx_launch_new(script);
        sbx_strings_add(launch->argv, "check", NULL);
        if (!sbx_launch_run(launch, "", NULL, NULL, sbx_diagnosis_wait(report), NULL))
            sbx_error_set(&error, SBX_ERROR_HOST, "%s or %s is out of date", APPARMOR_PROFILE,
                          SBX_PROFILED_BWRAP);
    }
    sbx_diagnosis_judge(report, "AppArmor profile", &error, "it attaches to " SBX_PROFILED_BWRAP,
                        fix);
}

static gboolean has_apparmor(void)
{
    g_autofree char *state =
        sbx_file_read("/sys/module/apparmor/parameters/enabled", 8, NULL, NULL);
    return state && *state == 'Y';
}

/* Adds the likely cause to the error, and returns the fix. */
static char *explain_jail(GError **error)
{
    const char *said = (*error)->message;
    if (strstr(said, "Unknown option"))
        return sbx_host_advise_install("bubblewrap");
    if (sbx_host_has_sysctl("kernel/unprivileged_userns_clone", "0"))
        return g_strdup("sudo sysctl -w kernel.unprivileged_userns_clone=1");
    if (sbx_host_has_sysctl("user/max_user_namespaces", "0") || strstr(said, "ENOSPC"))
        return g_strdup("sudo sysctl -w user.max_user_namespaces=15000");
    if (sbx_host_has_sysctl("kernel/apparmor_restrict_unprivileged_userns", "1") ||
        (has_apparmor() && access(SBX_PROFILED_BWRAP, F_OK) < 0 && prctl(PR_GET_SECCOMP) == 0)) {
        sbx_error_add_prefix(error, "AppArmor refuses it");
        return apparmor_fix();
    }
    return g_strdup("# if this is a container or another sandbox, let it make user namespaces");
}

static gboolean check_namespaces(SbxDiagnosis *report)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(SbxLaunch) launch = sbx_bwrap_new(SBX_SECCOMP_JAIL, (const char *[]){NULL}, &error);
    if (!launch)
        return sbx_diagnosis_judge(report, "user namespaces", &error, NULL, NULL);
    /* Ubuntu's own profile lets bubblewrap make a jail, and denies it every capability inside. */
    sbx_strings_add(launch->argv, "--cap-add", "CAP_SYS_CHROOT", "chroot", "/", "true", NULL);
    sbx_launch_run(launch, "bubblewrap cannot make a jail and use a capability in it", NULL, NULL,
                   sbx_diagnosis_wait(report), &error);
    g_autofree char *fix = error ? explain_jail(&error) : NULL;
    return sbx_diagnosis_judge(report, "user namespaces", &error,
                               "a jail can be made, and can use a capability", fix);
}

static void check_gateway(SbxDiagnosis *report)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(SbxLaunch) launch = sbx_bwrap_new(SBX_SECCOMP_JAIL, (const char *[]){NULL}, &error);
    g_autoptr(SbxJail) jail = launch ? sbx_jail_start(launch, (const char *[]){"sleep", "60", NULL},
                                                      sbx_diagnosis_wait(report), &error)
                                     : NULL;
    SbxNetnsSockets gateway = {-1, -1, -1};
    if (jail)
        sbx_jail_open_netns(jail, SBX_NETNS_LOOPBACK, &gateway, sbx_diagnosis_wait(report), &error);
    sbx_netns_sockets_close(&gateway);
    sbx_diagnosis_judge(
        report, "gateway", &error, "a jail's network and its nftables rules can be made",
        "sudo modprobe -a nf_tables nft_chain_nat nft_nat nft_redir nft_reject_inet");
}

void sbx_diagnose_jails(SbxDiagnosis *report)
{
    check_wsl(report);
    check_apparmor(report);
    if (check_namespaces(report))
        check_gateway(report);
}

void sbx_diagnose_tun(SbxDiagnosis *report)
{
    g_autoptr(GError) error = NULL;
    sbx_autofd int fd = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
    const char *fix = errno == EACCES ? "sudo chmod 0666 /dev/net/tun" : "sudo modprobe tun";
    if (fd < 0)
        sbx_error_set_errno(&error, "cannot open it");
    sbx_diagnosis_judge(report, "/dev/net/tun", &error, "it opens", fix);
}

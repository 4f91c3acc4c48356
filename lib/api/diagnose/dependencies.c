/* The programs, libraries and files that libsandbox takes from the host. */
#include "api/diagnose/report.h"
#include "base/arch.h"
#include "base/host.h"
#include "base/lazy.h"
#include "net/roots.h"
#include "provision/npm.h"
#include "vm/qemu.h"

static void check_file(SbxDiagnosis *report, const char *name, char *(*find)(GError **error))
{
    g_autoptr(GError) error = NULL;
    g_autofree char *path = find(&error);
    sbx_diagnosis_judge(report, name, &error, path, NULL);
}

static void check_program(SbxDiagnosis *report, const char *name, const char *package)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *path = sbx_find_program(name, package, &error);
    sbx_diagnosis_judge(report, name, &error, path, NULL);
}

static void check_library(SbxDiagnosis *report, const char *name, SbxLazy *library)
{
    g_autoptr(GError) error = NULL;
    sbx_lazy_load(library, &error);
    sbx_diagnosis_judge(report, name, &error, "it loads", NULL);
}

static void check_helpers(SbxDiagnosis *report, const char *names)
{
    g_auto(GStrv) helpers = g_strsplit(names, " ", -1);
    for (char **name = helpers; *name; name++) {
        g_autoptr(GError) error = NULL;
        g_autofree char *path = sbx_find_helper(*name, &error);
        sbx_diagnosis_judge(report, *name, &error, path,
                            "tools/start version  # in the source folder");
    }
}

/* Much works without it. */
static void check_optional(SbxDiagnosis *report, const char *name, const char *found,
                           const char *loss, const char *package)
{
    g_autofree char *fix = found ? NULL : sbx_host_advise_install(package);
    sbx_diagnosis_add(report, name, found ? "pass" : "warn", found ? found : loss, fix);
}

void sbx_diagnose_dependencies(SbxDiagnosis *report)
{
    check_program(report, "bwrap", "bubblewrap");
    check_program(report, "git", "git");
    check_library(report, "libarchive", &sbx_libarchive);
    check_library(report, "libcurl", &sbx_libcurl);
    check_library(report, "GnuTLS", &sbx_gnutls);
    g_autofree char *roots = sbx_system_roots_find(NULL);
    check_optional(report, "CA bundle", roots, "there is none, so no server's TLS is trusted",
                   "ca-certificates");
    check_helpers(report, "sbx-supervisor sbx-init sbx-keeper sbx-netns sbx-mount "
                          "sbx-secret-helper sbx-git");
}

gboolean sbx_diagnose_vm_dependencies(SbxDiagnosis *report)
{
    g_autofree char *vmm = sbx_find_helper("sbx-vmm", NULL);
    if (!vmm) {
        check_optional(report, "VM", NULL, "only process sandboxes are installed", "libsandbox-vm");
        return FALSE;
    }
    check_helpers(report, SBX_VM_HELPERS);
    check_file(report, sbx_arch.emulator, sbx_qemu_find_emulator);
    check_file(report, "libvirt driver", sbx_qemu_find_driver);
    if (sbx_arch.is_pc)
        check_file(report, "firmware", sbx_qemu_find_firmware);
    check_program(report, "qemu-img", "qemu-utils");
    check_program(report, "mke2fs", "e2fsprogs");
    check_program(report, "tar2sqfs", "squashfs-tools-ng");
    g_autofree char *npm = sbx_npm_find(NULL);
    check_optional(report, "npm", npm, "it is not installed, so no agent can be fetched", "npm");
    return TRUE;
}

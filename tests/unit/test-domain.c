#include <string.h>

#include "vm/domain.h"

/* SBX_REGENERATE=1 rewrites the golden files. */
static void check_golden(const SbxArch *arch, SbxAccel accel)
{
    g_autoptr(GPtrArray) disks = sbx_disks_new();
    sbx_disks_add(disks, "image", (const char *[]){"/store/image", NULL}, FALSE);
    sbx_disks_add(disks, "writable", (const char *[]){"/home/old", "/home/new", NULL}, TRUE);
    SbxDomain domain = {accel, .cpus = 2, .memory_mib = 1024, .disks = disks};
    g_autofree char *emulator = g_strconcat("/usr/bin/", arch->emulator, NULL);
    SbxHypervisor host = {arch, emulator, "/usr/share/qemu/qboot.rom", accel == SBX_ACCEL_KVM};
    g_autofree char *xml = sbx_domain_print(&domain, &host);
    g_autofree char *name =
        g_strdup_printf("domain-%s-%s.xml", arch->debian, sbx_accel_name(accel));
    g_autofree char *path = g_test_build_filename(G_TEST_DIST, "golden", name, NULL);
    g_autofree char *golden = NULL;
    if (g_getenv("SBX_REGENERATE"))
        g_file_set_contents(path, xml, -1, NULL);
    g_assert_true(g_file_get_contents(path, &golden, NULL, NULL));
    g_assert_cmpstr(xml, ==, golden);
    g_assert_cmpint(strstr(xml, "mitigations=off") != NULL, ==, domain.accel == SBX_ACCEL_TCG);
}

static void test_golden(const void *arch)
{
    check_golden(arch, SBX_ACCEL_KVM);
    check_golden(arch, SBX_ACCEL_TCG);
}

static void test_escaping(void)
{
    g_autofree char *xml = sbx_domain_print(&(SbxDomain){.bare = TRUE},
                                            &(SbxHypervisor){&sbx_arch_aarch64, "/a&b/<qemu>"});
    g_assert_nonnull(strstr(xml, "<emulator>/a&amp;b/&lt;qemu&gt;</emulator>"));
    g_assert_null(strstr(xml, "<disk"));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_data_func("/domain/amd64", &sbx_arch_x86_64, test_golden);
    g_test_add_data_func("/domain/arm64", &sbx_arch_aarch64, test_golden);
    g_test_add_func("/domain/escaping", test_escaping);
    return g_test_run();
}

#include "vm/qemu.h"

#include <glob.h>
#include <unistd.h>

#include "base/arch.h"
#include "base/file.h"
#include "base/host.h"
#include "base/paths.h"

/* Debian has a folder for each architecture, Fedora and openSUSE have lib64, and Arch has lib. */
#define DRIVER_PATTERN                                                                             \
    "/usr/{lib/*-linux-gnu,lib64,lib,local/lib64,local/lib}/libvirt/connection-driver/"            \
    "libvirt_driver_qemu.so"
#define FIRMWARE "share/qemu/qboot.rom"

char *sbx_qemu_find_emulator(GError **error)
{
    return sbx_find_program(sbx_arch.emulator, sbx_arch.emulator_package, error);
}

char *sbx_qemu_find_driver(GError **error)
{
    glob_t found = {0};
    char *path =
        glob(DRIVER_PATTERN, GLOB_BRACE, NULL, &found) == 0 ? g_strdup(found.gl_pathv[0]) : NULL;
    globfree(&found);
    if (!path)
        sbx_host_fail_missing("libvirt's QEMU driver is not installed",
                              "libvirt-daemon-driver-qemu", error);
    return path;
}

char *sbx_qemu_find_firmware(GError **error)
{
    /* A QEMU that was built from source has its own, in the same prefix. */
    g_autofree char *emulator = sbx_qemu_find_emulator(NULL);
    g_autofree char *program = sbx_path_resolve(emulator ? emulator : "/usr/bin/qemu");
    g_autofree char *own = g_canonicalize_filename("../../" FIRMWARE, program);
    const char *const places[] = {own, "/usr/" FIRMWARE};
    for (gsize i = 0; i < G_N_ELEMENTS(places); i++)
        if (access(places[i], R_OK) == 0)
            return g_strdup(places[i]);
    sbx_host_fail_missing("QEMU's firmware qboot.rom is not installed", "qemu-system-data", error);
    return NULL;
}

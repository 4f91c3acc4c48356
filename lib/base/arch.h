/* Everything that depends on the processor. */
#pragma once

#include <stdbool.h>

typedef struct {
    const char *libvirt; /* each system's name for the architecture */
    const char *debian;
    const char *oci;
    const char *node;
    const char *emulator;
    const char *emulator_package;
    const char *machine;
    /* A PC has ACPI, needs a firmware, and has its kernel packed in a bzImage. Any other machine
     * has a device tree, and QEMU loads its kernel as it is. */
    bool is_pc;
    const char *console;
    const char *kernel_arguments;
    const char *tcg_kernel_arguments;
    const char *tcg_cpu;                  /* or NULL for all that QEMU can emulate */
    const char *const *tcg_slow_features; /* of the CPU; each list ends with NULL */
    const char *const *nesting_features;
} SbxArch;

extern const SbxArch sbx_arch_x86_64;
extern const SbxArch sbx_arch_aarch64;

#if defined(__x86_64__)
#define sbx_arch sbx_arch_x86_64
#elif defined(__aarch64__)
#define sbx_arch sbx_arch_aarch64
#else
#error "libsandbox runs on x86-64 and arm64 only"
#endif

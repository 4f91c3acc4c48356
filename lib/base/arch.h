/* Everything that depends on the processor. */
#pragma once

typedef struct {
    const char *libvirt; /* each system's name for the architecture */
    const char *debian;
    const char *oci;
    const char *node;
    const char *emulator;
    const char *emulator_package;
    const char *machine;
    const char *firmware;
    const char *console;
    const char *kernel_arguments;
    const char *tcg_kernel_arguments;
    const char *const *tcg_slow_features; /* of the CPU; each list ends with NULL */
    const char *const *nesting_features;
} SbxArch;

extern const SbxArch sbx_arch;

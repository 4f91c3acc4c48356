#include "base/arch.h"
#include <stddef.h>

const SbxArch sbx_arch_x86_64 = {
    .libvirt = "x86_64",
    .debian = "amd64",
    .oci = "amd64",
    .node = "x64",
    .emulator = "qemu-system-x86_64",
    .emulator_package = "qemu-system-x86",
    /* On "pc" the guest computes the table of interrupts anew for each device. */
    .machine = "q35",
    .is_pc = true,
    .console = "ttyS0",
    /* Skips probing for hardware that the VM does not have. */
    .kernel_arguments =
        "no_timer_check i8042.noaux i8042.nokbd i8042.nopnp pci=lastbus=0,hpiosize=0 reboot=t",
    /* With lpj, no CPU spends half a second on timing its delay loop. */
    .tcg_kernel_arguments = "tsc=reliable noreplace-smp lpj=10000000",
    /* With erms, copies go byte by byte. la57 lengthens each walk of the page tables. */
    .tcg_slow_features = (const char *const[]){"erms", "la57", NULL},
    .nesting_features = (const char *const[]){"vmx", "svm", NULL},
};

const SbxArch sbx_arch_aarch64 = {
    .libvirt = "aarch64",
    .debian = "arm64",
    .oci = "arm64",
    .node = "arm64",
    .emulator = "qemu-system-aarch64",
    .emulator_package = "qemu-system-arm",
    .machine = "virt",
    .console = "ttyAMA0",
    .kernel_arguments = "pci=hpiosize=0",
    .tcg_kernel_arguments = "",
    /* It lacks pointer authentication and SVE, which are slow to emulate. */
    .tcg_cpu = "neoverse-n1",
    .tcg_slow_features = (const char *const[]){NULL},
    /* The machine has no hypervisor level. */
    .nesting_features = (const char *const[]){NULL},
};

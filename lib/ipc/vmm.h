/* The paths inside the jail of a VM, on which the supervisor and sbx-vmm agree. */
#pragma once

#define SBX_VM_DIR "/vm"
#define SBX_VM_DOMAIN SBX_VM_DIR "/domain.xml"
#define SBX_VM_KERNEL SBX_VM_DIR "/vmlinux"
#define SBX_VM_INITRAMFS SBX_VM_DIR "/initramfs"
#define SBX_VM_DISKS SBX_VM_DIR "/disks"
#define SBX_VM_MEMORY SBX_VM_DIR "/memory"
#define SBX_VM_CONTROL SBX_VM_DIR "/control.sock"
#define SBX_VM_CONSOLE SBX_VM_DIR "/console.sock"
#define SBX_VM_SHARE SBX_VM_DIR "/share.sock"
#define SBX_VM_LIBVIRT SBX_VM_DIR "/libvirt"
#define SBX_VM_CAPABILITIES SBX_VM_LIBVIRT "/cache/qemu/capabilities"

<domain type='kvm' xmlns:qemu='http://libvirt.org/schemas/domain/qemu/1.0'>
  <name>sandbox</name>
  <memory unit='MiB'>1024</memory>
  <memoryBacking>
    <source type='memfd'/>
    <access mode='shared'/>
  </memoryBacking>
  <vcpu>2</vcpu>
  <os>
    <type arch='aarch64' machine='virt'>hvm</type>
    <kernel>/vm/vmlinux</kernel>
    <initrd>/vm/initramfs</initrd>
    <cmdline>console=ttyAMA0 quiet panic=-1 cryptomgr.notests rcupdate.rcu_expedited=1 swiotlb=noforce pci=hpiosize=0</cmdline>
  </os>
  <features>
    <gic version='host'/>
    <pmu state='off'/>
  </features>
  <cpu mode='host-passthrough'>
    <topology sockets='1' cores='2' threads='1'/>
  </cpu>
  <clock offset='utc'/>
  <on_poweroff>destroy</on_poweroff>
  <on_reboot>destroy</on_reboot>
  <on_crash>destroy</on_crash>
  <devices>
    <emulator>/usr/bin/qemu-system-aarch64</emulator>
    <disk type='file' device='disk' model='virtio-non-transitional'>
      <driver name='qemu' type='raw'/>
      <source file='/vm/disks/image.0'/>
      <backingStore/>
      <target dev='vda' bus='virtio'/>
      <serial>image</serial>
      <readonly/>
      <address type='pci' bus='0' slot='5'/>
    </disk>
    <disk type='file' device='disk' model='virtio-non-transitional'>
      <driver name='qemu' type='qcow2' discard='unmap' error_policy='enospace'/>
      <source file='/vm/disks/writable.1'/>
      <backingStore type='file'>
      <format type='qcow2'/>
      <source file='/vm/disks/writable.0'/>
      <backingStore/>
      </backingStore>
      <target dev='vdb' bus='virtio'/>
      <serial>writable</serial>
      <address type='pci' bus='0' slot='6'/>
    </disk>
    <interface type='ethernet'>
      <mac address='52:54:00:73:62:78'/>
      <target dev='tap0' managed='no'/>
      <model type='virtio'/>
      <driver name='qemu'/>
      <rom enabled='no'/>
      <address type='pci' bus='0' slot='1'/>
    </interface>
    <filesystem type='mount'>
      <driver type='virtiofs' queue='1024'/>
      <source socket='/vm/share.sock'/>
      <target dir='share'/>
      <address type='pci' bus='0' slot='2'/>
    </filesystem>
    <controller type='usb' model='none'/>
    <controller type='virtio-serial' index='0' ports='2'>
      <address type='pci' bus='0' slot='3'/>
    </controller>
    <serial type='unix'>
      <source mode='connect' path='/vm/console.sock'/>
    </serial>
    <channel type='unix'>
      <source mode='connect' path='/vm/control.sock'/>
      <target type='virtio' name='sbx.control'/>
    </channel>
    <memballoon model='virtio' freePageReporting='on'>
      <address type='pci' bus='0' slot='4'/>
    </memballoon>
  </devices>
  <qemu:commandline>
    <qemu:arg value='-object'/>
    <qemu:arg value='memory-backend-file,id=huge,mem-path=/vm/memory,size=1024M,align=2M,share=on,dump=off'/>
    <qemu:arg value='-machine'/>
    <qemu:arg value='memory-backend=huge'/>
  </qemu:commandline>
  <qemu:capabilities>
    <qemu:del capability='cpu-unavailable-features'/>
  </qemu:capabilities>
</domain>

/* Has disks of a running domain go on in new top layers, all at one moment. This talks to QEMU's
 * monitor, since libvirt's own snapshots need a module that comes only with its daemon. */
#pragma once

#include <glib.h>
#include <libvirt/libvirt.h>

/* `places` has one for each disk of the domain, which is "" for a disk that stays as it is. */
gboolean sbx_layers_switch(virDomainPtr domain, const char *const *places, GError **error);

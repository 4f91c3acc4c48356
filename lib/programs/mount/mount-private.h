/* What the parts of sbx-mount share. On failure these set errno. */
#pragma once

#include <sys/mount.h>
#include <sys/types.h>

#include "ipc/guest.h"
#include "jail/view.h"

/* In the vault, this is the writable side of the rebuilt folders, each under its own path. */
#define SBX_VAULT_REBUILT "/rebuilt"

#define SBX_MOUNT_PLAIN (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)
#define SBX_MOUNT_READ_ONLY (SBX_MOUNT_PLAIN | MOUNT_ATTR_RDONLY)

typedef struct {
    int host; /* a copy of the host's mount namespace, which we may take mounts from */
    int jail;
    const char *root;
    /* Each view has one. Without a capability nobody can pass through it, or change its mode. */
    char vault[64];
    GArray *to_seal; /* descriptors of mounts that are writable until they are filled */
} SbxMounter;

/* These are in mount.c. */
int sbx_clone_tree(int fd, guint64 attributes);
int sbx_clone_from_host(const SbxMounter *work, const char *path, guint64 attributes);
char *sbx_read_host_link(const SbxMounter *work, const char *path);
/* Mounts on a symlink itself, and never on what it leads to. */
gboolean sbx_attach_tree(int tree, const char *path);

/* These are in rebuilt.c. They handle SBX_VIEW_REBUILT and the kinds after it. */
gboolean sbx_rebuilt_add(const SbxMounter *work, const SbxViewEntry *entry);
/* Puts an entry in the place of another. SBX_VIEW_ABSENT only removes that. */
gboolean sbx_rebuilt_replace(const SbxMounter *work, const SbxViewEntry *entry);

/* Work inside a running jail's namespaces. sbx-netns and sbx-mount do it, because only a
 * process with one thread can join a user namespace. */
#pragma once

#include "ipc/channel.h"
#include "ipc/socket.h"
#include "jail/bwrap.h"
#include "jail/view.h"

/* The links that a gateway can be on. */
#define SBX_NETNS_TAP "tap0"
#define SBX_NETNS_LOOPBACK "lo"

void sbx_netns_sockets_close(SbxNetnsSockets *netns);

/* A task under way. */
typedef struct SbxNsenter SbxNsenter;
void sbx_nsenter_free(SbxNsenter *helper);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxNsenter, sbx_nsenter_free)

/* Builds the jail's network, where every packet ends at one of the sockets or is refused. */
SbxNsenter *sbx_jail_begin_netns(const SbxJail *jail, const char *link, GError **error);
gboolean sbx_nsenter_finish_netns(SbxNsenter *helper, SbxNetnsSockets *netns, SbxWait wait,
                                  GError **error);
gboolean sbx_jail_open_netns(const SbxJail *jail, const char *link, SbxNetnsSockets *netns,
                             SbxWait wait, GError **error);

/* Mounts a whole view below `root` ("" for the top), or with `first` unset, further guards. */
gboolean sbx_jail_mount(const SbxJail *jail, const char *root, const SbxView *view, gboolean first,
                        SbxWait wait, GError **error);

/* Takes away the view below `root`, which is not the top. */
gboolean sbx_jail_unmount(const SbxJail *jail, const char *root, SbxWait wait, GError **error);

/* Changes entries of the view's rebuilt folders, and files that are shared by themselves. */
gboolean sbx_jail_refresh(const SbxJail *jail, const char *root, const SbxView *entries,
                          SbxWait wait, GError **error);

/* Mounts each entry's source on its path, read-only. With SBX_ENTRY_REPLACES, it first takes away
 * the mount that is there. */
gboolean sbx_jail_cover(const SbxJail *jail, const SbxView *files, SbxWait wait, GError **error);

/* Mounts a tmpfs whose files get transparent huge pages, whatever the host gives shared memory. */
gboolean sbx_jail_mount_huge_pages(const SbxJail *jail, const char *path, SbxWait wait,
                                   GError **error);

/* Adds the entries' sources to a jail that has no view. */
gboolean sbx_jail_lend(const SbxJail *jail, const SbxView *files, SbxWait wait, GError **error);

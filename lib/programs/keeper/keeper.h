/* sbx-keeper stands between one sandbox and the folders that it may write. It decides on each
 * change by name, keeps the history, and holds back what the host would execute. A VM's file server
 * asks it, and for a process sandbox it is the broker of system calls. docs/internals/keeper.md
 * tells more.
 *
 * It has one thread, so nothing changes between a decision and the change. */
#pragma once

#include <limits.h>

#include "held/store.h"
#include "ipc/channel.h"
#include "ipc/keeper.h"
#include "jail/bwrap.h"
#include "policy/files.h"

/* What its parts share. */
typedef struct {
    SbxChannel *supervisor;
    SbxKeeperFlags flags;
    char *sandbox;
    char *home;
    char *size_setting; /* as the user wrote it */
    char **sockets;     /* the host's that a process sandbox may connect to */
    char **scratch;     /* its own folders in which Landlock lets it open nothing for writing */
    SbxFileRules *rules;
    SbxHistory *history;
    GPtrArray *roots;    /* the workspace first */
    GPtrArray *holds;    /* the SbxHolds of each */
    GHashTable *by_path; /* the same, by the root's path */
    /* These fields are for a process sandbox. */
    SbxJail *jail;
    int jail_root;
} SbxKeeper;

extern SbxKeeper keeper;

/* Takes the message. */
void sbx_keeper_tell(SbxMessage *message);
/* The limit on a helper, or on another program's lock. */
SbxWait sbx_keeper_wait(void);

/* Writes the path of an open file, and returns its length, or -1. */
ssize_t sbx_keeper_read_path(int fd, char path[PATH_MAX]);

/* The root's path on the host, which differs from the sandbox's once the folder has been moved. */
char *sbx_keeper_dup_host_path(const SbxWorkRoot *root);

/* The supervisor's side of sbx-keeper, which decides on each change to a shared folder. */
#pragma once

#include "ipc/keeper.h"
#include "ipc/message.h"
#include "workspace/scan.h"

/* Returns the other end of the keeper's socket, for the file server or for init. */
int sbx_keeper_start(GError **error);

SbxKeeperFlags sbx_keeper_choose_flags(const SbxScan *scan);
/* Whether the broker opens the files in a folder of the sandbox's own, such as /tmp. It does so if
 * the host's named pipes could be seen in there. */
gboolean sbx_keeper_opens_in(const SbxScan *scan, const SbxViewEntry *folder);
/* Gives it the rules and the roots, also anew. `init` is that of a process sandbox, or else 0. */
gboolean sbx_keeper_configure(const SbxScan *scan, pid_t init, GError **error);
/* Sends the rules again if more have been added. */
gboolean sbx_keeper_add_rules(const SbxFileRules *rules, GError **error);

typedef void (*SbxRunEndFunc)(guint32 id, SbxMessage *summary);

void sbx_keeper_begin_run(guint32 id, const char *program, gboolean is_probe);
/* `on_end` gets the keeper's answer, once the run's changes are on record. */
void sbx_keeper_end_run(guint32 id, SbxRunEndFunc on_end);

/* A snapshot is being taken, so what changes from now on belongs to new runs. */
void sbx_keeper_split_runs(void);

/* Call this once the sandbox has ended. It waits for the keeper to finish. */
void sbx_keeper_finish(void);

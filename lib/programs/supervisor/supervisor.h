/* sbx-supervisor runs one sandbox from boot to power-off, on one thread. It trusts its clients, who
 * are the same user, and nothing that comes from a jail. */
#pragma once

#include "audit/audit.h"
#include "base/log.h"
#include "config/settings.h"
#include "ipc/mux.h"
#include "state/record.h"
#include "vm/machine.h"

typedef enum {
    SBX_STATE_BOOTING,
    SBX_STATE_RUNNING,
    SBX_STATE_STOPPING,
    SBX_STATE_ENDED,
} SbxState;

/* What its parts share. Each keeps the rest to itself. */
typedef struct {
    SbxPaths *paths;
    char *folder;
    SbxRecord *record;
    SbxSettings *settings;
    SbxLog *log;
    SbxAudit *audit;
    SbxState state;
    GError *failure; /* why it ended, unless it was asked to */
    gboolean was_unused;
    SbxMachine *machine;
    SbxLink *guest;
    SbxMux *mux;
    gboolean host_disk_full;
} SbxSupervisor;

extern SbxSupervisor supervisor;

/* Leaves the main loop. `failure` is copied, and NULL if all is well. The first call counts. */
void sbx_supervisor_end(const GError *failure);
void sbx_supervisor_fail(const char *format, ...) G_GNUC_PRINTF(1, 2);

guint sbx_supervisor_get_timeout_ms(SbxSetting timeout);

/* In helper.c. The program gets the sandbox's name and the paths as arguments, and the link as its
 * standard input, at whose end it must exit. NULL, after logging why, if it cannot start. */
SbxLink *sbx_supervisor_start_helper(const char *name, const SbxLinkHandlers *handlers, void *data);

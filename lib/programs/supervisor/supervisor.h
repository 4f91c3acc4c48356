/* sbx-supervisor runs one sandbox from boot to power-off. It trusts its clients, who are the same
 * user, and nothing that comes from a jail. All its work is on one thread, in one main loop; a
 * second thread only waits for the owner of an ephemeral sandbox to end.
 *
 * Every change of state is in supervisor.c:
 *
 *   BOOTING  -> RUNNING    the guest is ready and the plan's steps have run
 *   RUNNING  -> STOPPING   a client, a signal or disuse has asked for an orderly stop
 *   any      -> ENDED      the guest has shut down, its power was cut, or something has failed
 *
 * main() then takes everything down, and tells the clients why. */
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
    SbxLink *vmm;
    gboolean has_booted;  /* Init has set the guest up. */
    gboolean has_flushed; /* The guest has put everything on its disks. */
    gboolean host_disk_full;
} SbxSupervisor;

extern SbxSupervisor supervisor;

/* Leaves the main loop. `failure` is copied, and NULL if all is well. The first call counts. */
void sbx_supervisor_end(const GError *failure);
void sbx_supervisor_fail(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* Writes a line to supervisor.log and to the trace. */
void sbx_supervisor_log(const char *format, ...) G_GNUC_PRINTF(1, 2);

guint sbx_supervisor_get_timeout_ms(SbxSetting timeout);

/* The first starts the clock on the boot, and the second stops it. */
void sbx_supervisor_expect_boot(void);
void sbx_supervisor_note_booted(void);
void sbx_supervisor_become_running(void);
/* Ends the supervisor once the guest has shut down or run out of time. */
void sbx_supervisor_shut_down(void);
/* The VM or the jail has ended. That is a failure unless the guest had flushed its disks. */
void sbx_supervisor_lose_guest(void);
/* Ends the supervisor after a delay, in which another part may report the cause. */
void sbx_supervisor_await_last_words(void);

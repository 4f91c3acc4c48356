#include "programs/keeper/release/lockers.h"

#include "ipc/command-tag.h"
#include "ipc/git-thread.h"
#include "programs/keeper/keeper.h"
#include "programs/keeper/runs.h"

static struct {
    guint32 thread;
    guint32 command;
} lockers[SBX_LOCKERS_MAX];
static guint count;

/* A guest's threads cannot be seen from here. */
static void remove_exited(void)
{
    for (guint i = count; keeper.jail && i-- > 0;)
        if (!sbx_thread_is_git((pid_t)lockers[i].thread))
            lockers[i] = lockers[--count];
}

void sbx_lockers_add(guint32 thread)
{
    sbx_lockers_remove(thread);
    remove_exited();
    if (count == SBX_LOCKERS_MAX)
        return;
    lockers[count].thread = thread;
    lockers[count++].command = sbx_runs_get_author();
}

void sbx_lockers_remove(guint32 thread)
{
    for (guint i = count; i-- > 0;)
        if (lockers[i].thread == thread)
            lockers[i] = lockers[--count];
}

void sbx_lockers_remove_command(guint32 id)
{
    for (guint i = count; i-- > 0;)
        if (id == SBX_NO_COMMAND || lockers[i].command == id)
            lockers[i] = lockers[--count];
}

gboolean sbx_lockers_are_at_work(void)
{
    remove_exited();
    return count > 0;
}

#include "programs/supervisor/idle.h"
#include "base/watch.h"
#include "config/settings.h"
#include "programs/supervisor/audience.h"
#include "programs/supervisor/commands/jobs.h"
#include "programs/supervisor/ports.h"
#include "programs/supervisor/supervisor.h"

static gboolean stop_if_unused(void *unused)
{
    if (sbx_audience_is_empty() && sbx_jobs_count_running() == 0 && !supervisor.record->ephemeral &&
        !sbx_ports_are_in_use()) {
        supervisor.was_unused |= supervisor.state == SBX_STATE_RUNNING;
        sbx_supervisor_shut_down();
    }
    return G_SOURCE_CONTINUE;
}

void sbx_idle_restart(void)
{
    static guint timer;
    sbx_timer_clear(&timer);
    if (!sbx_audience_is_empty() || !supervisor.settings || !supervisor.guest)
        return;
    const SbxPlan *plan = supervisor.record->plan;
    guint ms = plan->unused_ms ? (guint)plan->unused_ms
                               : sbx_supervisor_get_timeout_ms(SBX_SETTING_TIMEOUT_UNUSED);
    if (!plan->is_long_running)
        timer = g_timeout_add(ms, stop_if_unused, NULL);
}

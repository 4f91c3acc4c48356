#include "programs/supervisor/share.h"
#include "base/watch.h"
#include "programs/supervisor/supervisor.h"

enum {
    /* The guest gets this long to act before it is told again. */
    PRESSURE_REST_MS = 100
};

static SbxWatch *pressure;

static void listen_again(void *data)
{
    sbx_watch_set_events(pressure, G_IO_IN);
}

static void on_pressure(GIOCondition ready, void *data)
{
    char alarms[4096];
    sbx_watch_set_events(pressure, 0);
    if (read(supervisor.machine->share->pressure, alarms, sizeof alarms) == 0)
        return;
    if (supervisor.state == SBX_STATE_RUNNING)
        sbx_link_send(supervisor.guest, sbx_message_new(SBX_MSG_FORGET_INODES));
    g_timeout_add_once(PRESSURE_REST_MS, listen_again, NULL);
}

void sbx_share_watch_pressure(void)
{
    pressure = sbx_watch_new(supervisor.machine->share->pressure, G_IO_IN, on_pressure, NULL);
}

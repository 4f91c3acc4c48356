#include "programs/supervisor/heartbeat.h"
#include "programs/supervisor/audience.h"
#include "programs/supervisor/supervisor.h"

enum {
    INTERVAL_S = 3,
    CLOCK_TOLERANCE_US = 50000,
};

static gint64 sent_at; /* real time, which counts a host's sleep; 0 with no ping on its way */
static guint missed;
static gboolean reported_silent;

void sbx_heartbeat_ping(void)
{
    if (sent_at)
        return;
    sent_at = g_get_real_time();
    sbx_link_send(supervisor.guest, sbx_message_new(SBX_MSG_PING));
}

void sbx_heartbeat_take_pong(SbxMessage *pong)
{
    if (!sent_at)
        return;
    /* The guest read its clock at some time between ours. The correction is relative, so it is
     * still right if it arrives late. */
    gint64 now = g_get_real_time();
    gint64 guest = CLAMP(sbx_message_get_number(pong, SBX_KEY_TIME), 0, G_MAXINT64 / 2);
    if (guest < sent_at - CLOCK_TOLERANCE_US || guest > now + CLOCK_TOLERANCE_US) {
        SbxMessage *shift = sbx_message_new(SBX_MSG_SHIFT_CLOCK);
        sbx_message_set_number(shift, SBX_KEY_OFFSET, sent_at + (now - sent_at) / 2 - guest);
        sbx_link_send(supervisor.guest, shift);
    }
    sent_at = 0;
    missed = 0;
    if (reported_silent)
        sbx_notify_commands("the sandbox answers again");
    reported_silent = FALSE;
    sbx_audience_answer(SBX_AWAITS_PONG, NULL);
}

static gboolean beat(void *data)
{
    if (supervisor.state != SBX_STATE_RUNNING)
        return G_SOURCE_REMOVE;
    missed += sent_at && !supervisor.host_disk_full;
    if (!reported_silent &&
        missed * INTERVAL_S * 1000 >= sbx_supervisor_get_timeout_ms(SBX_SETTING_TIMEOUT_REQUEST)) {
        g_autofree char *notice =
            g_strdup_printf("the sandbox does not answer; if it is stuck, run: sbx stop -f %s",
                            supervisor.record->options->name);
        sbx_notify_commands(notice);
        reported_silent = TRUE;
    }
    sbx_heartbeat_ping();
    return G_SOURCE_CONTINUE;
}

void sbx_heartbeat_start(void)
{
    g_timeout_add_seconds(INTERVAL_S, beat, NULL);
}

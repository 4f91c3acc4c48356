#include "programs/supervisor/guest.h"
#include "base/trace.h"
#include "programs/supervisor/audience.h"
#include "programs/supervisor/commands/commands.h"
#include "programs/supervisor/commands/hooks.h"
#include "programs/supervisor/confine.h"
#include "programs/supervisor/disks.h"
#include "programs/supervisor/files/branch.h"
#include "programs/supervisor/heartbeat.h"
#include "programs/supervisor/ports.h"
#include "programs/supervisor/ssh-agent.h"
#include "programs/supervisor/supervisor.h"
#include "state/folder.h"

static SbxConfigureFunc configure_once;

static void answer_greeting(void)
{
    sbx_trace("init has greeted, and gets its configuration");
    g_autoptr(GError) error = NULL;
    g_autoptr(SbxMessage) message = sbx_message_new(SBX_MSG_CONFIGURE);
    SbxConfigureFunc configure = configure_once;
    configure_once = NULL;
    if (!configure(message, &error) || !sbx_supervisor_confine(&error)) {
        sbx_supervisor_end(error);
        return;
    }
    sbx_heartbeat_ping();
    sbx_link_send(supervisor.guest, g_steal_pointer(&message));
}

static void become_ready(void)
{
    g_autofree char *reason = g_build_filename(supervisor.folder, SBX_FILE_STOP_REASON, NULL);
    unlink(reason);
    sbx_supervisor_become_running();
    sbx_heartbeat_start();
    sbx_branch_follow();
    sbx_ssh_agent_announce();
    sbx_audience_answer(SBX_AWAITS_READY, NULL);
}

static void on_message(SbxMessage *message, void *data)
{
    gboolean booting = supervisor.state == SBX_STATE_BOOTING;
    if (booting && configure_once && sbx_message_is(message, SBX_MSG_HELLO)) {
        answer_greeting();
    } else if (booting && !configure_once && !supervisor.has_booted &&
               sbx_message_is(message, SBX_MSG_READY)) {
        sbx_trace("init is ready");
        sbx_supervisor_note_booted();
        sbx_hooks_run(become_ready);
    } else if (booting && !supervisor.has_booted && sbx_message_is(message, SBX_MSG_ERROR)) {
        sbx_supervisor_fail("%s", sbx_message_get_text(message, SBX_KEY_TEXT));
    } else if (sbx_message_is(message, SBX_MSG_PONG)) {
        sbx_heartbeat_take_pong(message);
    } else if (sbx_message_is(message, SBX_MSG_FROZEN)) {
        sbx_switch_take_frozen(sbx_message_get_text(message, SBX_KEY_PROBLEM));
    } else if (sbx_message_is(message, SBX_MSG_RELAY)) {
        sbx_ports_take_relay(message);
    } else if (supervisor.state == SBX_STATE_STOPPING && !supervisor.has_flushed &&
               sbx_message_is(message, SBX_MSG_FLUSHED)) {
        supervisor.has_flushed = TRUE;
        sbx_supervisor_await_last_words();
    } else {
        sbx_commands_take_report(message);
    }
}

static void on_closed(const GError *cause, void *data)
{
    if (!sbx_channel_is_hang_up(cause))
        sbx_supervisor_fail("the guest broke the control protocol: %s", cause->message);
    else if (supervisor.machine)
        sbx_supervisor_await_last_words();
    else
        sbx_supervisor_lose_guest();
}

void sbx_guest_connect(int fd, SbxConfigureFunc configure)
{
    static const SbxLinkHandlers handlers = {on_message, on_closed};
    configure_once = configure;
    supervisor.guest = sbx_link_new(fd, SBX_FRAME_DATA_MAX, &handlers, NULL);
    supervisor.mux = sbx_mux_new(supervisor.guest);
}

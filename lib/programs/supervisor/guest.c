#include "programs/supervisor/guest.h"

#include "base/fd.h"
#include "base/text.h"
#include "base/watch.h"
#include "programs/supervisor/branch.h"
#include "programs/supervisor/clients.h"
#include "programs/supervisor/commands.h"
#include "programs/supervisor/confine.h"
#include "programs/supervisor/disks.h"
#include "programs/supervisor/heartbeat.h"
#include "programs/supervisor/hooks.h"
#include "programs/supervisor/ports.h"
#include "programs/supervisor/ssh-agent.h"
#include "programs/supervisor/supervisor.h"
#include "state/folder.h"

enum {
    /* Once one part has gone, how long the others get to say why. */
    LAST_WORDS_MS = 3000
};

static SbxConfigureFunc configure_once;
static guint deadline;
static gboolean flushed;
static gboolean has_booted;

static void set_deadline(guint ms, GSourceOnceFunc expired)
{
    sbx_timer_clear(&deadline);
    deadline = expired ? g_timeout_add_once(ms, expired, NULL) : 0;
}

void sbx_guest_lost(void)
{
    if (flushed)
        sbx_supervisor_end(NULL);
    else
        sbx_supervisor_fail("%s ended unexpectedly", supervisor.machine ? "the VM" : "its jail");
}

gboolean sbx_guest_has_flushed(void)
{
    return flushed;
}

static void on_gone(void *data)
{
    sbx_guest_lost();
}

static void on_boot_late(void *data)
{
    sbx_supervisor_fail("the guest was not ready within %s (the setting timeout.boot)",
                        sbx_settings_get(supervisor.settings, SBX_SETTING_TIMEOUT_BOOT));
}

static void on_shutdown_late(void *data)
{
    sbx_supervisor_fail("the guest did not shut down within %s, so its power was cut",
                        sbx_settings_get(supervisor.settings, SBX_SETTING_TIMEOUT_STOP));
}

void sbx_guest_expect(void)
{
    set_deadline(sbx_supervisor_get_timeout_ms(SBX_SETTING_TIMEOUT_BOOT), on_boot_late);
}

static void answer_greeting(void)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(SbxMessage) message = sbx_message_new("configure");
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
    set_deadline(0, NULL);
    supervisor.state = SBX_STATE_RUNNING;
    sbx_log_printf(supervisor.log, "ready");
    sbx_heartbeat_start();
    sbx_branch_follow();
    sbx_ssh_agent_announce();
    sbx_clients_announce_ready();
}

static void report_socket(const char *given)
{
    g_autofree char *path = sbx_text_line(given, 400);
    g_autofree char *quoted = g_shell_quote(path);
    g_autofree char *text = g_strdup_printf("blocked the socket %s: it was not made in this "
                                            "sandbox. To allow it, use: --allow-socket %s",
                                            path, quoted);
    sbx_commands_report_denial(path, sbx_ssh_agent_is_at(given)
                                         ? "blocked your SSH agent. To forward it, use: --ssh-agent"
                                         : text);
}

static void on_message(SbxMessage *message, void *data)
{
    gboolean booting = supervisor.state == SBX_STATE_BOOTING;
    if (booting && configure_once && sbx_message_is(message, "hello")) {
        answer_greeting();
    } else if (booting && !configure_once && !has_booted && sbx_message_is(message, "ready")) {
        has_booted = TRUE;
        set_deadline(0, NULL);
        sbx_hooks_run(become_ready);
    } else if (booting && !has_booted && sbx_message_is(message, "error")) {
        sbx_supervisor_fail("%s", sbx_message_get_text(message, "text"));
    } else if (sbx_message_is(message, "pong")) {
        sbx_heartbeat_take_pong(message);
    } else if (sbx_message_is(message, "frozen")) {
        sbx_switch_take_frozen(sbx_message_get_text(message, "problem"));
    } else if (sbx_message_is(message, "relay")) {
        sbx_ports_take_relay(message);
    } else if (!supervisor.machine && sbx_message_is(message, "socket-refused")) {
        report_socket(sbx_message_get_text(message, "path"));
    } else if (supervisor.state == SBX_STATE_STOPPING && !flushed &&
               sbx_message_is(message, "flushed")) {
        flushed = TRUE;
        set_deadline(LAST_WORDS_MS, on_gone);
    } else {
        sbx_commands_take_report(message);
    }
}

static void on_closed(const GError *cause, void *data)
{
    if (!sbx_channel_is_hang_up(cause))
        sbx_supervisor_fail("the guest broke the control protocol: %s", cause->message);
    else if (supervisor.machine)
        set_deadline(LAST_WORDS_MS, on_gone);
    else
        sbx_guest_lost();
}

void sbx_guest_connect(int fd, SbxConfigureFunc configure)
{
    static const SbxLinkHandlers handlers = {on_message, on_closed};
    configure_once = configure;
    supervisor.guest = sbx_link_new(fd, SBX_FRAME_DATA_MAX, &handlers, NULL);
    supervisor.mux = sbx_mux_new(supervisor.guest);
}

void sbx_guest_shut_down(gboolean cut_power)
{
    if (cut_power || supervisor.state == SBX_STATE_BOOTING || !supervisor.guest) {
        sbx_supervisor_end(NULL);
    } else if (supervisor.state == SBX_STATE_RUNNING) {
        supervisor.state = SBX_STATE_STOPPING;
        sbx_log_printf(supervisor.log, "shutting down");
        sbx_link_send(supervisor.guest, sbx_message_new("power-off"));
        set_deadline(sbx_supervisor_get_timeout_ms(SBX_SETTING_TIMEOUT_STOP), on_shutdown_late);
    }
}

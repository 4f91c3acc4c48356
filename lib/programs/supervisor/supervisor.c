#include <unistd.h>

#include "base/error.h"
#include "base/trace.h"
#include "base/watch.h"
#include "programs/supervisor/supervisor.h"

enum {
    /* Once one part has gone, the others get this long to say why. */
    LAST_WORDS_MS = 3000
};

SbxSupervisor supervisor;

static guint deadline;

void sbx_supervisor_end(const GError *failure)
{
    if (supervisor.state == SBX_STATE_ENDED)
        return;
    if (failure) {
        gboolean booting = supervisor.state == SBX_STATE_BOOTING;
        gboolean is_vm = !supervisor.record || supervisor.record->options->kind == SBX_SANDBOX_VM;
        gboolean keeps_code = sbx_error_is(failure, SBX_ERROR_LIMIT) ||
                              sbx_error_is(failure, SBX_ERROR_HOST) ||
                              sbx_error_is(failure, SBX_ERROR_NO_SPACE);
        g_autofree char *name = g_path_get_basename(supervisor.folder);
        supervisor.failure = g_error_new(SBX_ERROR_DOMAIN,
                                         !booting     ? SBX_ERROR_STOPPED
                                         : keeps_code ? failure->code
                                                      : SBX_ERROR_BOOT,
                                         "sandbox '%s' %s: %s", name,
                                         !booting ? "stopped"
                                         : is_vm  ? "did not boot"
                                                  : "did not start",
                                         failure->message);
    }
    supervisor.state = SBX_STATE_ENDED;
}

void sbx_supervisor_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *cause = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autoptr(GError) failure = NULL;
    sbx_error_set(&failure, SBX_ERROR_FAILED, "%s", cause);
    sbx_supervisor_end(failure);
}

void sbx_supervisor_log(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    sbx_log_printf(supervisor.log, "%s", text);
    sbx_trace("%s", text);
}

guint sbx_supervisor_get_timeout_ms(SbxSetting timeout)
{
    return (guint)sbx_settings_get_number(supervisor.settings, timeout);
}

static void set_deadline(guint ms, GSourceOnceFunc expired)
{
    sbx_timer_clear(&deadline);
    deadline = expired ? g_timeout_add_once(ms, expired, NULL) : 0;
}

void sbx_supervisor_lose_guest(void)
{
    if (supervisor.has_flushed)
        sbx_supervisor_end(NULL);
    else
        sbx_supervisor_fail("%s ended unexpectedly", supervisor.machine ? "the VM" : "its jail");
}

static void on_gone(void *data)
{
    sbx_supervisor_lose_guest();
}

void sbx_supervisor_await_last_words(void)
{
    set_deadline(LAST_WORDS_MS, on_gone);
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

void sbx_supervisor_expect_boot(void)
{
    set_deadline(sbx_supervisor_get_timeout_ms(SBX_SETTING_TIMEOUT_BOOT), on_boot_late);
}

void sbx_supervisor_note_booted(void)
{
    supervisor.has_booted = TRUE;
    set_deadline(0, NULL);
}

void sbx_supervisor_become_running(void)
{
    supervisor.state = SBX_STATE_RUNNING;
    sbx_supervisor_log("ready");
}

void sbx_supervisor_shut_down(void)
{
    if (supervisor.state == SBX_STATE_BOOTING || !supervisor.guest) {
        sbx_supervisor_end(NULL);
    } else if (supervisor.state == SBX_STATE_RUNNING) {
        supervisor.state = SBX_STATE_STOPPING;
        sbx_supervisor_log("shutting down");
        sbx_link_send(supervisor.guest, sbx_message_new(SBX_MSG_POWER_OFF));
        set_deadline(sbx_supervisor_get_timeout_ms(SBX_SETTING_TIMEOUT_STOP), on_shutdown_late);
    }
}

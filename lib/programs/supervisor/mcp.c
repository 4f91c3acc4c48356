#include "programs/supervisor/mcp.h"
#include "base/fd.h"
#include "programs/supervisor/audience.h"
#include "programs/supervisor/helper.h"
#include "programs/supervisor/supervisor.h"

enum {
    SEND_TIMEOUT_MS = 1000
};

static SbxLink *gateway;

static void on_message(SbxMessage *message, void *unused)
{
    sbx_tell_notice(sbx_message_get_text(message, SBX_KEY_TEXT));
}

static void on_closed(const GError *cause, void *unused)
{
    sbx_link_clear(&gateway);
}

static gboolean tell(const char *type, int fd)
{
    g_autoptr(SbxMessage) message = sbx_message_new(type);
    if (gateway && !sbx_channel_send(sbx_link_get_channel(gateway), message, &fd, fd >= 0,
                                     sbx_wait_for(NULL, SEND_TIMEOUT_MS), NULL))
        sbx_link_clear(&gateway);
    return gateway != NULL;
}

int sbx_mcp_gateway_connect(void)
{
    static const SbxLinkHandlers handlers = {on_message, on_closed};
    sbx_autofd int ours = -1;
    sbx_autofd int theirs = -1;
    if (!gateway && !sbx_options_is_throwaway(supervisor.record->options))
        gateway = sbx_supervisor_start_helper("sbx-mcp", &handlers, NULL);
    return sbx_fd_socketpair(&ours, &theirs, NULL) && tell(SBX_MSG_CONNECTION, theirs)
               ? g_steal_fd(&ours)
               : -1;
}

void sbx_mcp_gateway_refresh(void)
{
    tell(SBX_MSG_REFRESH, -1);
}

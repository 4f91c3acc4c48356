#include <sandbox/base.h>

#include "base/text.h"
#include "programs/supervisor/tracing.h"

enum {
    EARLY_MAX = 200,
    /* A client that falls this far behind loses lines, and not its connection. */
    BACKLOG_MAX = 64 << 10,
};

static GPtrArray *early; /* NULL from the first request on */
static GList *clients;

static void send_line(SbxLink *client, const char *line)
{
    if (sbx_channel_get_backlog(sbx_link_get_channel(client)) > BACKLOG_MAX)
        return;
    SbxMessage *message = sbx_message_new(SBX_MSG_TRACE);
    sbx_message_set_text(message, SBX_KEY_TEXT, line);
    sbx_link_send(client, message);
}

static void take_line(const char *line, void *unused)
{
    if (early && early->len < EARLY_MAX)
        sbx_strings_add(early, line, NULL);
    for (GList *each = clients; each; each = each->next)
        send_line(each->data, line);
}

void sbx_tracing_begin(void)
{
    early = sbx_strings_new();
    sbx_set_log_handler(take_line, NULL, NULL);
}

void sbx_tracing_set(SbxLink *client, gboolean is_wanted)
{
    g_autoptr(GPtrArray) lines = g_steal_pointer(&early);
    for (guint i = 0; is_wanted && lines && i < lines->len; i++)
        send_line(client, lines->pdata[i]);
    clients = g_list_remove(clients, client);
    if (is_wanted)
        clients = g_list_prepend(clients, client);
    sbx_set_log_handler(clients ? take_line : NULL, NULL, NULL);
}

/* A server that speaks streamable HTTP: each message is a POST, answered by JSON or by events. */
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "net/fetch.h"
#include "programs/mcp/upstream.h"

enum {
    FAREWELL_TIMEOUT_MS = 2000,
    FAILURE_MAX = 1 << 20,
    RETRY_LEAST_MS = 100,
    RETRY_USUAL_MS = 1000,
};

typedef struct {
    GPtrArray *headers;
    char *session; /* set by the first answer, before other threads come */
} Link;

typedef struct {
    SbxMcpServerLink *upstream;
    int id;
    SbxWait wait;
    GString *unread;
    GString *event;
    JsonObject *answer;
    GString *last_event; /* its ID */
    guint64 retry_ms;
} Exchange;

static JsonObject *post(SbxMcpServerLink *self, const char *text, int id, SbxWait wait,
                        GError **error);

static void take_message(Exchange *exchange, const char *text)
{
    g_autofree char *reply = NULL;
    g_autoptr(GError) ignored = NULL;
    g_autoptr(JsonObject) message = sbx_server_link_take(exchange->upstream, text, &reply);
    g_autoptr(JsonObject) sent =
        reply && exchange->id ? post(exchange->upstream, reply, 0, exchange->wait, &ignored) : NULL;
    if (!exchange->answer && sbx_json_get_int(message, "id", -1) == exchange->id)
        exchange->answer = g_steal_pointer(&message);
}

static void take_line(Exchange *exchange, char *line)
{
    if (g_str_has_prefix(line, "data:")) {
        g_string_append_printf(exchange->event, "%s\n", line + strlen("data:"));
    } else if (g_str_has_prefix(line, "id:")) {
        g_string_assign(exchange->last_event, g_strstrip(line + strlen("id:")));
    } else if (g_str_has_prefix(line, "retry:")) {
        g_ascii_string_to_unsigned(g_strstrip(line + strlen("retry:")), 10, 0, G_MAXINT32,
                                   &exchange->retry_ms, NULL);
    } else if (!*g_strchomp(line)) {
        take_message(exchange, exchange->event->str);
        g_string_truncate(exchange->event, 0);
    }
}

static gboolean take_piece(long status, const char *piece, gsize size, void *data, GError **error)
{
    Exchange *exchange = data;
    GString *unread = g_string_append_len(exchange->unread, piece, (gssize)size);
    gboolean is_json = unread->str[strspn(unread->str, " \t\r\n")] == '{';
    for (char *end; !is_json && (end = memchr(unread->str, '\n', unread->len));) {
        *end = '\0';
        take_line(exchange, unread->str);
        g_string_erase(unread, 0, end - unread->str + 1);
    }
    if (unread->len + exchange->event->len > SBX_MCP_MESSAGE_MAX)
        return sbx_fail(error, SBX_ERROR_LIMIT, "its answer is over the limit of %d MiB",
                        SBX_MCP_MESSAGE_MAX >> 20);
    /* A server may keep the stream open. */
    return !exchange->answer || sbx_fail(error, SBX_ERROR_CLOSED, "it has answered");
}

static gboolean request(SbxMcpServerLink *self, SbxFetch fetch, SbxResponse *answer, SbxWait wait,
                        GError **error)
{
    const Link *link = self->link;
    g_autoptr(GPtrArray) headers = sbx_strings_new();
    sbx_strings_add_all(headers, sbx_strv(link->headers));
    sbx_strings_add_all(headers, fetch.headers);
    if (link->session)
        sbx_strings_add_printf(headers, "Mcp-Session-Id: %s", link->session);
    if (self->version)
        sbx_strings_add_printf(headers, "MCP-Protocol-Version: %s", self->version);
    fetch.url = sbx_json_get_string(self->server, "url");
    fetch.headers = sbx_strv(headers);
    fetch.answer_max = FAILURE_MAX;
    g_autoptr(SbxFetcher) fetcher = self->host->may_dial(fetch.url, error)
                                        ? sbx_fetcher_new(self->host->settings, error)
                                        : NULL;
    return fetcher && sbx_fetch(fetcher, &fetch, answer, wait, error);
}

/* A server may end a stream before its answer, for us to ask for the rest. */
static void resume(Exchange *exchange, GError **error)
{
    for (long status = 200; status == 200 && exchange->id && !exchange->answer && !*error &&
                            sbx_text_matches(exchange->last_event->str, "[ -~]{1,1024}");) {
        SbxWait pause =
            sbx_wait_for(exchange->wait.cancel, MAX(exchange->retry_ms, RETRY_LEAST_MS));
        pause.deadline = MIN(pause.deadline, exchange->wait.deadline);
        sbx_wait_poll(pause, NULL, 0, NULL);
        g_autofree char *field = g_strconcat("Last-Event-ID: ", exchange->last_event->str, NULL);
        g_auto(SbxResponse) answer = {0};
        g_string_truncate(exchange->unread, 0);
        g_string_truncate(exchange->event, 0);
        if (sbx_wait_check(exchange->wait, error))
            request(exchange->upstream,
                    (SbxFetch){"GET", .headers = (const char *[]){field, NULL}, .take = take_piece,
                               .data = exchange, .may_stall = TRUE},
                    &answer, exchange->wait, error);
        status = answer.status;
    }
}

static JsonObject *post(SbxMcpServerLink *self, const char *text, int id, SbxWait wait,
                        GError **error)
{
    Link *link = self->link;
    g_autoptr(GBytes) body = g_bytes_new_static(text, strlen(text));
    g_autoptr(GString) unread = g_string_new(NULL);
    g_autoptr(GString) event = g_string_new(NULL);
    g_autoptr(GString) last_event = g_string_new(NULL);
    Exchange exchange = {self, id, wait, unread, event, NULL, last_event, RETRY_USUAL_MS};
    g_auto(SbxResponse) answer = {0};
    if (request(self,
                (SbxFetch){"POST", .body = body, .take = take_piece, .data = &exchange,
                           .wanted_header = "Mcp-Session-Id", .may_stall = TRUE},
                &answer, wait, error))
        take_message(&exchange, unread->str);
    if (!self->version && !link->session && sbx_text_matches(answer.wanted, "[!-~]{1,1024}"))
        link->session = g_strdup(answer.wanted);
    resume(&exchange, error);
    if (exchange.answer)
        g_clear_error(error);
    if (exchange.answer || *error)
        return exchange.answer;
    if (answer.status / 100 == 2 && !id)
        return json_object_new();
    /* It has forgotten the session, and has not acted. The reference servers say so with 400. */
    gboolean is_forgotten = link->session && (answer.status == 404 || answer.status == 400);
    if (is_forgotten)
        g_atomic_int_set(&self->is_broken, TRUE);
    sbx_error_set(error, is_forgotten ? SBX_ERROR_NOT_FOUND : SBX_ERROR_PROTOCOL,
                  "it answered %ld%s", answer.status,
                  answer.status == 401 || answer.status == 403 ? "; check its headers"
                  : answer.status / 100 == 2                   ? " with no result"
                                                               : "");
    return NULL;
}

static gboolean open_link(SbxMcpServerLink *self, JsonObject *values, SbxWait wait, GError **error)
{
    Link *link = g_memdup2(&(Link){sbx_strings_new()}, sizeof *link);
    sbx_strings_add(link->headers, "Content-Type: application/json",
                    "Accept: application/json, text/event-stream", NULL);
    g_autoptr(GList) names = json_object_get_members(values);
    for (GList *name = names; name; name = name->next)
        sbx_strings_add_printf(link->headers, "%s: %s", (char *)name->data,
                               sbx_json_get_string_or(values, name->data, ""));
    g_atomic_pointer_set(&self->link, link);
    return TRUE;
}

/* A request that is on its way ends by itself. */
static void hang_up(SbxMcpServerLink *self)
{
}

static void free_link(SbxMcpServerLink *self)
{
    Link *link = self->link;
    g_auto(SbxResponse) answer = {0};
    g_autoptr(GError) ignored = NULL;
    if (link->session)
        request(self, (SbxFetch){"DELETE"}, &answer, sbx_wait_for(NULL, FAREWELL_TIMEOUT_MS),
                &ignored);
    g_ptr_array_unref(link->headers);
    g_free(link->session);
    g_free(link);
}

const SbxMcpTransport sbx_mcp_http = {open_link, post, hang_up, free_link};

/* The gateway's side of streamable HTTP. All that it reads comes from the sandbox. */
#include <string.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/text.h"
#include "programs/mcp/upstream.h"
#include "proxy/http/http1.h"

#define TOOLS_CHANGED                                                                              \
    "data: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/tools/list_changed\"}\n\n"

enum {
    CONNECTIONS_MAX = 64,
    BATCH_MAX = 16,
    REQUEST_MAX = 4 << 20,
    SILENCE_MS = 60000,
    CHANGE_CHECK_MS = 500,
};

static gint connections;

static gboolean read_more(int fd, GString *unread)
{
    char piece[16 << 10];
    ssize_t size = sbx_wait_fd(sbx_wait_for(NULL, SILENCE_MS), fd, POLLIN, NULL)
                       ? read(fd, piece, sizeof piece)
                       : 0;
    g_string_append_len(unread, piece, MAX(size, 0));
    return size > 0 || (size < 0 && sbx_errno_is_transient());
}

static gboolean write_text(int fd, const char *text)
{
    for (gsize left = strlen(text); left > 0;) {
        ssize_t count = sbx_wait_fd(sbx_wait_for(NULL, SILENCE_MS), fd, POLLOUT, NULL)
                            ? send(fd, text, left, MSG_NOSIGNAL)
                            : 0;
        if (count == 0 || (count < 0 && !sbx_errno_is_transient()))
            return FALSE;
        text += MAX(count, 0);
        left -= (gsize)MAX(count, 0);
    }
    return TRUE;
}

/* `body` is JSON, or empty. */
static gboolean respond_with_text(int fd, guint status, const char *fields, const char *body)
{
    g_autofree char *text =
        g_strdup_printf("HTTP/1.1 %u \r\n%s%sContent-Length: %zu\r\n\r\n%s", status, fields,
                        *body ? "Content-Type: application/json\r\n" : "", strlen(body), body);
    return write_text(fd, text);
}

/* Takes `answer`, which may be NULL. */
static gboolean respond(int fd, guint status, const char *fields, JsonObject *answer)
{
    g_autoptr(JsonObject) owned = answer;
    g_autofree char *body = answer ? sbx_json_print_line(answer) : NULL;
    return respond_with_text(fd, status, fields, body ? body : "");
}

static gboolean refuse(int fd, guint status, const char *cause)
{
    respond(fd, status, "Connection: close\r\nAllow: GET, POST\r\n",
            sbx_rpc_new_answer(NULL, SBX_RPC_INVALID_REQUEST, cause));
    return FALSE;
}

static void stream_changes(int fd)
{
    int told = sbx_mcp_gateway_get_generation();
    gboolean is_open =
        write_text(fd, "HTTP/1.1 200 \r\nContent-Type: text/event-stream\r\nCache-Control: "
                       "no-cache\r\nConnection: close\r\n\r\n: open\n\n");
    while (is_open && poll(&(struct pollfd){fd, POLLIN, 0}, 1, CHANGE_CHECK_MS) == 0) {
        int now = sbx_mcp_gateway_get_generation();
        is_open = now == told || write_text(fd, TOOLS_CHANGED);
        told = now;
    }
}

/* The revision 2025-03-26 lets a client send an array of messages. */
static gboolean serve_batch(int fd, const char *session, const char *body)
{
    g_autofree char *wrapped = g_strconcat("{\"all\":", body, "}", NULL);
    g_autoptr(JsonObject) wrapper = sbx_json_parse(wrapped, NULL);
    g_autoptr(GPtrArray) batch = sbx_json_dup_objects(wrapper, "all");
    if (!batch || batch->len == 0 || batch->len > BATCH_MAX || json_object_get_size(wrapper) > 1)
        return respond(
            fd, 400, "",
            sbx_rpc_new_answer(NULL, SBX_RPC_PARSE_ERROR,
                               "the body must be a JSON object, or up to 16 in an array"));
    g_autoptr(JsonArray) answers = json_array_new();
    for (guint i = 0; i < batch->len; i++) {
        JsonObject *answer = sbx_mcp_gateway_serve(session, batch->pdata[i]);
        if (answer)
            json_array_add_object_element(answers, answer);
    }
    g_autofree char *text =
        json_array_get_length(answers) > 0 ? sbx_json_print_array(answers) : NULL;
    return respond_with_text(fd, text ? 200 : 202, "", text ? text : "");
}

static gboolean serve_message(int fd, const SbxHead *head, const char *body)
{
    /* A session only tells one client's request IDs from another's. */
    const char *session = sbx_fields_find(head->fields, "mcp-session-id");
    const char *text = strlen(body) == (gsize)head->length ? body : "";
    g_autoptr(JsonObject) message = sbx_json_parse(text, NULL);
    if (!message)
        return serve_batch(fd, session ? session : "", text);
    g_autofree char *fresh = g_uuid_string_random();
    g_autofree char *field = g_strconcat("Mcp-Session-Id: ", fresh, "\r\n", NULL);
    JsonObject *answer = sbx_mcp_gateway_serve(session ? session : "", message);
    return respond(
        fd, answer ? 200 : 202,
        g_strcmp0(sbx_json_get_string(message, "method"), "initialize") == 0 ? field : "", answer);
}

/* Says whether another request may follow. */
static gboolean serve_request(int fd, GString *unread)
{
    const char *end = NULL;
    while (!(end = memmem(unread->str, unread->len, "\r\n\r\n", 4)))
        if (unread->len > SBX_HEAD_MAX || !read_more(fd, unread))
            return FALSE;
    gsize size = (gsize)(end - unread->str) + 4;
    SbxHttpFault fault = {400, "the request is malformed"};
    g_autoptr(SbxHead) head = sbx_http1_parse_head(unread->str, size, TRUE, &fault);
    g_string_erase(unread, 0, (gssize)size);
    if (!head)
        return refuse(fd, fault.status, fault.cause);
    if (!sbx_text_matches(head->target, "/mcp/?(\\?.*)?"))
        return refuse(fd, 404, "the gateway is at /mcp");
    if (sbx_fields_find(head->fields, "origin"))
        return refuse(fd, 403, "the gateway serves no web page");
    /* A client of a later revision takes this as its cue to fall back. */
    const char *version = sbx_fields_find(head->fields, "mcp-protocol-version");
    if (version && !sbx_text_is_one_of(version, SBX_MCP_KNOWN_VERSIONS))
        return refuse(fd, 400, "the gateway speaks the revisions " SBX_MCP_KNOWN_VERSIONS);
    if (g_str_equal(head->method, "GET")) {
        stream_changes(fd);
        return FALSE;
    }
    if (!g_str_equal(head->method, "POST"))
        return refuse(fd, 405, "a session needs no ending");
    if (head->length < 0 || head->length > REQUEST_MAX)
        return refuse(fd, head->length < 0 ? 411 : 413,
                      "a request needs a Content-Length of up to 4 MiB");
    while (unread->len < (gsize)head->length)
        if (!read_more(fd, unread))
            return FALSE;
    g_autofree char *body = g_strndup(unread->str, (gsize)head->length);
    g_string_erase(unread, 0, head->length);
    return serve_message(fd, head, body) && !head->closes;
}

static void *serve(void *data)
{
    sbx_autofd int fd = GPOINTER_TO_INT(data);
    g_autoptr(GString) unread = g_string_new(NULL);
    while (serve_request(fd, unread)) {
    }
    g_atomic_int_add(&connections, -1);
    return NULL;
}

void sbx_mcp_endpoint_accept(int fd)
{
    GThread *thread = g_atomic_int_add(&connections, 1) < CONNECTIONS_MAX
                          ? g_thread_try_new("connection", serve, GINT_TO_POINTER(fd), NULL)
                          : NULL;
    if (thread) {
        g_thread_unref(thread);
        return;
    }
    g_atomic_int_add(&connections, -1);
    close(fd);
}

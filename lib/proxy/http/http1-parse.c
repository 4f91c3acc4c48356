/* Reads HTTP/1.1 heads and bodies. It refuses whatever two parsers could frame differently, since
 * that is how a request is smuggled past the rules. */
#include <string.h>

#include "proxy/http/http1.h"

enum {
    LENGTH_DIGITS_MAX = 18,
    CHUNK_DIGITS_MAX = 15,
    CHUNK_LINE_MAX = 4096,
};

typedef struct {
    const char *next;
    const char *end;
    gboolean strict; /* servers get some slack, and sandboxes none */
    SbxHttpFault *fault;
} Lines;

static gboolean refuse(SbxHttpFault *fault, guint status, const char *cause)
{
    *fault = (SbxHttpFault){status, cause};
    return FALSE;
}

/* The next line without its end, or NULL. */
static char *take_line(Lines *lines)
{
    const char *start = lines->next;
    const char *end = memchr(start, '\n', (gsize)(lines->end - start));
    gboolean has_return = end && end > start && end[-1] == '\r';
    if (!end || (!has_return && lines->strict)) {
        refuse(lines->fault, 400, "a line does not end in CRLF");
        return NULL;
    }
    lines->next = end + 1;
    for (const char *each = start; each < end - has_return; each++) {
        if (g_ascii_iscntrl(*each) && *each != '\t') {
            refuse(lines->fault, 400, "a line holds a control character");
            return NULL;
        }
    }
    return g_strndup(start, (gsize)(end - has_return - start));
}

static gboolean read_fields(Lines *lines, GArray *fields)
{
    for (;;) {
        g_autofree char *line = take_line(lines);
        if (!line || !*line)
            return line != NULL;
        gsize colon = strcspn(line, ":");
        gsize name = colon;
        /* RFC 9112, section 5.1: of a server's, blanks before the colon are dropped. */
        while (!lines->strict && name > 0 && strchr(" \t", line[name - 1]))
            name--;
        if (!line[colon] || !sbx_http_is_token(line, name))
            return refuse(lines->fault, 400, "a header line is not NAME: VALUE");
        if (fields->len == SBX_FIELDS_MAX)
            return refuse(lines->fault, 431, "it has over 256 header fields");
        const char *value = g_strstrip(line + colon + 1);
        sbx_fields_add(fields, line, name, value, strlen(value));
    }
}

static gboolean read_version(SbxHead *head, const char *text, SbxHttpFault *fault)
{
    head->is_old = head->closes = g_str_equal(text, "HTTP/1.0");
    return head->is_old || g_str_equal(text, "HTTP/1.1") ||
           refuse(fault, 400, "its first line is not that of HTTP/1.1");
}

static gboolean read_start_line(SbxHead *head, const char *line, gboolean is_request,
                                SbxHttpFault *fault)
{
    g_auto(GStrv) words = g_strsplit(line, " ", 3);
    guint count = g_strv_length(words);
    guint64 status = 0;
    if (is_request && count == 3) {
        head->method = g_strdup(words[0]);
        head->target = g_strdup(words[1]);
        return read_version(head, words[2], fault);
    }
    if (is_request || count < 2 || strlen(words[1]) != 3 ||
        !g_ascii_string_to_unsigned(words[1], 10, 100, 999, &status, NULL))
        return refuse(fault, 400, "its first line is malformed");
    head->status = (guint)status;
    head->reason = g_strdup(words[2]);
    return read_version(head, words[0], fault);
}

static gboolean lists(const char *list, const char *token)
{
    g_auto(GStrv) items = g_strsplit(list, ",", -1);
    for (char **item = items; *item; item++)
        if (g_ascii_strcasecmp(g_strstrip(*item), token) == 0)
            return TRUE;
    return FALSE;
}

static gboolean read_length(SbxHead *head, const char *value, SbxHttpFault *fault)
{
    gsize digits = strspn(value, "0123456789");
    gint64 length = g_ascii_strtoll(value, NULL, 10);
    if (digits == 0 || value[digits] || digits > LENGTH_DIGITS_MAX ||
        (head->length >= 0 && (head->method || head->length != length)))
        return refuse(fault, 400, "its Content-Length is repeated or is not a number");
    head->length = length;
    return TRUE;
}

static gboolean read_local_field(SbxHead *head, const SbxField *field, GString *options,
                                 SbxHttpFault *fault)
{
    g_autofree char *name = g_ascii_strdown(field->name, -1);
    if (g_str_equal(name, "content-length"))
        return read_length(head, field->value, fault);
    if (g_str_equal(name, "transfer-encoding")) {
        if (head->chunked || head->is_old || g_ascii_strcasecmp(field->value, "chunked") != 0)
            return refuse(fault, 400, "its Transfer-Encoding is not just chunked");
        head->chunked = TRUE;
    } else if (g_str_equal(name, "host") && head->method) {
        if (head->authority)
            return refuse(fault, 400, "it has two Host fields");
        head->authority = g_strdup(field->value);
    } else if (g_str_equal(name, "connection") || g_str_equal(name, "proxy-connection")) {
        g_string_append_printf(options, "%s,", field->value);
    } else if (g_str_equal(name, "upgrade") && !head->upgrade) {
        head->upgrade = g_strdup(field->value);
    } else if (g_str_equal(name, "proxy-authorization") && !head->proxy_authorization) {
        head->proxy_authorization = g_strdup(field->value);
    } else if (g_str_equal(name, "te")) {
        head->takes_trailers |= lists(field->value, "trailers");
    }
    return TRUE;
}

static gboolean interpret(SbxHead *head, SbxHttpFault *fault)
{
    g_autoptr(GString) options = g_string_new(NULL);
    for (guint i = 0; i < head->fields->len; i++) {
        const SbxField *field = &g_array_index(head->fields, SbxField, i);
        if (sbx_field_is_local(field->name) && !read_local_field(head, field, options, fault))
            return FALSE;
    }
    for (guint i = head->fields->len; i-- > 0;) {
        const char *name = g_array_index(head->fields, SbxField, i).name;
        if (sbx_field_is_local(name) ||
            (strcasestr(options->str, name) && lists(options->str, name)))
            g_array_remove_index(head->fields, i);
    }
    head->closes |= lists(options->str, "close");
    head->has_body = head->chunked || head->length > 0;
    if (!lists(options->str, "upgrade"))
        g_clear_pointer(&head->upgrade, g_free);
    if (head->chunked && head->length >= 0)
        return refuse(fault, 400, "it has both Content-Length and Transfer-Encoding");
    return !head->method || head->authority || head->is_old ||
           g_str_equal(head->method, "CONNECT") || refuse(fault, 400, "it has no Host field");
}

SbxHead *sbx_http1_parse_head(const char *text, gsize size, gboolean is_request,
                              SbxHttpFault *fault)
{
    g_autoptr(SbxHead) head = sbx_head_new();
    Lines lines = {text, text + size, is_request, fault};
    g_autofree char *first = take_line(&lines);
    /* Some clients add one after a body. */
    g_autofree char *second = first && !*first ? take_line(&lines) : NULL;
    return first && (*first || second) &&
                   read_start_line(head, second ? second : first, is_request, fault) &&
                   read_fields(&lines, head->fields) && interpret(head, fault)
               ? g_steal_pointer(&head)
               : NULL;
}

/* Waits for a line, or with `block`, for an empty one. `size` gets the length up to there. */
static SbxHttp1Result peek_lines(SbxHttp1Reader *reader, SbxConnection *connection, gboolean block,
                                 gsize limit, const char **text, gsize *size)
{
    for (;;) {
        gssize have = sbx_connection_peek(connection, reader->scanned, (const guint8 **)text);
        if (have <= 0)
            return have == SBX_CONNECTION_WAIT ? SBX_HTTP1_WAIT : SBX_HTTP1_CLOSED;
        for (gsize at = reader->scanned; at < MIN((gsize)have, limit); at++) {
            const char *here = *text + at;
            if (*here != '\n')
                continue;
            gsize start = at > 0 && here[-1] == '\r' ? at - 1 : at;
            if (block &&
                (start == 0 ? reader->state != SBX_BODY_TRAILERS : (*text)[start - 1] != '\n'))
                continue;
            reader->scanned = 0;
            *size = at + 1;
            return SBX_HTTP1_DONE;
        }
        reader->scanned = (gsize)have;
        if (reader->scanned >= limit) {
            refuse(&reader->fault, block ? 431 : 400,
                   block ? "its header is over the limit of 64 KiB"
                         : "a chunk's size line is too long");
            return SBX_HTTP1_FAULT;
        }
    }
}

SbxHttp1Result sbx_http1_peek_head(SbxHttp1Reader *reader, SbxConnection *connection,
                                   gboolean is_request, SbxHead **head, gsize *size)
{
    const char *text = NULL;
    reader->state = SBX_BODY_SIZED;
    SbxHttp1Result result = peek_lines(reader, connection, TRUE, SBX_HEAD_MAX, &text, size);
    if (result != SBX_HTTP1_DONE)
        return result;
    *head = sbx_http1_parse_head(text, *size, is_request, &reader->fault);
    return *head ? SBX_HTTP1_DONE : SBX_HTTP1_FAULT;
}

void sbx_http1_expect_body(SbxHttp1Reader *reader, gboolean chunked, gint64 length)
{
    reader->state = chunked      ? SBX_BODY_CHUNK_SIZE
                    : length < 0 ? SBX_BODY_TO_THE_END
                                 : SBX_BODY_SIZED;
    reader->left = length < 0 ? G_MAXUINT64 : (guint64)length;
}

static gboolean read_chunk_line(SbxHttp1Reader *reader, Lines *lines)
{
    g_autofree char *line = take_line(lines);
    if (!line)
        return FALSE;
    if (reader->state == SBX_BODY_CHUNK_END) {
        reader->state = SBX_BODY_CHUNK_SIZE;
        return !*line || refuse(&reader->fault, 400, "a chunk is longer than it says");
    }
    gsize digits = strspn(line, "0123456789abcdefABCDEF");
    const char *rest = line + digits + strspn(line + digits, " \t");
    if (digits == 0 || digits > CHUNK_DIGITS_MAX || (*rest && *rest != ';'))
        return refuse(&reader->fault, 400, "a chunk's size is malformed");
    reader->left = g_ascii_strtoull(line, NULL, 16);
    reader->state = reader->left ? SBX_BODY_CHUNK : SBX_BODY_TRAILERS;
    return TRUE;
}

static gboolean read_trailers(Lines *lines, SbxFlow *flow)
{
    g_autoptr(GArray) fields = sbx_fields_new();
    if (!read_fields(lines, fields))
        return FALSE;
    for (guint i = fields->len; i-- > 0;)
        if (sbx_field_is_local(g_array_index(fields, SbxField, i).name))
            g_array_remove_index(fields, i);
    flow->trailers = fields->len > 0 ? g_steal_pointer(&fields) : NULL;
    flow->ended = TRUE;
    return TRUE;
}

static SbxHttp1Result read_framing(SbxHttp1Reader *reader, SbxConnection *connection, SbxFlow *flow)
{
    gboolean last = reader->state == SBX_BODY_TRAILERS;
    const char *text = NULL;
    gsize size = 0;
    SbxHttp1Result result =
        peek_lines(reader, connection, last, last ? SBX_HEAD_MAX : CHUNK_LINE_MAX, &text, &size);
    if (result != SBX_HTTP1_DONE)
        return result;
    Lines lines = {text, text + size, TRUE, &reader->fault};
    sbx_connection_consume(connection, size);
    return (last ? read_trailers(&lines, flow) : read_chunk_line(reader, &lines)) ? SBX_HTTP1_DONE
                                                                                  : SBX_HTTP1_FAULT;
}

static SbxHttp1Result read_data(SbxHttp1Reader *reader, SbxConnection *connection, SbxFlow *flow)
{
    const guint8 *data = NULL;
    gssize size = reader->left ? sbx_connection_peek(connection, 0, &data) : 0;
    if (size == SBX_CONNECTION_END && reader->state == SBX_BODY_TO_THE_END)
        reader->left = 0;
    else if (size <= 0 && reader->left)
        return size == SBX_CONNECTION_WAIT ? SBX_HTTP1_WAIT : SBX_HTTP1_CLOSED;
    gsize used = (gsize)MIN((guint64)size, reader->left);
    sbx_flow_add(flow, data, used);
    sbx_connection_consume(connection, used);
    reader->left -= used;
    if (reader->left == 0 && reader->state == SBX_BODY_CHUNK)
        reader->state = SBX_BODY_CHUNK_END;
    else
        flow->ended = reader->left == 0;
    return SBX_HTTP1_DONE;
}

SbxHttp1Result sbx_http1_read_body(SbxHttp1Reader *reader, SbxConnection *connection, SbxFlow *flow,
                                   SbxConnection *consumer)
{
    while (!flow->ended && sbx_flow_get_size(flow) < SBX_FLOW_ROOM) {
        gboolean is_data = reader->state <= SBX_BODY_TO_THE_END || reader->state == SBX_BODY_CHUNK;
        SbxHttp1Result result = (is_data ? read_data : read_framing)(reader, connection, flow);
        if (result != SBX_HTTP1_DONE)
            return result;
        sbx_connection_schedule(consumer);
    }
    return flow->ended ? SBX_HTTP1_DONE : SBX_HTTP1_WAIT;
}

/* Takes values out of a server's answer. */
#include <string.h>

#include "base/text.h"
#include "proxy/credentials/injection.h"
#include "secret/tokens.h"

enum {
    /* An answer that states up to this length is awaited whole, so that it can state its new one.
     */
    SMALL_ANSWER = 64 << 10,
    SMALL_ANSWER_GROWN_MAX = 64 << 20,
};

static void add_reflected(SbxInjection *injection, const SbxUse *use)
{
    const SbxValue *value = use->value;
    const SbxSecret *secret = use->credential->secret;
    const char *const texts[] = {value->text, value->previous, value->aws_secret, value->aws_token};
    /* S3's clients want every answer's length. */
    SbxSubstitutionFlags flags = secret->kind == SBX_SECRET_AWS ? SBX_SUBSTITUTION_KEEPS_LENGTH : 0;
    for (gsize i = 0; i < G_N_ELEMENTS(texts); i++)
        if (texts[i] && *texts[i])
            sbx_substitutions_add_reflected(injection->reflected, texts[i],
                                            secret->stand_in ? secret->stand_in : SBX_STAND_IN,
                                            flags);
}

static void narrow_encodings(GArray *fields)
{
    const char *accepted = sbx_fields_find(fields, "accept-encoding");
    g_auto(GStrv) offers = sbx_text_split_list(accepted ? accepted : "");
    g_autoptr(GPtrArray) kept = sbx_strings_new();
    for (char **offer = offers; *offer; offer++) {
        g_autofree char *name = g_ascii_strdown(*offer, (gssize)strcspn(*offer, "; \t"));
        if (sbx_text_is_one_of(name, "gzip deflate identity"))
            sbx_strings_add(kept, *offer, NULL);
    }
    g_autofree char *narrowed = g_strjoinv(", ", (char **)kept->pdata);
    /* Part of a compressed body cannot be read. */
    if (accepted)
        sbx_fields_set(fields, "Accept-Encoding",
                       *narrowed && !sbx_fields_find(fields, "range") ? narrowed : "identity");
}

void sbx_redact_prepare(SbxInjection *injection)
{
    GArray *fields = injection->exchange->request->fields;
    for (guint i = 0; i < injection->uses->len; i++)
        add_reflected(injection, &g_array_index(injection->uses, SbxUse, i));
    narrow_encodings(fields);
    sbx_fields_set(fields, "sec-websocket-extensions", NULL);
    sbx_fields_set(fields, "grpc-accept-encoding", NULL);
    sbx_fields_set(fields, "connect-accept-encoding", NULL);
}

static void note_rejection(SbxInjection *injection, SbxUse *use)
{
    const SbxProxyOwner *owner = &injection->exchange->session->proxy->owner;
    const SbxSecret *secret = use->credential->secret;
    g_autofree char *host = sbx_endpoint_print(&injection->exchange->target.destination);
    g_autofree char *text =
        g_strdup_printf("%s answered 401 to the %ssecret '%s', sent in: %s", host,
                        use->credential->is_mask ? "masked "
                        : secret->is_own         ? "sandbox's "
                                                 : "global ",
                        secret->name, use->place);
    g_autofree char *digest = sbx_token_digest(use->value->text);
    sbx_audit_add(owner->audit, "secret", "state", "rejected", "secret", secret->name, "host", host,
                  "place", use->place, "reason", "the server answered 401", NULL);
    owner->notify(text);
    if (secret->kind == SBX_SECRET_SIGN_IN || secret->command)
        sbx_credential_distrust(use->credential, digest);
}

void sbx_redact_release(SbxInjection *injection, const char *body)
{
    if (body)
        sbx_filter_replace(injection->down, body);
    g_steal_pointer(&injection->held_answer)->length =
        (gint64)sbx_flow_get_size(&injection->down->out);
    sbx_connection_schedule(injection->exchange->downstream);
}

void sbx_redact_fail(SbxInjection *injection, const char *problem)
{
    SbxExchange *exchange = injection->exchange;
    SbxHead *head = injection->held_answer;
    g_autofree char *host = sbx_endpoint_print(&exchange->target.destination);
    g_autofree char *body =
        g_strdup_printf("The proxy withholds the answer of %s: %s\n", host, problem);
    sbx_audit_add(exchange->session->proxy->owner.audit, "failure", "host", host, "reason", problem,
                  NULL);
    if (!head) {
        exchange->broken = TRUE;
        sbx_connection_schedule(exchange->downstream);
        return;
    }
    head->status = 502;
    g_clear_pointer(&head->reason, g_free);
    g_array_set_size(head->fields, 0);
    sbx_fields_set(head->fields, "Content-Type", "text/plain; charset=utf-8");
    sbx_redact_release(injection, body);
}

static void on_ended(const char *problem, void *data)
{
    SbxInjection *injection = data;
    if (problem)
        sbx_redact_fail(injection, problem);
    else if (injection->held_answer && injection->token_service &&
             injection->held_answer->status < 300)
        sbx_sign_in_take_answer(injection);
    else if (injection->held_answer)
        sbx_redact_release(injection, NULL);
}

static SbxRewriter *choose_rewriter(const SbxInjection *injection, const SbxHead *response,
                                    gboolean *keeps_length)
{
    const char *type = sbx_fields_find(response->fields, "content-type");
    type = type ? type : "";
    *keeps_length = response->status == 101 || sbx_type_is_binary(type) ||
                    sbx_substitutions_keep_length(injection->reflected);
    if (response->status == 101 && g_ascii_strcasecmp(response->upgrade, "websocket") == 0)
        return sbx_substitution_websocket_new(injection->reflected);
    gboolean has_envelopes = (strcasestr(type, "application/grpc") && !strcasestr(type, "text")) ||
                             strcasestr(type, "application/connect+");
    return has_envelopes ? sbx_substitution_envelopes_new(injection->reflected)
                         : sbx_substitution_stream_new(injection->reflected, *keeps_length);
}

/* An object in S3 keeps the encoding that it was stored with, and its checksum covers that. */
static gboolean is_stored_object(const SbxInjection *injection, const SbxHead *response)
{
    for (guint i = 0; i < injection->uses->len; i++)
        if (g_array_index(injection->uses, SbxUse, i).credential->secret->kind != SBX_SECRET_AWS)
            return FALSE;
    return injection->uses->len > 0 && sbx_fields_find(response->fields, "etag");
}

/* Returns FALSE for an encoding that cannot be undone. */
static gboolean plan_decoding(SbxInjection *injection, SbxHead *response)
{
    g_autoptr(GString) all = g_string_new(NULL);
    for (guint i = 0; i < response->fields->len; i++) {
        const SbxField *field = &g_array_index(response->fields, SbxField, i);
        if (g_ascii_strcasecmp(field->name, "content-encoding") == 0)
            g_string_append(all, field->value);
    }
    const char *encoding = g_string_ascii_down(all)->str;
    if (!*encoding || g_str_equal(encoding, "identity") || is_stored_object(injection, response))
        return TRUE;
    if (!sbx_text_is_one_of(encoding, "gzip x-gzip deflate"))
        return FALSE;
    injection->down->encoding = *encoding == 'd' ? "deflate" : "gzip";
    sbx_fields_set(response->fields, "content-encoding", NULL);
    response->length = -1;
    return TRUE;
}

static void plan_body(SbxInjection *injection, SbxHead *response)
{
    SbxExchange *exchange = injection->exchange;
    gboolean keeps_length = FALSE;
    injection->down =
        sbx_filter_new((SbxFilter){.in = &exchange->down,
                                   .producer = &exchange->upstream,
                                   .consumer = &exchange->downstream,
                                   .ended = on_ended,
                                   .data = injection,
                                   .rewriter = choose_rewriter(injection, response, &keeps_length),
                                   .trailer_substitutions = injection->reflected});
    if (response->status != 101 && !plan_decoding(injection, response)) {
        injection->held_answer = response;
        sbx_redact_fail(injection, "it is in an encoding that cannot be searched for secrets");
    } else if (injection->token_service ||
               (!keeps_length && response->length > 0 && response->length <= SMALL_ANSWER)) {
        injection->held_answer = response;
        injection->down->gathers = injection->token_service ? SMALL_ANSWER : SMALL_ANSWER_GROWN_MAX;
    } else {
        injection->down->releases = TRUE;
        response->length = keeps_length || response->length == 0 ? response->length : -1;
    }
}

void sbx_redact_answer(SbxInjection *injection, SbxHead *response)
{
    const SbxExchange *exchange = injection->exchange;
    sbx_fields_substitute(response->fields, injection->reflected);
    sbx_substitutions_apply(injection->reflected, &response->reason);
    sbx_substitutions_apply(injection->reflected, &response->upgrade);
    if (!exchange->downstream || (response->status < 200 && response->status != 101))
        return;
    sbx_injection_step(injection);
    for (guint i = 0; response->status == 401 && i < injection->uses->len; i++)
        if (g_array_index(injection->uses, SbxUse, i).place)
            note_rejection(injection, &g_array_index(injection->uses, SbxUse, i));
    /* A server may send a body where none belongs, so that is searched too. */
    gboolean is_empty = response->status == 204 || response->status == 304 ||
                        g_str_equal(exchange->request->method, "HEAD");
    g_autoptr(SbxHead) unused = is_empty ? sbx_head_new() : NULL;
    if (is_empty)
        injection->token_service = NULL;
    plan_body(injection, is_empty ? unused : response);
}

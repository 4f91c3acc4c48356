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

static void add_echoes(SbxDeal *deal, const SbxUse *use)
{
    const SbxValue *value = use->value;
    const SbxSecret *secret = use->credential->secret;
    const char *const texts[] = {value->text, value->previous, value->aws_secret, value->aws_token};
    /* S3's clients want every answer's length. */
    SbxSwapFlags flags = secret->kind == SBX_SECRET_AWS ? SBX_SWAP_KEEPS_LENGTH : 0;
    for (gsize i = 0; i < G_N_ELEMENTS(texts); i++)
        if (texts[i] && *texts[i])
            sbx_swaps_add_echoes(deal->echoes, texts[i],
                                 secret->stand_in ? secret->stand_in : SBX_STAND_IN, flags);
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

void sbx_scrub_prepare(SbxDeal *deal)
{
    GArray *fields = deal->exchange->request->fields;
    for (guint i = 0; i < deal->uses->len; i++)
        add_echoes(deal, &g_array_index(deal->uses, SbxUse, i));
    narrow_encodings(fields);
    sbx_fields_set(fields, "sec-websocket-extensions", NULL);
    sbx_fields_set(fields, "grpc-accept-encoding", NULL);
    sbx_fields_set(fields, "connect-accept-encoding", NULL);
}

static void note_rejection(SbxDeal *deal, SbxUse *use)
{
    const SbxGateOwner *owner = &deal->exchange->session->gate->owner;
    const SbxSecret *secret = use->credential->secret;
    g_autofree char *host = sbx_endpoint_print(&deal->exchange->pass.destination);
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

void sbx_scrub_release(SbxDeal *deal, const char *body)
{
    if (body)
        sbx_filter_replace(deal->down, body);
    g_steal_pointer(&deal->held_answer)->length = (gint64)sbx_flow_get_size(&deal->down->out);
    sbx_wire_poke(deal->exchange->front);
}

void sbx_scrub_fail(SbxDeal *deal, const char *problem)
{
    SbxExchange *exchange = deal->exchange;
    SbxHead *head = deal->held_answer;
    g_autofree char *host = sbx_endpoint_print(&exchange->pass.destination);
    g_autofree char *body =
        g_strdup_printf("The proxy withholds the answer of %s: %s\n", host, problem);
    sbx_audit_add(exchange->session->gate->owner.audit, "failure", "host", host, "reason", problem,
                  NULL);
    if (!head) {
        exchange->broken = TRUE;
        sbx_wire_poke(exchange->front);
        return;
    }
    head->status = 502;
    g_clear_pointer(&head->reason, g_free);
    g_array_set_size(head->fields, 0);
    sbx_fields_set(head->fields, "Content-Type", "text/plain; charset=utf-8");
    sbx_scrub_release(deal, body);
}

static void on_ended(const char *problem, void *data)
{
    SbxDeal *deal = data;
    if (problem)
        sbx_scrub_fail(deal, problem);
    else if (deal->held_answer && deal->token_service && deal->held_answer->status < 300)
        sbx_sign_in_take_answer(deal);
    else if (deal->held_answer)
        sbx_scrub_release(deal, NULL);
}

static SbxRewriter *choose_rewriter(const SbxDeal *deal, const SbxHead *response,
                                    gboolean *keeps_length)
{
    const char *type = sbx_fields_find(response->fields, "content-type");
    type = type ? type : "";
    *keeps_length =
        response->status == 101 || sbx_type_is_binary(type) || sbx_swaps_keep_length(deal->echoes);
    if (response->status == 101 && g_ascii_strcasecmp(response->upgrade, "websocket") == 0)
        return sbx_swap_websocket_new(deal->echoes);
    gboolean has_envelopes = (strcasestr(type, "application/grpc") && !strcasestr(type, "text")) ||
                             strcasestr(type, "application/connect+");
    return has_envelopes ? sbx_swap_envelopes_new(deal->echoes)
                         : sbx_swap_stream_new(deal->echoes, *keeps_length);
}

/* An object in S3 keeps the encoding that it was stored with, and its checksum covers that. */
static gboolean is_stored_object(const SbxDeal *deal, const SbxHead *response)
{
    for (guint i = 0; i < deal->uses->len; i++)
        if (g_array_index(deal->uses, SbxUse, i).credential->secret->kind != SBX_SECRET_AWS)
            return FALSE;
    return deal->uses->len > 0 && sbx_fields_find(response->fields, "etag");
}

/* Returns FALSE for an encoding that cannot be undone. */
static gboolean plan_decoding(SbxDeal *deal, SbxHead *response)
{
    g_autoptr(GString) all = g_string_new(NULL);
    for (guint i = 0; i < response->fields->len; i++) {
        const SbxField *field = &g_array_index(response->fields, SbxField, i);
        if (g_ascii_strcasecmp(field->name, "content-encoding") == 0)
            g_string_append(all, field->value);
    }
    const char *encoding = g_string_ascii_down(all)->str;
    if (!*encoding || g_str_equal(encoding, "identity") || is_stored_object(deal, response))
        return TRUE;
    if (!sbx_text_is_one_of(encoding, "gzip x-gzip deflate"))
        return FALSE;
    deal->down->encoding = *encoding == 'd' ? "deflate" : "gzip";
    sbx_fields_set(response->fields, "content-encoding", NULL);
    response->length = -1;
    return TRUE;
}

static void plan_body(SbxDeal *deal, SbxHead *response)
{
    SbxExchange *exchange = deal->exchange;
    gboolean keeps_length = FALSE;
    deal->down =
        sbx_filter_new((SbxFilter){.in = &exchange->down,
                                   .producer = &exchange->back,
                                   .consumer = &exchange->front,
                                   .ended = on_ended,
                                   .data = deal,
                                   .rewriter = choose_rewriter(deal, response, &keeps_length),
                                   .trailer_swaps = deal->echoes});
    if (response->status != 101 && !plan_decoding(deal, response)) {
        deal->held_answer = response;
        sbx_scrub_fail(deal, "it is in an encoding that cannot be searched for secrets");
    } else if (deal->token_service ||
               (!keeps_length && response->length > 0 && response->length <= SMALL_ANSWER)) {
        deal->held_answer = response;
        deal->down->gathers = deal->token_service ? SMALL_ANSWER : SMALL_ANSWER_GROWN_MAX;
    } else {
        deal->down->releases = TRUE;
        response->length = keeps_length || response->length == 0 ? response->length : -1;
    }
}

void sbx_scrub_answer(SbxDeal *deal, SbxHead *response)
{
    const SbxExchange *exchange = deal->exchange;
    sbx_fields_swap(response->fields, deal->echoes);
    sbx_swaps_apply(deal->echoes, &response->reason);
    sbx_swaps_apply(deal->echoes, &response->upgrade);
    if (!exchange->front || (response->status < 200 && response->status != 101))
        return;
    sbx_deal_step(deal);
    for (guint i = 0; response->status == 401 && i < deal->uses->len; i++)
        if (g_array_index(deal->uses, SbxUse, i).place)
            note_rejection(deal, &g_array_index(deal->uses, SbxUse, i));
    /* A server may send a body where none belongs, so that is searched too. */
    gboolean is_empty = response->status == 204 || response->status == 304 ||
                        g_str_equal(exchange->request->method, "HEAD");
    g_autoptr(SbxHead) unused = is_empty ? sbx_head_new() : NULL;
    if (is_empty)
        deal->token_service = NULL;
    plan_body(deal, is_empty ? unused : response);
}

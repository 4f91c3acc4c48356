/* The order of things: fetch the values, gather the body if that is needed, put the values in. */
#include "proxy/credentials/injection.h"

#include "secret/wipe.h"

enum {
    /* Up to this a body whose length changes is gathered, so that the server is told its length. */
    SMALL_BODY = 1 << 20,
    HASHED_BODY_MAX = 64 << 20,
    TOKEN_REQUEST_MAX = 64 << 10,
};

static void clear_use(void *data)
{
    SbxUse *use = data;
    g_clear_pointer(&use->value, sbx_value_unref);
    sbx_credential_unref(use->credential);
    g_free(use->place);
}

void sbx_deal_cancel(SbxDeal *deal)
{
    if (deal->fetched < deal->uses->len)
        sbx_credential_cancel(g_array_index(deal->uses, SbxUse, deal->fetched).credential, deal);
    if (deal->sign_in)
        sbx_credential_cancel(deal->sign_in, deal);
    deal->is_gathering = FALSE;
}

void sbx_deal_free(SbxDeal *deal)
{
    sbx_deal_cancel(deal);
    g_clear_pointer(&deal->up, sbx_filter_free);
    g_clear_pointer(&deal->down, sbx_filter_free);
    g_clear_pointer(&deal->body_swaps, sbx_swaps_free);
    g_clear_pointer(&deal->claim, sbx_aws_claim_free);
    g_clear_pointer(&deal->sign_in, sbx_credential_unref);
    sbx_swaps_free(deal->echoes);
    g_array_unref(deal->uses);
    g_free(deal->client_id);
    g_free(deal->client_secret);
    g_free(deal->shown_key);
    g_free(deal);
}

static void note_body_uses(SbxDeal *deal)
{
    for (guint i = 0; i < deal->uses->len; i++)
        if (g_array_index(deal->uses, SbxUse, i).is_in_body)
            sbx_deal_note_use(deal, &g_array_index(deal->uses, SbxUse, i), "body");
}

static const char *adjust_head(SbxDeal *deal)
{
    sbx_scrub_prepare(deal);
    return deal->exchange->secure ? sbx_inject_head(deal) : NULL;
}

static void send_on(SbxDeal *deal)
{
    SbxExchange *exchange = deal->exchange;
    if (deal->token_service && sbx_sign_in_take_request(deal))
        return;
    const char *problem = deal->signer ? sbx_sign_request(deal, adjust_head) : adjust_head(deal);
    if (problem) {
        sbx_deal_refuse(deal, 502, problem);
        return;
    }
    exchange->waits = TRUE;
    sbx_wire_poke(exchange->front);
    /* The rules may have changed meanwhile. */
    sbx_request_review(exchange);
}

static void on_body_ended(const char *problem, void *data)
{
    SbxDeal *deal = data;
    gboolean was_gathered = deal->is_gathering;
    deal->is_gathering = FALSE;
    if (problem) {
        sbx_deal_refuse(deal, was_gathered ? 413 : 400, problem);
    } else if (was_gathered) {
        deal->exchange->request->length = (gint64)sbx_flow_get_size(&deal->up->out);
        send_on(deal);
    }
}

void sbx_deal_step(SbxDeal *deal)
{
    if (deal->is_gathering)
        sbx_filter_run(deal->up);
    if (deal->body_swaps && (deal->exchange->waits || deal->exchange->back))
        note_body_uses(deal);
}

static gsize choose_gathering(const SbxDeal *deal)
{
    const SbxHead *request = deal->exchange->request;
    if (deal->token_service)
        return TOKEN_REQUEST_MAX;
    if (deal->signer && sbx_sign_needs_body(deal))
        return HASHED_BODY_MAX;
    gboolean changes = deal->body_swaps && !sbx_swaps_keep_length(deal->body_swaps);
    return changes && request->length >= 0 && request->length <= SMALL_BODY ? HASHED_BODY_MAX : 0;
}

static void prepare(SbxDeal *deal)
{
    SbxExchange *exchange = deal->exchange;
    SbxHead *request = exchange->request;
    const char *problem = exchange->secure ? sbx_sign_plan(deal) : NULL;
    if (problem) {
        sbx_deal_refuse(deal, deal->signer && deal->signer->value->problem ? 502 : 403, problem);
        return;
    }
    if (!request->has_body) {
        send_on(deal);
        return;
    }
    if (exchange->secure && !deal->claim && (problem = sbx_inject_plan_body(deal))) {
        sbx_deal_refuse(deal, 502, problem);
        return;
    }
    gsize gathers = choose_gathering(deal);
    if (gathers && request->length > (gint64)gathers) {
        sbx_deal_refuse(deal, 413,
                        deal->signer ? "a body that must be hashed is over the limit of 64 MiB"
                                     : "its body is over the limit of 64 KiB");
        return;
    }
    if (gathers || deal->body_swaps || deal->signer)
        deal->up = sbx_filter_new((SbxFilter){
            .in = &exchange->up,
            .producer = &exchange->front,
            .consumer = &exchange->back,
            .ended = on_body_ended,
            .data = deal,
            .gathers = gathers,
            .rewriter = deal->body_swaps ? sbx_swap_stream_new(deal->body_swaps, FALSE) : NULL});
    deal->is_gathering = gathers > 0;
    if (deal->is_gathering) {
        sbx_exchange_meet_expectation(exchange);
        sbx_wire_poke(exchange->front);
        return;
    }
    if (deal->body_swaps && !sbx_swaps_keep_length(deal->body_swaps))
        request->length = -1;
    send_on(deal);
}

static void fetch_next(SbxDeal *deal);

static void on_fetched(SbxValue *value, void *data)
{
    SbxDeal *deal = data;
    g_array_index(deal->uses, SbxUse, deal->fetched++).value = value;
    fetch_next(deal);
}

/* Also those that this request does not use: the server may echo what an earlier one sent. */
static void fetch_next(SbxDeal *deal)
{
    if (deal->fetched < deal->uses->len)
        sbx_credential_fetch(g_array_index(deal->uses, SbxUse, deal->fetched).credential,
                             on_fetched, deal);
    else
        prepare(deal);
}

static const SbxService *find_token_service(const SbxExchange *exchange)
{
    const SbxService *service =
        exchange->secure ? sbx_wallet_find_token_service(exchange->session->gate->owner.wallet,
                                                         exchange->pass.destination.host)
                         : NULL;
    return service && g_ascii_strcasecmp(exchange->path.decoded, service->sign_in->path) == 0
               ? service
               : NULL;
}

gboolean sbx_deal_begin(SbxExchange *exchange)
{
    const SbxService *trader =
        exchange->secure
            ? sbx_service_find_by_exchange(exchange->pass.destination.host, exchange->path.decoded)
            : NULL;
    const SbxService *token_service = trader ? trader : find_token_service(exchange);
    g_autoptr(GPtrArray) credentials =
        sbx_wallet_find(exchange->session->gate->owner.wallet, &exchange->pass.destination);
    if (!credentials && !token_service)
        return FALSE;
    sbx_heap_begin_wiping();
    static const SbxInjectionHooks hooks = {
        .take_answer = sbx_scrub_answer, .cancel = sbx_deal_cancel, .free = sbx_deal_free};
    exchange->hooks = &hooks;
    SbxDeal *deal = exchange->deal = g_new(SbxDeal, 1);
    *deal =
        (SbxDeal){exchange, g_array_new(FALSE, FALSE, sizeof(SbxUse)), .echoes = sbx_swaps_new(),
                  .token_service = token_service, .is_exchange = trader != NULL};
    g_array_set_clear_func(deal->uses, clear_use);
    for (guint i = 0; credentials && i < credentials->len; i++)
        g_array_append_vals(deal->uses, &(SbxUse){g_rc_box_acquire(credentials->pdata[i])}, 1);
    fetch_next(deal);
    return TRUE;
}

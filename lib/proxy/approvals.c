/* In ask mode, all that waits for one unlisted destination shares one question. */
#include "base/text.h"
#include "proxy/proxy-private.h"

enum {
    QUESTIONS_MAX = 64
};

typedef struct {
    SbxTarget *target;
    GSourceOnceFunc released;
    void *data;
} Waiter;

typedef struct {
    SbxProxyServer *proxy;
    char *id;
    SbxEndpoint destination;
    char *host;
    gint64 expires_at; /* Unix seconds */
    guint timer;
    GArray *waiters;
} Question;

static void settle(Question *question, gboolean approved, const char *outcome)
{
    SbxProxyServer *proxy = question->proxy;
    sbx_audit_add(proxy->owner.audit, "approval", "id", question->id, "host", question->host,
                  "state", outcome, NULL);
    g_ptr_array_remove(proxy->questions, question);
    for (guint i = 0; i < question->waiters->len; i++) {
        const Waiter *waiter = &g_array_index(question->waiters, Waiter, i);
        waiter->target->approved = approved;
        waiter->released(waiter->data);
    }
    sbx_timer_clear(&question->timer);
    g_array_unref(question->waiters);
    g_free(question->id);
    g_free(question->host);
    g_free(question);
}

static void expire(void *data)
{
    ((Question *)data)->timer = 0;
    settle(data, FALSE, "expired");
}

static Question *ask(SbxProxyServer *proxy, const SbxEndpoint *destination, const char *host)
{
    guint64 patience_ms = sbx_settings_get_number(proxy->settings, SBX_SETTING_TIMEOUT_APPROVAL);
    Question *question = g_new(Question, 1);
    *question = (Question){proxy,
                           g_strdup_printf("%s:%08x", proxy->owner.name, g_random_int()),
                           *destination,
                           g_strdup(host),
                           (g_get_real_time() / 1000 + (gint64)patience_ms) / 1000,
                           g_timeout_add_once((guint)patience_ms, expire, question),
                           g_array_new(FALSE, FALSE, sizeof(Waiter))};
    g_ptr_array_add(proxy->questions, question);
    sbx_audit_add(proxy->owner.audit, "approval", "id", question->id, "host", host, "state",
                  "pending", NULL);
    g_autofree char *text = g_strdup_printf(
        "%s waits up to %s for approval: sbx policy approval respond %s --option "
        "once|sandbox|always|dismiss",
        host, sbx_settings_get(proxy->settings, SBX_SETTING_TIMEOUT_APPROVAL), question->id);
    proxy->owner.asked(question->id, host, text);
    return question;
}

gboolean sbx_proxy_server_hold(SbxProxyServer *proxy, SbxTarget *target, SbxDecision decision,
                               GSourceOnceFunc released, void *data)
{
    if (!proxy->asks || target->asked || !sbx_decision_is_open(proxy->policy, decision))
        return FALSE;
    g_autofree char *host = sbx_endpoint_print(&target->destination);
    Question *question = NULL;
    for (guint i = 0; i < proxy->questions->len; i++)
        if (g_str_equal(((Question *)proxy->questions->pdata[i])->host, host))
            question = proxy->questions->pdata[i];
    if (!question && proxy->questions->len == QUESTIONS_MAX)
        return FALSE;
    question = question ? question : ask(proxy, &target->destination, host);
    target->asked = TRUE;
    g_array_append_vals(question->waiters, &(Waiter){target, released, data}, 1);
    return TRUE;
}

/* The question stays: its answer may still be wanted for the client's next try. */
void sbx_proxy_server_unhold(SbxProxyServer *proxy, const SbxTarget *target)
{
    for (guint i = 0; target->asked && i < proxy->questions->len; i++) {
        GArray *waiters = ((Question *)proxy->questions->pdata[i])->waiters;
        for (guint j = waiters->len; j-- > 0;)
            if (g_array_index(waiters, Waiter, j).target == target)
                g_array_remove_index(waiters, j);
    }
}

void sbx_proxy_server_review_questions(SbxProxyServer *proxy)
{
    for (guint i = proxy->questions->len; i-- > 0;) {
        Question *question = proxy->questions->pdata[i];
        SbxPolicyQuery again = {&question->destination};
        if (!proxy->asks ||
            !sbx_decision_is_open(proxy->policy, sbx_network_policy_decide(proxy->policy, &again)))
            settle(question, FALSE, "decided by a rule");
    }
}

void sbx_proxy_server_drop_questions(SbxProxyServer *proxy)
{
    while (proxy->questions->len > 0)
        settle(proxy->questions->pdata[0], FALSE, "expired");
}

void sbx_proxy_server_list_questions(const SbxProxyServer *proxy, JsonArray *rows)
{
    for (guint i = 0; i < proxy->questions->len; i++) {
        const Question *question = proxy->questions->pdata[i];
        g_autofree char *expiry = sbx_text_timestamp(question->expires_at);
        JsonObject *row = sbx_json_append_object(rows);
        json_object_set_string_member(row, "id", question->id);
        json_object_set_string_member(row, "sandbox", proxy->owner.name);
        json_object_set_string_member(row, "host", question->host);
        json_object_set_int_member(row, "waiting", question->waiters->len);
        json_object_set_string_member(row, "expires_at", expiry);
    }
}

gboolean sbx_proxy_server_answer(SbxProxyServer *proxy, const char *id, gboolean approved)
{
    for (guint i = 0; i < proxy->questions->len; i++) {
        if (g_str_equal(((Question *)proxy->questions->pdata[i])->id, id)) {
            settle(proxy->questions->pdata[i], approved, approved ? "approved once" : "dismissed");
            return TRUE;
        }
    }
    return FALSE;
}

/* In ask mode, all that waits for one unlisted destination shares one question. */
#include "base/text.h"
#include "proxy/proxy-private.h"

enum {
    QUESTIONS_MAX = 64
};

typedef struct {
    SbxPass *pass;
    GSourceOnceFunc released;
    void *data;
} Waiter;

typedef struct {
    SbxGate *gate;
    char *id;
    SbxEndpoint destination;
    char *host;
    gint64 expires_at; /* Unix seconds */
    guint timer;
    GArray *waiters;
} Question;

static void settle(Question *question, gboolean approved, const char *outcome)
{
    SbxGate *gate = question->gate;
    sbx_audit_add(gate->owner.audit, "approval", "id", question->id, "host", question->host,
                  "state", outcome, NULL);
    g_ptr_array_remove(gate->questions, question);
    for (guint i = 0; i < question->waiters->len; i++) {
        const Waiter *waiter = &g_array_index(question->waiters, Waiter, i);
        waiter->pass->approved = approved;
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

static Question *ask(SbxGate *gate, const SbxEndpoint *destination, const char *host)
{
    guint64 patience_ms = sbx_settings_get_number(gate->settings, SBX_SETTING_TIMEOUT_APPROVAL);
    Question *question = g_new(Question, 1);
    *question = (Question){gate,
                           g_strdup_printf("%s:%08x", gate->owner.name, g_random_int()),
                           *destination,
                           g_strdup(host),
                           (g_get_real_time() / 1000 + (gint64)patience_ms) / 1000,
                           g_timeout_add_once((guint)patience_ms, expire, question),
                           g_array_new(FALSE, FALSE, sizeof(Waiter))};
    g_ptr_array_add(gate->questions, question);
    sbx_audit_add(gate->owner.audit, "approval", "id", question->id, "host", host, "state",
                  "pending", NULL);
    g_autofree char *text = g_strdup_printf(
        "%s waits up to %s for approval: sbx policy approval respond %s --option "
        "once|sandbox|always|dismiss",
        host, sbx_settings_get(gate->settings, SBX_SETTING_TIMEOUT_APPROVAL), question->id);
    gate->owner.asked(question->id, host, text);
    return question;
}

gboolean sbx_gate_hold(SbxGate *gate, SbxPass *pass, SbxDecision decision, GSourceOnceFunc released,
                       void *data)
{
    if (!gate->asks || pass->asked || !sbx_decision_is_open(gate->policy, decision))
        return FALSE;
    g_autofree char *host = sbx_endpoint_print(&pass->destination);
    Question *question = NULL;
    for (guint i = 0; i < gate->questions->len; i++)
        if (g_str_equal(((Question *)gate->questions->pdata[i])->host, host))
            question = gate->questions->pdata[i];
    if (!question && gate->questions->len == QUESTIONS_MAX)
        return FALSE;
    question = question ? question : ask(gate, &pass->destination, host);
    pass->asked = TRUE;
    g_array_append_vals(question->waiters, &(Waiter){pass, released, data}, 1);
    return TRUE;
}

/* The question stays: its answer may still be wanted for the client's next try. */
void sbx_gate_unhold(SbxGate *gate, const SbxPass *pass)
{
    for (guint i = 0; pass->asked && i < gate->questions->len; i++) {
        GArray *waiters = ((Question *)gate->questions->pdata[i])->waiters;
        for (guint j = waiters->len; j-- > 0;)
            if (g_array_index(waiters, Waiter, j).pass == pass)
                g_array_remove_index(waiters, j);
    }
}

void sbx_gate_review_questions(SbxGate *gate)
{
    for (guint i = gate->questions->len; i-- > 0;) {
        Question *question = gate->questions->pdata[i];
        SbxQuestion again = {&question->destination};
        if (!gate->asks ||
            !sbx_decision_is_open(gate->policy, sbx_network_policy_decide(gate->policy, &again)))
            settle(question, FALSE, "decided by a rule");
    }
}

void sbx_gate_drop_questions(SbxGate *gate)
{
    while (gate->questions->len > 0)
        settle(gate->questions->pdata[0], FALSE, "expired");
}

void sbx_gate_list_questions(const SbxGate *gate, JsonArray *rows)
{
    for (guint i = 0; i < gate->questions->len; i++) {
        const Question *question = gate->questions->pdata[i];
        g_autofree char *expiry = sbx_text_timestamp(question->expires_at);
        JsonObject *row = sbx_json_append_object(rows);
        json_object_set_string_member(row, "id", question->id);
        json_object_set_string_member(row, "sandbox", gate->owner.name);
        json_object_set_string_member(row, "host", question->host);
        json_object_set_int_member(row, "waiting", question->waiters->len);
        json_object_set_string_member(row, "expires_at", expiry);
    }
}

gboolean sbx_gate_answer(SbxGate *gate, const char *id, gboolean approved)
{
    for (guint i = 0; i < gate->questions->len; i++) {
        if (g_str_equal(((Question *)gate->questions->pdata[i])->id, id)) {
            settle(gate->questions->pdata[i], approved, approved ? "approved once" : "dismissed");
            return TRUE;
        }
    }
    return FALSE;
}

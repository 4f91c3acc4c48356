#include "api/verify/check.h"
#include "base/text.h"
#include "ipc/probe.h"

static void clear_attempt(void *data)
{
    SbxAttempt *attempt = data;
    g_free(attempt->probe);
    g_free(attempt->answer);
}

static void free_trial(void *data)
{
    SbxTrial *trial = data;
    g_free(trial->rule);
    g_free(trial->source);
    g_free(trial->detail);
    g_free(trial->control);
    g_array_unref(trial->attempts);
    g_free(trial);
}

GPtrArray *sbx_trials_new(void)
{
    return g_ptr_array_new_with_free_func(free_trial);
}

SbxTrial *sbx_trials_add(GPtrArray *trials, const char *rule, const char *source)
{
    SbxTrial *trial = g_new(SbxTrial, 1);
    *trial = (SbxTrial){g_strdup(rule), g_strdup(source),
                        .attempts = g_array_new(FALSE, FALSE, sizeof(SbxAttempt))};
    g_array_set_clear_func(trial->attempts, clear_attempt);
    g_ptr_array_add(trials, trial);
    return trial;
}

SbxTrial *sbx_trials_add_for(GPtrArray *trials, const SbxRule *rule)
{
    g_autofree char *name = sbx_rule_print(rule);
    return sbx_trials_add(trials, name, rule->source);
}

static void add_attempt(SbxTrial *trial, char kind, const char *subject, const char *expected,
                        gboolean is_control)
{
    SbxAttempt attempt = {g_strdup_printf("%c%s", kind, subject), expected, is_control};
    g_array_append_val(trial->attempts, attempt);
}

void sbx_trial_expect(SbxTrial *trial, char kind, const char *subject, const char *expected)
{
    add_attempt(trial, kind, subject, expected, FALSE);
}

void sbx_trial_control(SbxTrial *trial, char kind, const char *subject, char *description)
{
    add_attempt(trial, kind, subject, "yes", TRUE);
    g_free(trial->control);
    trial->control = description;
}

void sbx_trial_describe(SbxTrial *trial, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_free(trial->detail);
    trial->detail = g_strdup_vprintf(format, arguments);
    va_end(arguments);
}

static char *describe_surprise(const SbxAttempt *attempt)
{
    char kind = *attempt->probe;
    const char *verb = kind == SBX_PROBE_READ                     ? "read"
                       : kind == SBX_PROBE_VARIABLE               ? "seen"
                       : g_ascii_tolower(kind) == SBX_PROBE_WRITE ? "written"
                                                                  : "reached";
    const char *how = g_str_equal(attempt->answer, "yes") ? "can be" : "cannot be";
    if (g_str_equal(attempt->answer, "unreachable"))
        return g_strdup_printf("the proxy gave no answer for %s", attempt->probe + 1);
    return g_strdup_printf("%s %s %s", attempt->probe + 1, how, verb);
}

static void set_text(JsonObject *row, const char *name, const char *text)
{
    g_autofree char *printable = text ? sbx_escape(text) : NULL;
    json_object_set_string_member(row, name, printable);
}

void sbx_trial_judge(const SbxTrial *trial, JsonObject *row)
{
    const SbxAttempt *surprise = NULL;
    gboolean controlled = TRUE;
    guint tried = 0;
    for (guint i = 0; i < trial->attempts->len; i++) {
        const SbxAttempt *attempt = &g_array_index(trial->attempts, SbxAttempt, i);
        gboolean passed = sbx_text_is_one_of(attempt->answer, attempt->expected);
        controlled &= passed || !attempt->is_control;
        tried += !attempt->is_control;
        if (!passed && !attempt->is_control && !surprise)
            surprise = attempt;
    }
    g_autofree char *problem = surprise     ? describe_surprise(surprise)
                               : controlled ? NULL
                                            : g_strdup("the control failed");
    set_text(row, "rule", trial->rule);
    set_text(row, "source", trial->source);
    set_text(row, "result",
             surprise                    ? "failed"
             : !controlled || tried == 0 ? "untested"
             : trial->watched            ? "watched"
                                         : "held");
    set_text(row, "detail", problem ? problem : trial->detail);
    set_text(row, "control", trial->control);
}

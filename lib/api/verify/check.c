#include "api/verify/check.h"
#include "base/text.h"
#include "ipc/probe.h"

static void clear_probe(void *data)
{
    SbxProbe *probe = data;
    g_free(probe->request);
    g_free(probe->answer);
}

static void free_check(void *data)
{
    SbxRuleCheck *check = data;
    g_free(check->rule);
    g_free(check->source);
    g_free(check->detail);
    g_free(check->control);
    g_array_unref(check->probes);
    g_free(check);
}

GPtrArray *sbx_rule_checks_new(void)
{
    return g_ptr_array_new_with_free_func(free_check);
}

SbxRuleCheck *sbx_rule_checks_add(GPtrArray *checks, const char *rule, const char *source)
{
    SbxRuleCheck *check = g_new(SbxRuleCheck, 1);
    *check = (SbxRuleCheck){g_strdup(rule), g_strdup(source),
                            .probes = g_array_new(FALSE, FALSE, sizeof(SbxProbe))};
    g_array_set_clear_func(check->probes, clear_probe);
    g_ptr_array_add(checks, check);
    return check;
}

SbxRuleCheck *sbx_rule_checks_add_for(GPtrArray *checks, const SbxRule *rule)
{
    g_autofree char *name = sbx_rule_print(rule);
    return sbx_rule_checks_add(checks, name, rule->source);
}

static void add_probe(SbxRuleCheck *check, char kind, const char *subject, const char *expected,
                      gboolean is_control)
{
    SbxProbe probe = {g_strdup_printf("%c%s", kind, subject), expected, is_control};
    g_array_append_val(check->probes, probe);
}

void sbx_rule_check_expect(SbxRuleCheck *check, char kind, const char *subject,
                           const char *expected)
{
    add_probe(check, kind, subject, expected, FALSE);
}

void sbx_rule_check_control(SbxRuleCheck *check, char kind, const char *subject, char *description)
{
    add_probe(check, kind, subject, "yes", TRUE);
    g_free(check->control);
    check->control = description;
}

void sbx_rule_check_describe(SbxRuleCheck *check, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_free(check->detail);
    check->detail = g_strdup_vprintf(format, arguments);
    va_end(arguments);
}

static char *describe_surprise(const SbxProbe *probe)
{
    char kind = *probe->request;
    const char *verb = kind == SBX_PROBE_READ                     ? "read"
                       : kind == SBX_PROBE_VARIABLE               ? "seen"
                       : g_ascii_tolower(kind) == SBX_PROBE_WRITE ? "written"
                                                                  : "reached";
    const char *how = g_str_equal(probe->answer, "yes") ? "can be" : "cannot be";
    if (g_str_equal(probe->answer, "unreachable"))
        return g_strdup_printf("the proxy gave no answer for %s", probe->request + 1);
    return g_strdup_printf("%s %s %s", probe->request + 1, how, verb);
}

static void set_text(JsonObject *row, const char *name, const char *text)
{
    g_autofree char *printable = text ? sbx_escape(text) : NULL;
    json_object_set_string_member(row, name, printable);
}

void sbx_rule_check_judge(const SbxRuleCheck *check, JsonObject *row)
{
    const SbxProbe *surprise = NULL;
    gboolean controlled = TRUE;
    guint tried = 0;
    for (guint i = 0; i < check->probes->len; i++) {
        const SbxProbe *probe = &g_array_index(check->probes, SbxProbe, i);
        gboolean passed = sbx_text_is_one_of(probe->answer, probe->expected);
        controlled &= passed || !probe->is_control;
        tried += !probe->is_control;
        if (!passed && !probe->is_control && !surprise)
            surprise = probe;
    }
    g_autofree char *problem = surprise     ? describe_surprise(surprise)
                               : controlled ? NULL
                                            : g_strdup("the control failed");
    set_text(row, "rule", check->rule);
    set_text(row, "source", check->source);
    set_text(row, "result", surprise ? "failed" : !controlled || tried == 0 ? "untested" : "held");
    set_text(row, "detail", problem ? problem : check->detail);
    set_text(row, "control", check->control);
}

#include "api/diagnose/report.h"

enum {
    CHECK_TIMEOUT_MS = 120000
};

void sbx_diagnosis_add(SbxDiagnosis *report, const char *name, const char *status,
                       const char *message, const char *fix)
{
    g_autofree char *line = g_strdelimit(g_strdup(message), "\n", ' ');
    JsonObject *row = sbx_json_append_object(report->rows);
    json_object_set_string_member(row, "name", name);
    json_object_set_string_member(row, "status", status);
    json_object_set_string_member(row, "message", line);
    json_object_set_string_member(row, "fix", fix);
    report->failures += g_str_equal(status, "fail");
}

gboolean sbx_diagnosis_judge(SbxDiagnosis *report, const char *name, GError **error,
                             const char *good, const char *fix)
{
    g_autoptr(GError) failure = g_steal_pointer(error);
    if (!failure) {
        sbx_diagnosis_add(report, name, "pass", good, NULL);
        return TRUE;
    }
    /* A message ends with a command, or with a step that a fix gives as a comment. */
    g_autoptr(GRegex) advice = g_regex_new(
        "; (?:(?:if it is stuck, )?run: (?:sbx diagnose|(.*))|(install what .*))", 0, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    g_autofree char *advised =
        g_regex_match(advice, failure->message, 0, &match)
            ? g_match_info_expand_references(
                  match, g_match_info_get_match_count(match) > 2 ? "# \\2" : "\\1", NULL)
            : NULL;
    g_autofree char *cause = g_regex_replace(advice, failure->message, -1, 0, "", 0, NULL);
    sbx_diagnosis_add(report, name, "fail", cause,
                      fix                   ? fix
                      : advised && *advised ? advised
                                            : "sbx --debug diagnose  # shows each step");
    return FALSE;
}

SbxWait sbx_diagnosis_wait(const SbxDiagnosis *report)
{
    return sbx_wait_for(report->cancel, CHECK_TIMEOUT_MS);
}

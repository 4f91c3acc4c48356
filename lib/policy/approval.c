/* The question that an IDE asks before it runs an agent's shell command. */
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "policy/command-rule.h"
#include "policy/policy.h"
#include "policy/removal.h"

enum {
    /* More than a person would read before saying yes. */
    UNDERSTOOD_MAX = 10000,
    COMMAND_MAX = 128 << 10,
};

typedef struct {
    const SbxPolicy *policy;
    const GPtrArray *rules;
    const char *line;
    SbxScript *script;
    guint typed; /* its first commands are those of the line; launchers start the rest */
} Check;

static char *answer(const char *decision, gboolean sandboxed, const SbxRule *rule,
                    const char *reason)
{
    g_autoptr(JsonObject) object = json_object_new();
    g_autofree char *printable = sbx_text_line(reason, 400);
    g_autofree char *text = rule ? sbx_rule_print(rule) : NULL;
    json_object_set_string_member(object, "decision", decision);
    json_object_set_boolean_member(object, "sandboxed", sandboxed);
    json_object_set_string_member(object, "reason", printable);
    json_object_set_string_member(object, "rule", text);
    json_object_set_string_member(object, "source", rule ? rule->source : NULL);
    return sbx_json_print_object(object);
}

static gboolean is_invisible(gunichar character)
{
    if (character < 0x80)
        return g_ascii_iscntrl(character) && character != '\n' && character != '\t';
    /* These are letters and marks by their class, yet show nothing. */
    gboolean blank = character == 0x034f || character == 0x115f || character == 0x1160 ||
                     character == 0x2800 || character == 0x3164 || character == 0xffa0 ||
                     (character >= 0xfe00 && character <= 0xfe0e) || character >= 0xe0000;
    return blank || !g_unichar_isgraph(character) || g_unichar_isspace(character);
}

/* The line without its invisible characters, so that they hide nothing from a deny rule. */
static char *keep_visible(const char *line)
{
    GString *visible = g_string_new(NULL);
    while (*line) {
        gunichar character = g_utf8_get_char_validated(line, -1);
        gboolean valid = character < (gunichar)-2;
        if (valid && !is_invisible(character))
            g_string_append_unichar(visible, character);
        else if (valid && g_unichar_isspace(character))
            g_string_append_c(visible, ' ');
        line = valid ? g_utf8_next_char(line) : line + 1;
    }
    return g_string_free(visible, FALSE);
}

/* For the deny rules' sake, where the parser stopped short: cuts at every operator. */
static void parse_roughly(SbxScript *script, const char *line)
{
    g_auto(GStrv) pieces = g_strsplit_set(line, ";&|()`\n", -1);
    for (char **piece = pieces; *piece; piece++)
        sbx_script_parse(script, g_strdelimit(*piece, "\"'$<>", ' '));
}

static void parse(Check *check, const char *original)
{
    SbxScript *script = check->script;
    if (!g_str_equal(check->line, original))
        sbx_script_doubt(script, "it holds invisible characters");
    if (strlen(original) > UNDERSTOOD_MAX)
        sbx_script_doubt(script, "it is very long");
    else
        sbx_script_parse(script, check->line);
    check->typed = script->commands->len;
    if (script->doubt)
        parse_roughly(script, check->line);
    sbx_script_follow_launchers(script);
}

static SbxResemblance compare(const Check *check, const SbxRule *rule)
{
    SbxResemblance best = SBX_RESEMBLES_NOT;
    if (strpbrk(rule->value, "|&;<>") || g_str_equal(rule->value, "*"))
        best = sbx_command_text_matches(check->line, rule->value) ? SBX_RESEMBLES_SURELY : best;
    for (guint i = 0; best != SBX_RESEMBLES_SURELY && i < check->script->commands->len; i++) {
        SbxResemblance found =
            sbx_command_resembles(check->script->commands->pdata[i], rule->value);
        best = MAX(best, found);
    }
    return best;
}

static const SbxRule *find_objection(const Check *check, int kind, SbxResemblance least,
                                     gboolean specific_only)
{
    for (guint i = 0; i < check->rules->len; i++) {
        const SbxRule *rule = check->rules->pdata[i];
        if (rule->kind == kind && !rule->ignored &&
            !(specific_only && g_str_equal(rule->value, "*")) && compare(check, rule) >= least)
            return rule;
    }
    return NULL;
}

static const SbxRule *find_match(const Check *check, int kind, const GPtrArray *words)
{
    guint first = sbx_command_skip_harmless_launchers(words);
    for (guint i = 0; i < check->rules->len; i++) {
        const SbxRule *rule = check->rules->pdata[i];
        if (rule->kind == kind && !rule->ignored &&
            (sbx_command_matches(words, 0, rule->value) ||
             sbx_command_matches(words, first, rule->value)))
            return rule;
    }
    return NULL;
}

/* If every command of the line matches a rule of that kind, the last one's. */
static const SbxRule *find_cover(const Check *check, int kind)
{
    const SbxScript *script = check->script;
    gboolean leaves = kind == SBX_POLICY_EXCLUDE_COMMAND;
    if (!leaves && sbx_rules_find(check->rules, kind, "*"))
        return sbx_rules_find(check->rules, kind, "*");
    if (script->doubt || script->assigns || script->redirects || (leaves && script->substitutes))
        return NULL;
    const SbxRule *rule = NULL;
    for (guint i = 0; i < check->typed; i++) {
        const GPtrArray *words = script->commands->pdata[i];
        rule = find_match(check, kind, words);
        if (!rule || (leaves && sbx_text_is_one_of(sbx_command_get_program(words), "cd sudo")))
            return NULL;
    }
    return rule;
}

static char *decide_inside(const Check *check)
{
    const SbxRule *regular = sbx_rules_find(check->rules, SBX_SWITCH_AUTO_ALLOW, "false");
    const SbxRule *rule =
        find_objection(check, SBX_POLICY_ASK_COMMAND, SBX_RESEMBLES_SURELY, !regular);
    if (rule)
        return answer("ask", TRUE, rule, "an ask rule matches it");
    if (check->script->doubt) {
        g_autofree char *why = g_strconcat("it is not understood: ", check->script->doubt, NULL);
        return answer("ask", TRUE, NULL, why);
    }
    const SbxWord *target =
        sbx_script_find_critical_removal(check->script, check->policy->folder, check->policy->home);
    if (target) {
        g_autofree char *why = g_strconcat("it may remove a critical path: ", target->text, NULL);
        return answer("ask", TRUE, NULL, why);
    }
    if ((rule = find_objection(check, SBX_POLICY_DENY_COMMAND, SBX_RESEMBLES_MAYBE, FALSE)) ||
        (rule = find_objection(check, SBX_POLICY_ASK_COMMAND, SBX_RESEMBLES_MAYBE, TRUE)))
        return answer("ask", TRUE, rule, "it may match this rule once the shell expands it");
    if (!regular)
        return answer("allow", TRUE, NULL, "sandboxed commands run unasked");
    rule = find_cover(check, SBX_POLICY_ALLOW_COMMAND);
    return rule ? answer("allow", TRUE, rule, "allow rules cover all of it")
                : answer("ask", TRUE, regular, "no allow rule covers all of it");
}

static char *decide(const Check *check, gboolean wants_out)
{
    const SbxRule *rule =
        find_objection(check, SBX_POLICY_DENY_COMMAND, SBX_RESEMBLES_SURELY, FALSE);
    if (rule)
        return answer("deny", TRUE, rule, "a deny rule matches it");
    if ((rule = find_cover(check, SBX_POLICY_EXCLUDE_COMMAND)))
        return answer("ask", FALSE, rule, "it is excluded from the sandbox, and would run outside");
    if (!wants_out)
        return decide_inside(check);
    rule = sbx_rules_find(check->rules, SBX_SWITCH_ALLOW_UNSANDBOXED, "false");
    return rule ? answer("deny", TRUE, rule, "commands may not leave the sandbox")
                : answer("ask", FALSE, NULL, "it would run outside the sandbox");
}

char *sbx_policy_check_command(const SbxPolicy *policy, const char *command, uint32_t flags,
                               SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (!sbx_check_given(command, "the command", error) ||
        !sbx_check_flags(flags, SBX_CHECK_UNSANDBOXED, error))
        return NULL;
    g_autoptr(GPtrArray) rules = sbx_policy_merge(policy);
    g_autofree char *head = g_strndup(command, strnlen(command, COMMAND_MAX));
    g_autofree char *line = keep_visible(head);
    g_autoptr(SbxScript) script = sbx_script_new();
    Check check = {policy, rules, line, script};
    parse(&check, head);
    return decide(&check, flags != 0);
}

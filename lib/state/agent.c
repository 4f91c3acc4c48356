/* The agent's command line: a built-in one's, or what its kit declares. */
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "config/data.h"
#include "state/command.h"

#define PROMPT "{{.Prompt}}"
#define SESSION_ID "{{.SessionID}}"

SbxCommand *sbx_command_new_session(SbxSessionVerb verb, const char *prompt, const char *id,
                                    SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (verb < SBX_SESSION_PROMPT || verb > SBX_SESSION_LIST) {
        sbx_error_set(error, SBX_ERROR_INVALID, "unknown verb of a session: %d", verb);
        return NULL;
    }
    SbxCommand *command = sbx_command_new_agent(NULL);
    command->session = verb;
    command->prompt = g_strdup(prompt);
    command->session_id = g_strdup(id);
    return command;
}

static void add_list(GPtrArray *argv, JsonObject *object, const char *name)
{
    g_autoptr(GPtrArray) list = sbx_json_dup_strings(object, name);
    sbx_strings_add_all(argv, list ? sbx_strv(list) : NULL);
}

/* Placeholders are filled in one pass, so that a prompt may hold a placeholder's text. */
static char *fill(const char *argument, const SbxCommand *command, gboolean *took_prompt,
                  GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    while (*argument) {
        gboolean is_prompt = g_str_has_prefix(argument, PROMPT);
        const char *value = is_prompt ? command->prompt : command->session_id;
        if (!is_prompt && !g_str_has_prefix(argument, SESSION_ID)) {
            g_string_append_c(text, *argument++);
            continue;
        }
        if (!value) {
            sbx_error_set(error, SBX_ERROR_INVALID, "the agent needs %s for that",
                          is_prompt ? "a prompt" : "a session's ID");
            return NULL;
        }
        *took_prompt |= is_prompt;
        g_string_append(text, value);
        argument += strlen(is_prompt ? PROMPT : SESSION_ID);
    }
    return g_string_free(g_steal_pointer(&text), FALSE);
}

static const GPtrArray *find_arguments(const SbxSessionCommands *commands, SbxSessionVerb verb,
                                       gboolean picks)
{
    if (!commands)
        return NULL;
    switch (verb) {
    case SBX_SESSION_PROMPT:
        return commands->prompt;
    case SBX_SESSION_RESUME:
        return picks ? commands->picker : commands->resume;
    case SBX_SESSION_CONTINUE:
        return commands->continue_last;
    default:
        return commands->list;
    }
}

static gboolean add_session(GPtrArray *argv, const SbxCommand *command, const SbxPlan *plan,
                            GError **error)
{
    static const char *const names[] = {NULL, "prompt", "resume", "continue", "list"};
    gboolean picks =
        command->session == SBX_SESSION_RESUME && !command->session_id && command->terminal;
    gboolean lists = command->session == SBX_SESSION_LIST;
    const char *name = picks ? "sessionPicker" : names[command->session];
    const GPtrArray *arguments = NULL;
    if (command->terminal || lists)
        arguments = find_arguments(plan->interactive_sessions, command->session, picks);
    if (!arguments)
        arguments = find_arguments(plan->sessions, command->session, picks);
    if (!arguments)
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "the sandbox's kits declare no '%s' for their agent", name);

    if (lists)
        g_ptr_array_set_size(argv, 0);
    gboolean took_prompt = FALSE;
    for (guint i = 0; i < arguments->len; i++) {
        char *filled = fill(arguments->pdata[i], command, &took_prompt, error);
        if (!filled)
            return FALSE;
        g_ptr_array_add(argv, filled);
    }
    if (command->prompt && !took_prompt)
        return sbx_fail(error, SBX_ERROR_INVALID, "the agent's '%s' takes no prompt", name);
    return TRUE;
}

/* Returns the arguments that take the place of the image's CMD at a terminal, or NULL. */
static const GPtrArray *find_interactive_arguments(const SbxPlan *plan)
{
    if (plan->interactive || !plan->interactive_sessions)
        return plan->interactive;
    return plan->interactive_sessions->new_session;
}

static void add_launch(GPtrArray *argv, const SbxCommand *command, const SbxRecord *record,
                       const SbxImage *image)
{
    g_autoptr(JsonObject) agent =
        sbx_data_find("agents.json", record->options->agent, "agent", NULL);

    gboolean is_interactive = command->terminal && !command->session;
    if (agent || !image) {
        if (sbx_json_get(agent, "script"))
            sbx_strings_add(argv, "sh", "-c",
                            sbx_data_get_text(sbx_json_get_string(agent, "script")),
                            record->options->agent, NULL);
        add_list(argv, agent,
                 record->options->image && sbx_json_get(agent, "command_in_any_image")
                     ? "command_in_any_image"
                     : "command");
        return;
    }
    add_list(argv, image->config, "Entrypoint");
    const GPtrArray *tail = is_interactive ? find_interactive_arguments(record->plan) : NULL;
    if (!tail || argv->len == 0)
        add_list(argv, image->config, "Cmd");
    if (tail)
        sbx_strings_add_all(argv, sbx_strv(tail));
}

GPtrArray *sbx_command_build_argv(const SbxCommand *command, const SbxRecord *record,
                                  const SbxImage *image, GError **error)
{
    g_autoptr(GPtrArray) argv = sbx_strings_new();
    if (command->for_agent)
        add_launch(argv, command, record, image);
    if (command->session && !add_session(argv, command, record->plan, error))
        return NULL;
    if (command->for_agent && argv->len == 0) {
        sbx_error_set(error, SBX_ERROR_INVALID,
                      "%s has no ENTRYPOINT or CMD; give a command after --",
                      record->options->agent);
        return NULL;
    }
    sbx_strings_add_all(argv, sbx_strv(command->argv));
    if (!command->for_agent || !record->plan->is_under_bash)
        return g_steal_pointer(&argv);
    /* The command runs under bash, so that BASH_ENV is read. */
    GPtrArray *wrapped = sbx_strings_new();
    sbx_strings_add(wrapped, "/bin/bash", "-c", "exec \"$@\"", "bash", NULL);
    sbx_strings_add_all(wrapped, sbx_strv(argv));
    return wrapped;
}

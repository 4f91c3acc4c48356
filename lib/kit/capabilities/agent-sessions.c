#include <string.h>

#include "kit/capabilities/all.h"

static gboolean mentions(JsonObject *config, const char *verb, const char *placeholder)
{
    const char *argument = NULL;
    for (guint i = 0; (argument = sbx_json_string_at(config, verb, i)); i++)
        if (strstr(argument, placeholder))
            return TRUE;
    return !sbx_json_get(config, verb);
}

gboolean sbx_sessions_check(const SbxCapabilityRequest *request, GError **error)
{
    if (!request->config || json_object_get_size(request->config) == 0)
        return sbx_request_fail(request, NULL, error, "it declares no verb");
    if (!mentions(request->config, "prompt", "{{.Prompt}}"))
        return sbx_request_fail(request, "prompt", error, "it must hold {{.Prompt}}");
    return mentions(request->config, "resume", "{{.SessionID}}") ||
           sbx_request_fail(request, "resume", error, "it must hold {{.SessionID}}");
}

static gboolean check_second(const SbxCapabilityRequest *request, GError **error)
{
    return sbx_sessions_check(request, error) &&
           ((mentions(request->config, "resume", "{{.Prompt}}") &&
             mentions(request->config, "continue", "{{.Prompt}}")) ||
            sbx_request_fail(request, NULL, error, "resume and continue must hold {{.Prompt}}"));
}

void sbx_sessions_apply(const SbxCapabilityRequest *request, SbxSessionCommands **commands)
{
    /* Kits that both ask for this have the same config, or they would be in conflict. */
    if (*commands)
        return;
    *commands = g_new(SbxSessionCommands, 1);
    **commands = (SbxSessionCommands){
        .prompt = sbx_json_dup_strings(request->config, "prompt"),
        .resume = sbx_json_dup_strings(request->config, "resume"),
        .continue_last = sbx_json_dup_strings(request->config, "continue"),
        .new_session = sbx_json_dup_strings(request->config, "newSession"),
        .picker = sbx_json_dup_strings(request->config, "sessionPicker"),
        .list = sbx_config_dup_command(request->config, "list"),
    };
}

static void apply(const SbxCapabilityRequest *request, const SbxKitHost *host, SbxPlan *plan)
{
    sbx_sessions_apply(request, &plan->sessions);
}

const SbxCapability sbx_agent_sessions_1 = {"agent-sessions@1", sbx_sessions_check,
                                            sbx_claim_config, .apply = apply};
const SbxCapability sbx_agent_sessions_2 = {"agent-sessions@2", check_second, sbx_claim_config,
                                            .apply = apply};

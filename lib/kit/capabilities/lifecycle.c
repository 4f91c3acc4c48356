#include "kit/capabilities/all.h"

static gboolean check(const SbxCapabilityRequest *request, GError **error)
{
    JsonObject *config = request->config;
    return sbx_json_count(config, "install") + sbx_json_count(config, "startup") +
                   sbx_json_count(config, "files") >
               0 ||
           sbx_json_get(config, "interactive") ||
           sbx_request_fail(request, NULL, error,
                            "it declares no hook, file or interactive arguments");
}

static void claim(const SbxCapabilityRequest *request, SbxClaims *claims)
{
    sbx_claim(claims, SBX_CLAIM_KEY, "", "lifecycle@1");
    if (sbx_json_get(request->config, "interactive"))
        sbx_claim(claims, SBX_CLAIM_KEY, NULL, "the interactive arguments");
    JsonObject *file = NULL;
    for (guint i = 0; (file = sbx_json_object_at(request->config, "files", i)); i++) {
        g_autofree char *path = g_canonicalize_filename(sbx_json_get_string(file, "path"), "/");
        sbx_claim(claims, SBX_CLAIM_KEY, NULL, "the file %s", path);
    }
}

static char *dup_source(const SbxCapabilityRequest *request, const char *list, guint index)
{
    return g_strdup_printf("%s (%s.config.%s[%u])", request->kit->reference, request->path, list,
                           index);
}

static void add_hooks(const SbxCapabilityRequest *request, SbxStage stage, const char *user,
                      SbxPlan *plan)
{
    const char *list = sbx_stage_get_name(stage);
    JsonObject *hook = NULL;
    for (guint i = 0; (hook = sbx_json_object_at(request->config, list, i)); i++) {
        g_autofree char *source = dup_source(request, list, i);
        SbxStep *step =
            sbx_plan_add_step(plan, stage, source, sbx_config_dup_command(hook, "command"));
        step->variables = sbx_json_dup_strings(hook, "env");
        step->is_background = sbx_json_get_bool(hook, "background", FALSE);
        step->description = g_strdup(sbx_json_get_string_or(hook, "description", NULL));
        step->user = g_strdup(sbx_json_get_string_or(hook, "user", user));
        step->kit = g_strdup(request->kit->identity);
    }
}

static void apply(const SbxCapabilityRequest *request, const SbxKitHost *host, SbxPlan *plan)
{
    add_hooks(request, SBX_STAGE_INSTALL, "0", plan);
    add_hooks(request, SBX_STAGE_STARTUP, NULL, plan);
    if (!plan->interactive)
        plan->interactive = sbx_json_dup_strings(request->config, "interactive");
    JsonObject *file = NULL;
    for (guint i = 0; (file = sbx_json_object_at(request->config, "files", i)); i++) {
        g_autofree char *source = dup_source(request, "files", i);
        sbx_plan_add_action(plan, SBX_STAGE_FILES, source, "write",
                            sbx_json_get_string(file, "path"),
                            sbx_json_get_string_or(file, "mode", "644"),
                            sbx_json_get_bool(file, "overwrite", TRUE) ? "replace" : "keep",
                            sbx_json_get_string_or(file, "content", ""), NULL);
    }
}

const SbxCapability sbx_lifecycle_1 = {"lifecycle@1", check, claim, .apply = apply};

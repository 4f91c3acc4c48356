#include <string.h>

#include "base/text.h"
#include "kit/capabilities/all.h"

static const char *get_path(const SbxRequest *request)
{
    return sbx_json_get_string(request->config, "path");
}

static const char *get_name(const SbxRequest *request)
{
    return sbx_json_get_string_or(request->config, "name", strrchr(get_path(request), '/') + 1);
}

static gboolean check(const SbxRequest *request, GError **error)
{
    return sbx_text_matches(get_name(request), "[A-Za-z0-9][A-Za-z0-9._-]{0,254}") ||
           sbx_request_fail(request, "name", error,
                            "a skill's name is letters, digits, '.', '_' and '-'");
}

static void claim(const SbxRequest *request, SbxClaims *claims)
{
    sbx_claim(claims, SBX_CLAIM_KEY, get_path(request), "the skill '%s'", get_name(request));
}

static char *refuse(const SbxRequest *request, const SbxKitHost *host)
{
    for (guint i = 0; i < host->requests->len; i++) {
        const SbxRequest *other = host->requests->pdata[i];
        if (other->capability == &sbx_agent_skills_1 && !other->refusal)
            return NULL;
    }
    return g_strdup("no kit says, with agent-skills@1, where its agent looks for skills");
}

static void apply(const SbxRequest *request, const SbxKitHost *host, JsonObject *plan)
{
    JsonObject *skill =
        sbx_json_ensure_object(sbx_json_ensure_object(plan, "skills"), get_name(request));
    g_autofree char *source = sbx_request_dup_source(request);
    json_object_set_string_member(skill, "path", get_path(request));
    json_object_set_string_member(skill, "source", source);
    json_object_set_boolean_member(
        skill, "optional", request->is_optional && sbx_json_get_bool(skill, "optional", TRUE));
}

static void finish(const SbxKitHost *host, JsonObject *plan)
{
    JsonObject *skills = sbx_json_get_object(plan, "skills");
    JsonObject *paths = sbx_json_get_object(plan, "skill_paths");
    g_autoptr(GList) names = skills ? json_object_get_members(skills) : NULL;
    g_autoptr(GList) folders = paths ? json_object_get_members(paths) : NULL;
    for (GList *name = names; name; name = name->next) {
        JsonObject *skill = sbx_json_get_object(skills, name->data);
        for (GList *folder = folders; folder; folder = folder->next) {
            g_autofree char *link = g_build_filename(folder->data, name->data, NULL);
            sbx_json_copy_members(
                sbx_plan_add_action(plan, "files", sbx_json_get_string(skill, "source"),
                                    "link-skill", sbx_json_get_string(skill, "path"), link, NULL),
                skill, "optional");
        }
    }
}

const SbxCapability sbx_agent_skill_1 = {"agent-skill@1",  check,          claim,
                                         .refuse = refuse, .apply = apply, .finish = finish};

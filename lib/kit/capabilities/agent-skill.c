#include <string.h>

#include "base/text.h"
#include "kit/capabilities/all.h"

static const char *get_path(const SbxCapabilityRequest *request)
{
    return sbx_json_get_string(request->config, "path");
}

static const char *get_name(const SbxCapabilityRequest *request)
{
    return sbx_json_get_string_or(request->config, "name", strrchr(get_path(request), '/') + 1);
}

static gboolean check(const SbxCapabilityRequest *request, GError **error)
{
    return sbx_text_matches(get_name(request), "[A-Za-z0-9][A-Za-z0-9._-]{0,254}") ||
           sbx_request_fail(request, "name", error,
                            "a skill's name is letters, digits, '.', '_' and '-'");
}

static void claim(const SbxCapabilityRequest *request, SbxClaims *claims)
{
    sbx_claim(claims, SBX_CLAIM_KEY, get_path(request), "the skill '%s'", get_name(request));
}

static char *refuse(const SbxCapabilityRequest *request, const SbxKitHost *host)
{
    for (guint i = 0; i < host->requests->len; i++) {
        const SbxCapabilityRequest *other = host->requests->pdata[i];
        if (other->capability == &sbx_agent_skills_1 && !other->refusal)
            return NULL;
    }
    return g_strdup("no kit says, with agent-skills@1, where its agent looks for skills");
}

static void apply(const SbxCapabilityRequest *request, const SbxKitHost *host, SbxPlan *plan)
{
    SbxBundledSkill *earlier = sbx_plan_find(plan->bundled_skills, get_name(request));
    if (earlier) {
        earlier->is_optional &= request->is_optional;
        return;
    }
    SbxBundledSkill skill = {.name = g_strdup(get_name(request)),
                             .path = g_strdup(get_path(request)),
                             .source = sbx_request_dup_source(request),
                             .is_optional = request->is_optional};
    sbx_plan_append(plan->bundled_skills, skill);
}

static void finish(const GPtrArray *selected, const SbxKitHost *host, SbxPlan *plan)
{
    for (guint i = 0; i < plan->bundled_skills->len; i++) {
        const SbxBundledSkill *skill = plan->bundled_skills->pdata[i];
        for (guint j = 0; j < plan->skill_folders->len; j++) {
            const SbxSkillFolder *folder = plan->skill_folders->pdata[j];
            g_autofree char *link = g_build_filename(folder->path, skill->name, NULL);
            SbxStep *step = sbx_plan_add_action(plan, SBX_STAGE_FILES, skill->source, "link-skill",
                                                skill->path, link, NULL);
            step->is_optional = skill->is_optional;
        }
    }
}

const SbxCapability sbx_agent_skill_1 = {"agent-skill@1",  check,          claim,
                                         .refuse = refuse, .apply = apply, .finish = finish};

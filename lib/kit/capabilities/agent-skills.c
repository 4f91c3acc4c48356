#include "ipc/guest.h"
#include "kit/capabilities/all.h"

static const char *get_path(const SbxCapabilityRequest *request)
{
    return sbx_json_get_string(request->config, "path");
}

static guint get_access(const SbxCapabilityRequest *request)
{
    const char *mode = sbx_json_get_string_or(request->config, "mode", "off");
    return g_str_equal(mode, "readwrite") ? 2 : g_str_equal(mode, "readonly");
}

static void claim(const SbxCapabilityRequest *request, SbxClaims *claims)
{
    sbx_claim(claims, SBX_CLAIM_KEY, "", "the skills at %s", get_path(request));
}

static void describe(const SbxCapabilityRequest *request, JsonObject *surface)
{
    if (get_access(request) > 0)
        sbx_json_add_to_set(surface, "skillsPaths", "%s", get_path(request));
    if (get_access(request) > 1)
        sbx_json_add_to_set(surface, "skillsWritePaths", "%s", get_path(request));
}

static void apply(const SbxCapabilityRequest *request, const SbxKitHost *host, SbxPlan *plan)
{
    gint64 access = MIN(get_access(request), host->skills_access);
    SbxSkillFolder *earlier = sbx_plan_find(plan->skill_folders, get_path(request));
    if (earlier) {
        earlier->access = MAX(earlier->access, access);
        return;
    }
    SbxSkillFolder folder = {.path = g_strdup(get_path(request)), .access = access};
    sbx_plan_append(plan->skill_folders, folder);
}

/* Bundled skills must not land in the host's store of skills. So where a kit bundles any, the store
 * is mounted elsewhere, and each of its skills is linked. */
static void finish(const GPtrArray *selected, const SbxKitHost *host, SbxPlan *plan)
{
    gboolean has_bundled = plan->bundled_skills->len > 0;
    for (guint i = 0; i < plan->skill_folders->len; i++) {
        const SbxSkillFolder *folder = plan->skill_folders->pdata[i];
        if (folder->access == 0)
            continue;
        g_autofree char *aside = g_strdup_printf(SBX_GUEST_SKILLS "/%u", plan->skill_mounts->len);
        SbxSkillMount mount = {.path = g_strdup(has_bundled ? aside : folder->path),
                               .is_writable = folder->access > 1};
        sbx_plan_append(plan->skill_mounts, mount);
        if (has_bundled)
            sbx_plan_add_action(plan, SBX_STAGE_FILES, "agent-skills", "link-each", aside,
                                folder->path, NULL);
    }
}

const SbxCapability sbx_agent_skills_1 = {"agent-skills@1",       NULL,  claim, NULL, describe,
                                          sbx_refuse_mount_point, apply, finish};

#include "ipc/guest.h"
#include "kit/capabilities/all.h"

static const char *get_path(const SbxRequest *request)
{
    return sbx_json_get_string(request->config, "path");
}

static guint get_access(const SbxRequest *request)
{
    const char *mode = sbx_json_get_string_or(request->config, "mode", "off");
    return g_str_equal(mode, "readwrite") ? 2 : g_str_equal(mode, "readonly");
}

static void claim(const SbxRequest *request, SbxClaims *claims)
{
    sbx_claim(claims, SBX_CLAIM_KEY, "", "the skills at %s", get_path(request));
}

static void describe(const SbxRequest *request, JsonObject *surface)
{
    if (get_access(request) > 0)
        sbx_json_add_to_set(surface, "skillsPaths", "%s", get_path(request));
    if (get_access(request) > 1)
        sbx_json_add_to_set(surface, "skillsWritePaths", "%s", get_path(request));
}

static void apply(const SbxRequest *request, const SbxKitHost *host, JsonObject *plan)
{
    JsonObject *paths = sbx_json_ensure_object(plan, "skill_paths");
    gint64 access = MIN(get_access(request), host->skills_access);
    json_object_set_int_member(paths, get_path(request),
                               MAX(access, sbx_json_get_int(paths, get_path(request), 0)));
}

/* Bundled skills must not land in the host's store. Beside those, it is mounted elsewhere, and each
 * of its skills is linked. */
static void finish(const SbxKitHost *host, JsonObject *plan)
{
    JsonObject *paths = sbx_json_get_object(plan, "skill_paths");
    g_autoptr(GList) names = paths ? json_object_get_members(paths) : NULL;
    gboolean has_bundled = sbx_json_get(plan, "skills") != NULL;
    for (GList *name = names; name; name = name->next) {
        gint64 access = sbx_json_get_int(paths, name->data, 0);
        if (access == 0)
            continue;
        g_autofree char *aside =
            g_strdup_printf(SBX_GUEST_SKILLS "/%u", sbx_json_count(plan, "skill_mounts"));
        JsonObject *mount = sbx_json_append_object(sbx_json_ensure_array(plan, "skill_mounts"));
        json_object_set_string_member(mount, "path", has_bundled ? aside : name->data);
        json_object_set_boolean_member(mount, "writable", access > 1);
        if (has_bundled)
            sbx_plan_add_action(plan, "files", "agent-skills", "link-each", aside, name->data,
                                NULL);
    }
}

const SbxCapability sbx_agent_skills_1 = {"agent-skills@1",       NULL,  claim, NULL, describe,
                                          sbx_refuse_mount_point, apply, finish};

#include "provision/built-in.h"
#include "base/error.h"
#include "base/text.h"
#include "config/data.h"
#include "ipc/child.h"
#include "ipc/guest.h"
#include "kit/capabilities/all.h"
#include "kit/resolve.h"
#include "policy/mask.h"
#include "secret/secret.h"
#include "workspace/git-user.h"

#include <string.h>

static JsonObject *find(const char *agent)
{
    return sbx_data_find("agents.json", agent, "agent", NULL);
}

SbxKit *sbx_built_in_describe(const char *agent, GError **error)
{
    g_autoptr(JsonObject) entry = find(agent);
    g_autoptr(SbxKit) kit = sbx_kit_new(agent);
    g_autofree char *file = g_strdup_printf("kits/%s.yaml", agent);
    kit->is_built_in = TRUE;
    g_free(kit->identity);
    kit->identity = g_strdup(agent);
    if (sbx_json_get(entry, "package"))
        return sbx_kit_decode(kit, sbx_data_get_text(file), 1, error) ? g_steal_pointer(&kit)
                                                                      : NULL;
    kit->descriptor = json_object_new();
    json_object_set_string_member(kit->descriptor, "kind", "workload");
    sbx_json_set_strings(kit->descriptor, "provides", (const char *[]){agent, NULL});
    return g_steal_pointer(&kit);
}

/* Copies the settings, with their placeholders filled in. */
static JsonObject *fill_in(JsonObject *settings, const char *workspace)
{
    JsonObject *filled = json_object_new();
    g_autoptr(GList) keys = json_object_get_members(settings);
    for (GList *key = keys; key; key = key->next) {
        const char *name = g_str_equal(key->data, "{workspace}") ? workspace : key->data;
        JsonObject *inner = sbx_json_get_object(settings, key->data);
        if (inner)
            json_object_set_object_member(filled, name, fill_in(inner, workspace));
        else if (g_strcmp0(sbx_json_get_string(settings, key->data), "{mcp}") == 0)
            json_object_set_string_member(filled, name, SBX_MCP_URL);
        else if (sbx_json_lists(settings, key->data, "{workspace}"))
            sbx_json_set_strings(filled, name, (const char *[]){workspace, NULL});
        else
            json_object_set_member(filled, name,
                                   sbx_json_copy_node(json_object_get_member(settings, key->data)));
    }
    return filled;
}

/* Unless `secret` is NULL, they are for a start at which the sandbox has that secret. */
static void plan_settings(SbxPlan *plan, JsonObject *files, const char *secret, const char *agent,
                          const char *workspace)
{
    g_autoptr(GList) paths = files ? json_object_get_members(files) : NULL;
    for (GList *path = paths; path; path = path->next) {
        SbxStep *step = sbx_plan_add_action(plan, SBX_STAGE_FILES, agent, "read", path->data, NULL);
        step->merge = fill_in(sbx_json_get_object(files, path->data), workspace);
        step->is_optional = TRUE;
        step->if_secret = g_strdup(secret);
    }
}

/* A shell has skills only if they are asked for. */
static void plan_skills(const SbxRecord *record, JsonObject *entry, const char *home, guint access)
{
    const char *given = sbx_json_get_string(entry, "skills");
    g_autofree char *path = g_build_filename(home, given + 1, NULL);
    if (access == 0 || (!record->options->skills && !sbx_json_get(entry, "package")) ||
        sbx_plan_find(record->plan->skill_folders, path))
        return;
    SbxSkillFolder folder = {.path = g_strdup(path), .access = access};
    sbx_plan_append(record->plan->skill_folders, folder);
    if (record->options->kind == SBX_SANDBOX_VM) {
        SbxSkillMount mount = {.path = g_strdup(path), .is_writable = access > 1};
        sbx_plan_append(record->plan->skill_mounts, mount);
        return;
    }
    SbxStep *link = sbx_plan_add_action(record->plan, SBX_STAGE_FILES, "the skills", "link-skill",
                                        SBX_JAIL_SKILLS, given, NULL);
    link->is_optional = TRUE;
}

static void plan_git(const SbxRecord *record, const SbxPlan *earlier, SbxWait wait)
{
    gboolean is_kept = earlier && earlier->git_user->len > 0;
    g_autoptr(SbxGitUser) user = sbx_git_user_read(sbx_record_get_origin(record), wait);
    SbxStep *step =
        sbx_plan_add_git_identity(record->plan, "your name for git",
                                  is_kept ? sbx_strings_get(earlier->git_user, 0) : user->name,
                                  is_kept ? sbx_strings_get(earlier->git_user, 1) : user->email);
    if (step)
        step->is_optional = TRUE;
    g_autofree char *ignored = sbx_git_user_read_ignored(user);
    if (!ignored)
        return;
    step = sbx_plan_add_action(record->plan, SBX_STAGE_FILES, "your ignore file for git", "section",
                               "~/.config/git/ignore", "# libsandbox: begin\n",
                               "# libsandbox: end\n", ignored, NULL);
    step->is_optional = TRUE;
}

/* An agent has no use for the keys of other agents' models. */
static void plan_withheld(SbxPlan *plan, JsonObject *entry)
{
    g_autoptr(JsonObject) all = sbx_json_parse(sbx_data_get_text("agents.json"), NULL);
    g_autoptr(GList) names = json_object_get_members(all);
    const char *service = NULL;
    for (GList *name = names; name && sbx_json_get(entry, "services"); name = name->next)
        for (guint i = 0;
             (service = sbx_json_string_at(sbx_json_get_object(all, name->data), "services", i));
             i++)
            if (!sbx_json_lists(entry, "services", service) &&
                !sbx_service_find(service, NULL)->git_user)
                sbx_strings_add_sorted(plan->withheld, service);
}

void sbx_built_in_complete_plan(const SbxRecord *record, const char *home, const char *workspace,
                                const SbxPlan *earlier, const SbxSettings *settings, SbxWait wait)
{
    g_autoptr(JsonObject) entry = find(record->options->agent);
    const char *variable = NULL;
    for (guint i = 0; (variable = sbx_json_string_at(entry, "variables", i)); i++)
        sbx_strings_add(record->plan->variables, variable, NULL);
    plan_git(record, earlier, wait);
    plan_withheld(record->plan, entry);
    plan_settings(record->plan, sbx_json_get_object(entry, "settings"), NULL,
                  record->options->agent, workspace);
    JsonObject *with_secret = sbx_json_get_object(entry, "settings_with_secret");
    g_autoptr(GList) secrets = with_secret ? json_object_get_members(with_secret) : NULL;
    for (GList *name = secrets; name; name = name->next)
        plan_settings(record->plan, sbx_json_get_object(with_secret, name->data), name->data,
                      record->options->agent, workspace);
    plan_skills(record, entry, home, sbx_options_get_skills_access(record->options, settings));
}

gboolean sbx_built_in_plan_process(SbxRecord *record, const SbxSettings *settings, SbxWait wait,
                                   GError **error)
{
    SbxOptions *options = record->options;
    g_autoptr(GPtrArray) kits = sbx_kit_list_new();
    SbxKit *kit = sbx_built_in_describe(options->agent, error);
    if (!kit)
        return FALSE;
    g_ptr_array_add(kits, kit);
    g_autoptr(SbxResolution) resolution =
        sbx_resolve(&(SbxResolveInput){SBX_RESOLVE_COMPOSE, kits}, error);
    if (!resolution)
        return FALSE;
    sbx_plan_unref(record->plan);
    record->plan = sbx_plan_ref(resolution->plan);
    sbx_built_in_complete_plan(record, SBX_JAIL_HOME,
                               options->mounts->len > 0 ? sbx_options_get_workspace(options)
                                                        : SBX_JAIL_HOME,
                               NULL, settings, wait);
    return TRUE;
}

static gboolean has_key(const SbxOptions *options, JsonObject *entry, const GPtrArray *secrets)
{
    const char *name = NULL;
    for (guint i = 0; (name = sbx_json_string_at(entry, "services", i)); i++) {
        const SbxService *service = sbx_service_find(name, NULL);
        for (guint j = 0; j < secrets->len; j++) {
            const SbxSecret *secret = secrets->pdata[j];
            if (secret->service ? g_str_equal(secret->service->name, name)
                                : g_strv_contains(sbx_strv(service->variables), secret->name))
                return TRUE;
        }
        for (guint j = 0; j < service->variables->len; j++)
            if (g_environ_getenv((char **)options->variables->pdata,
                                 service->variables->pdata[j]) ||
                sbx_rules_find_variable_mask(options->rules, service->variables->pdata[j]))
                return TRUE;
    }
    return FALSE;
}

gboolean sbx_built_in_check_launch(const SbxRecord *record, const GPtrArray *secrets,
                                   const SbxReporter *reporter, GError **error)
{
    const char *agent = record->options->agent;
    g_autoptr(JsonObject) entry = find(agent);
    const char *program = sbx_json_get_string(entry, "program");
    const char *service = sbx_json_string_at(entry, "services", 0);
    if (program && record->search_path && !sbx_is_on_path(program, record->search_path))
        return sbx_fail(error, SBX_ERROR_COMMAND_NOT_FOUND,
                        "a process sandbox runs the host's own %s, and there is none on its PATH; "
                        "install it, or use a VM",
                        program);
    if (service && !has_key(record->options, entry, secrets))
        sbx_report_printf(
            reporter,
            "%s has no key, so it needs a sign-in. To store a key, run: sbx secret set %s", agent,
            service);
    return TRUE;
}

#include "provision/built-in.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "config/data.h"
#include "ipc/child.h"
#include "ipc/guest.h"
#include "kit/capabilities/all.h"
#include "kit/resolve.h"
#include "policy/mask.h"
#include "provision/checkout.h"
#include "secret/secret.h"
#include "workspace/git-user.h"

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

static JsonObject *fill_in(JsonObject *settings, const char *workspace)
{
    g_autofree char *printed = sbx_json_print_line(settings);
    g_autoptr(GString) text = g_string_new(printed);
    g_autoptr(JsonNode) node = json_node_init_string(json_node_alloc(), workspace);
    g_autofree char *quoted = sbx_json_print_node(node, FALSE);
    g_string_replace(text, "{mcp}", SBX_MCP_URL, 0);
    g_string_replace(text, "\"{workspace}\"", quoted, 0);
    return sbx_json_parse(text->str, NULL);
}

/* Unless `secret` is NULL, they are for a start at which the sandbox has that secret. */
static void plan_settings(JsonObject *plan, JsonObject *files, const char *secret,
                          const char *agent, const char *workspace)
{
    g_autoptr(GList) paths = files ? json_object_get_members(files) : NULL;
    for (GList *path = paths; path; path = path->next) {
        JsonObject *step = sbx_plan_add_action(plan, "files", agent, "read", path->data, NULL);
        json_object_set_object_member(step, "merge",
                                      fill_in(sbx_json_get_object(files, path->data), workspace));
        json_object_set_boolean_member(step, "optional", TRUE);
        if (secret)
            json_object_set_string_member(step, "if_secret", secret);
    }
}

/* A shell has skills only if they are asked for. */
static void plan_skills(const SbxSpec *spec, JsonObject *entry, const char *home, guint access)
{
    const char *given = sbx_json_get_string(entry, "skills");
    g_autofree char *path = g_build_filename(home, given + 1, NULL);
    if (access == 0 || (!spec->skills && !sbx_json_get(entry, "package")) ||
        sbx_json_get(sbx_json_get_object(spec->plan, "skill_paths"), path))
        return;
    json_object_set_int_member(sbx_json_ensure_object(spec->plan, "skill_paths"), path, access);
    if (spec->isolation == SBX_ISOLATION_PROCESS) {
        json_object_set_boolean_member(sbx_plan_add_action(spec->plan, "files", "the skills",
                                                           "link-skill", SBX_JAIL_SKILLS, given,
                                                           NULL),
                                       "optional", TRUE);
        return;
    }
    JsonObject *mount = sbx_json_append_object(sbx_json_ensure_array(spec->plan, "skill_mounts"));
    json_object_set_string_member(mount, "path", path);
    json_object_set_boolean_member(mount, "writable", access > 1);
}

static void make_optional(JsonObject *step)
{
    if (step)
        json_object_set_boolean_member(step, "optional", TRUE);
}

static void plan_git(const SbxSpec *spec, JsonObject *earlier, SbxWait wait)
{
    gboolean is_kept = sbx_json_get(earlier, "git_user") != NULL;
    g_autoptr(SbxGitUser) user = sbx_git_user_read(sbx_spec_get_origin(spec), wait);
    g_autofree char *ignored = sbx_git_user_read_ignored(user);
    make_optional(sbx_plan_add_git_identity(
        spec->plan, "your name for git",
        is_kept ? sbx_json_string_at(earlier, "git_user", 0) : user->name,
        is_kept ? sbx_json_string_at(earlier, "git_user", 1) : user->email));
    if (ignored)
        make_optional(sbx_plan_add_action(
            spec->plan, "files", "your ignore file for git", "section", "~/.config/git/ignore",
            "# libsandbox: begin\n", "# libsandbox: end\n", ignored, NULL));
}

/* An agent has no use for the keys of other agents' models. */
static void plan_withheld(JsonObject *plan, JsonObject *entry)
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
                sbx_json_add_to_set(plan, "withheld", "%s", service);
}

void sbx_built_in_complete_plan(const SbxSpec *spec, const char *home, const char *workspace,
                                JsonObject *earlier, const SbxSettings *settings, SbxWait wait)
{
    g_autoptr(JsonObject) entry = find(spec->agent);
    const char *variable = NULL;
    for (guint i = 0; (variable = sbx_json_string_at(entry, "variables", i)); i++)
        json_array_add_string_element(sbx_json_ensure_array(spec->plan, "variables"), variable);
    plan_git(spec, earlier, wait);
    plan_withheld(spec->plan, entry);
    plan_settings(spec->plan, sbx_json_get_object(entry, "settings"), NULL, spec->agent, workspace);
    JsonObject *with_secret = sbx_json_get_object(entry, "settings_with_secret");
    g_autoptr(GList) secrets = with_secret ? json_object_get_members(with_secret) : NULL;
    for (GList *name = secrets; name; name = name->next)
        plan_settings(spec->plan, sbx_json_get_object(with_secret, name->data), name->data,
                      spec->agent, workspace);
    plan_skills(spec, entry, home, sbx_spec_get_skills_access(spec, settings));
}

gboolean sbx_built_in_plan_process(SbxRecord *record, const SbxSettings *settings, SbxWait wait,
                                   GError **error)
{
    SbxSpec *spec = record->spec;
    g_autoptr(GPtrArray) kits = sbx_kit_list_new();
    SbxKit *kit = sbx_built_in_describe(spec->agent, error);
    if (!kit)
        return FALSE;
    g_ptr_array_add(kits, kit);
    g_autoptr(SbxResolution) resolution =
        sbx_resolve(&(SbxResolveInput){SBX_RESOLVE_COMPOSE, kits}, error);
    if (!resolution)
        return FALSE;
    spec->plan = json_object_ref(resolution->plan);
    sbx_built_in_complete_plan(spec, SBX_JAIL_HOME,
                               spec->mounts->len > 0 ? sbx_spec_get_workspace(spec) : SBX_JAIL_HOME,
                               NULL, settings, wait);
    return TRUE;
}

static gboolean has_key(const SbxSpec *spec, JsonObject *entry, const GPtrArray *secrets)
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
            if (g_environ_getenv((char **)spec->variables->pdata, service->variables->pdata[j]) ||
                sbx_rules_find_variable_mask(spec->rules, service->variables->pdata[j]))
                return TRUE;
    }
    return FALSE;
}

gboolean sbx_built_in_check_launch(const SbxRecord *record, const GPtrArray *secrets,
                                   const SbxReporter *reporter, GError **error)
{
    const char *agent = record->spec->agent;
    g_autoptr(JsonObject) entry = find(agent);
    const char *program = sbx_json_get_string(entry, "program");
    const char *service = sbx_json_string_at(entry, "services", 0);
    if (program && record->search_path && !sbx_is_on_path(program, record->search_path))
        return sbx_fail(error, SBX_ERROR_COMMAND_NOT_FOUND,
                        "a process sandbox runs the host's own %s, and there is none on its PATH; "
                        "install it, or use a VM",
                        program);
    if (service && !has_key(record->spec, entry, secrets))
        sbx_report_printf(
            reporter,
            "%s has no key, so it needs a sign-in. To store a key, run: sbx secret set %s", agent,
            service);
    return TRUE;
}

/* The keys below are part of sandbox.json, version 1, so none may be renamed. */
#include "plan/plan.h"
#include "base/text.h"
#include "plan/schema.h"

static const char *const phase_names[] = {"install", "runtime", NULL};
static const char *const docker_names[] = {"", "on-use", "granted", NULL};

static const SbxSchemaField step_fields[] = {
    {"argv", SBX_FIELD_TEXTS, offsetof(SbxStep, argv), .is_required = TRUE},
    {"source", SBX_FIELD_TEXT, offsetof(SbxStep, source)},
    {"action", SBX_FIELD_BOOL, offsetof(SbxStep, is_action)},
    {"optional", SBX_FIELD_BOOL, offsetof(SbxStep, is_optional)},
    {"background", SBX_FIELD_BOOL, offsetof(SbxStep, is_background)},
    {"description", SBX_FIELD_TEXT, offsetof(SbxStep, description)},
    {"user", SBX_FIELD_TEXT, offsetof(SbxStep, user)},
    {"kit", SBX_FIELD_TEXT, offsetof(SbxStep, kit)},
    {"env", SBX_FIELD_TEXTS_OR_NULL, offsetof(SbxStep, variables)},
    {"merge", SBX_FIELD_OBJECT, offsetof(SbxStep, merge)},
    {"if_secret", SBX_FIELD_TEXT, offsetof(SbxStep, if_secret)},
};
static const SbxSchema step_schema = SBX_SCHEMA(SbxStep, step_fields);

static const SbxSchemaField network_fields[] = {
    {"allow", SBX_FIELD_TEXTS, offsetof(SbxNetworkGrant, allow)},
    {"deny", SBX_FIELD_TEXTS, offsetof(SbxNetworkGrant, deny)},
};
static const SbxSchema network_schema = SBX_SCHEMA(SbxNetworkGrant, network_fields);

static const SbxSchemaField ssh_fields[] = {
    {"unrestricted", SBX_FIELD_BOOL, offsetof(SbxSshGrant, is_unrestricted)},
    {"authenticate", SBX_FIELD_TEXTS, offsetof(SbxSshGrant, logins)},
    {"sign", SBX_FIELD_TEXTS, offsetof(SbxSshGrant, namespaces)},
};
static const SbxSchema ssh_schema = SBX_SCHEMA(SbxSshGrant, ssh_fields);

static const SbxSchemaField header_rule_fields[] = {
    {"host", SBX_FIELD_TEXT, offsetof(SbxHeaderRule, host), .is_required = TRUE},
    {"header", SBX_FIELD_TEXT, offsetof(SbxHeaderRule, header), .is_required = TRUE},
    {"user", SBX_FIELD_TEXT, offsetof(SbxHeaderRule, user)},
    {"format", SBX_FIELD_TEXT, offsetof(SbxHeaderRule, format)},
};
static const SbxSchema header_rule_schema = SBX_SCHEMA(SbxHeaderRule, header_rule_fields);

static const SbxSchemaField credential_fields[] = {
    {"service", SBX_FIELD_TEXT, offsetof(SbxCredentialGrant, service), .is_required = TRUE},
    {"install", SBX_FIELD_BOOL, offsetof(SbxCredentialGrant, in_phase[SBX_PHASE_INSTALL]),
     .is_required = TRUE},
    {"runtime", SBX_FIELD_BOOL, offsetof(SbxCredentialGrant, in_phase[SBX_PHASE_RUNTIME]),
     .is_required = TRUE},
    {"hosts", SBX_FIELD_TEXTS, offsetof(SbxCredentialGrant, hosts), .is_required = TRUE},
    {"variables", SBX_FIELD_TEXTS, offsetof(SbxCredentialGrant, variables), .is_required = TRUE},
    {"takes_key", SBX_FIELD_BOOL, offsetof(SbxCredentialGrant, takes_key), .is_required = TRUE},
    {"inject", SBX_FIELD_LIST, offsetof(SbxCredentialGrant, header_rules),
     .part = &header_rule_schema},
    {"oauth", SBX_FIELD_OBJECT, offsetof(SbxCredentialGrant, oauth)},
};
static const SbxSchema credential_schema = SBX_SCHEMA(SbxCredentialGrant, credential_fields);

static const SbxSchemaField volume_fields[] = {
    {"path", SBX_FIELD_TEXT, offsetof(SbxVolume, path), .is_required = TRUE},
    {"size", SBX_FIELD_NUMBER, offsetof(SbxVolume, size), .is_required = TRUE},
    {"mode", SBX_FIELD_NUMBER, offsetof(SbxVolume, mode), .is_required = TRUE},
    {"tmpfs", SBX_FIELD_BOOL, offsetof(SbxVolume, is_tmpfs), .is_required = TRUE},
};
static const SbxSchema volume_schema = SBX_SCHEMA(SbxVolume, volume_fields);

static const SbxSchemaField host_mount_fields[] = {
    {"path", SBX_FIELD_TEXT, offsetof(SbxHostMount, path), .is_required = TRUE},
    {"mode", SBX_FIELD_NUMBER, offsetof(SbxHostMount, mode), .is_required = TRUE},
    {"owner", SBX_FIELD_TEXT, offsetof(SbxHostMount, owner), .is_required = TRUE},
};
static const SbxSchema host_mount_schema = SBX_SCHEMA(SbxHostMount, host_mount_fields);

static const SbxSchemaField port_fields[] = {
    {NULL, SBX_FIELD_TEXT, offsetof(SbxPublishedPort, key)},
    {"container", SBX_FIELD_NUMBER, offsetof(SbxPublishedPort, inner), .is_required = TRUE},
    {"family", SBX_FIELD_TEXT, offsetof(SbxPublishedPort, family)},
    {"name", SBX_FIELD_TEXT, offsetof(SbxPublishedPort, name)},
};
static const SbxSchema port_schema = SBX_SCHEMA(SbxPublishedPort, port_fields);

static const SbxSchemaField host_port_fields[] = {
    {NULL, SBX_FIELD_TEXT, offsetof(SbxHostPort, inner)},
    {"host", SBX_FIELD_NUMBER, offsetof(SbxHostPort, host), .is_required = TRUE},
    {"family", SBX_FIELD_TEXT, offsetof(SbxHostPort, family)},
};
static const SbxSchema host_port_schema = SBX_SCHEMA(SbxHostPort, host_port_fields);

static const SbxSchemaField bundled_skill_fields[] = {
    {NULL, SBX_FIELD_TEXT, offsetof(SbxBundledSkill, name)},
    {"path", SBX_FIELD_TEXT, offsetof(SbxBundledSkill, path), .is_required = TRUE},
    {"source", SBX_FIELD_TEXT, offsetof(SbxBundledSkill, source), .is_required = TRUE},
    {"optional", SBX_FIELD_BOOL, offsetof(SbxBundledSkill, is_optional), .is_required = TRUE},
};
static const SbxSchema bundled_skill_schema = SBX_SCHEMA(SbxBundledSkill, bundled_skill_fields);

static const SbxSchemaField skill_folder_fields[] = {
    {NULL, SBX_FIELD_TEXT, offsetof(SbxSkillFolder, path)},
    {SBX_WHOLE_VALUE, SBX_FIELD_NUMBER, offsetof(SbxSkillFolder, access), .is_required = TRUE},
};
static const SbxSchema skill_folder_schema = SBX_SCHEMA(SbxSkillFolder, skill_folder_fields);

static const SbxSchemaField skill_mount_fields[] = {
    {"path", SBX_FIELD_TEXT, offsetof(SbxSkillMount, path), .is_required = TRUE},
    {"writable", SBX_FIELD_BOOL, offsetof(SbxSkillMount, is_writable), .is_required = TRUE},
};
static const SbxSchema skill_mount_schema = SBX_SCHEMA(SbxSkillMount, skill_mount_fields);

static const SbxSchemaField sessions_fields[] = {
    {"prompt", SBX_FIELD_TEXTS_OR_NULL, offsetof(SbxSessionCommands, prompt)},
    {"resume", SBX_FIELD_TEXTS_OR_NULL, offsetof(SbxSessionCommands, resume)},
    {"continue", SBX_FIELD_TEXTS_OR_NULL, offsetof(SbxSessionCommands, continue_last)},
    {"newSession", SBX_FIELD_TEXTS_OR_NULL, offsetof(SbxSessionCommands, new_session)},
    {"sessionPicker", SBX_FIELD_TEXTS_OR_NULL, offsetof(SbxSessionCommands, picker)},
    {"list", SBX_FIELD_TEXTS_OR_NULL, offsetof(SbxSessionCommands, list)},
};
static const SbxSchema sessions_schema = SBX_SCHEMA(SbxSessionCommands, sessions_fields);

static const SbxSchemaField plan_fields[] = {
    {"restricted", SBX_FIELD_BOOL, offsetof(SbxPlan, is_restricted)},
    {"privileged", SBX_FIELD_BOOL, offsetof(SbxPlan, is_privileged)},
    {"network", SBX_FIELD_STRUCTS, offsetof(SbxPlan, network), .part = &network_schema,
     .names = phase_names},
    {"ssh_agent", SBX_FIELD_STRUCTS, offsetof(SbxPlan, ssh_agent), .part = &ssh_schema,
     .names = phase_names},
    {"credentials", SBX_FIELD_LIST, offsetof(SbxPlan, credentials), .part = &credential_schema},
    {"withheld", SBX_FIELD_TEXTS, offsetof(SbxPlan, withheld)},
    {"ports", SBX_FIELD_MAP, offsetof(SbxPlan, ports), .part = &port_schema},
    {"host_ports", SBX_FIELD_MAP, offsetof(SbxPlan, host_ports), .part = &host_port_schema},
    {"cpus", SBX_FIELD_NUMBER, offsetof(SbxPlan, cpus)},
    {"memory_mib", SBX_FIELD_NUMBER, offsetof(SbxPlan, memory_mib)},
    {"uid", SBX_FIELD_NUMBER, offsetof(SbxPlan, uid)},
    {"gid", SBX_FIELD_NUMBER, offsetof(SbxPlan, gid)},
    {"docker", SBX_FIELD_CHOICE, offsetof(SbxPlan, docker), .names = docker_names},
    {"volumes", SBX_FIELD_MAP, offsetof(SbxPlan, volumes), .part = &volume_schema},
    {"host_mounts", SBX_FIELD_LIST, offsetof(SbxPlan, host_mounts), .part = &host_mount_schema},
    {"skills", SBX_FIELD_MAP, offsetof(SbxPlan, bundled_skills), .part = &bundled_skill_schema},
    {"skill_paths", SBX_FIELD_MAP, offsetof(SbxPlan, skill_folders), .part = &skill_folder_schema},
    {"skill_mounts", SBX_FIELD_LIST, offsetof(SbxPlan, skill_mounts), .part = &skill_mount_schema},
    {"identity", SBX_FIELD_LIST, offsetof(SbxPlan, steps[SBX_STAGE_IDENTITY]),
     .part = &step_schema},
    {"clone", SBX_FIELD_LIST, offsetof(SbxPlan, steps[SBX_STAGE_CLONE]), .part = &step_schema},
    {"install", SBX_FIELD_LIST, offsetof(SbxPlan, steps[SBX_STAGE_INSTALL]), .part = &step_schema},
    {NULL, SBX_FIELD_LIST, offsetof(SbxPlan, steps[SBX_STAGE_FLUSH]), .part = &step_schema},
    {"files", SBX_FIELD_LIST, offsetof(SbxPlan, steps[SBX_STAGE_FILES]), .part = &step_schema},
    {"services", SBX_FIELD_LIST, offsetof(SbxPlan, steps[SBX_STAGE_SERVICES]),
     .part = &step_schema},
    {"startup", SBX_FIELD_LIST, offsetof(SbxPlan, steps[SBX_STAGE_STARTUP]), .part = &step_schema},
    {"variables", SBX_FIELD_TEXTS, offsetof(SbxPlan, variables)},
    {"git_user", SBX_FIELD_TEXTS, offsetof(SbxPlan, git_user)},
    {"under_bash", SBX_FIELD_BOOL, offsetof(SbxPlan, is_under_bash)},
    {"long_running", SBX_FIELD_BOOL, offsetof(SbxPlan, is_long_running)},
    {"unused_ms", SBX_FIELD_NUMBER, offsetof(SbxPlan, unused_ms)},
    {"interactive", SBX_FIELD_TEXTS_OR_NULL, offsetof(SbxPlan, interactive)},
    {"sessions", SBX_FIELD_STRUCT, offsetof(SbxPlan, sessions), .part = &sessions_schema},
    {"interactive_sessions", SBX_FIELD_STRUCT, offsetof(SbxPlan, interactive_sessions),
     .part = &sessions_schema},
};
static const SbxSchema plan_schema = SBX_SCHEMA(SbxPlan, plan_fields);

SbxPlan *sbx_plan_new(void)
{
    SbxPlan *plan = g_atomic_rc_box_new0(SbxPlan);
    sbx_struct_init(&plan_schema, plan);
    return plan;
}

SbxPlan *sbx_plan_ref(const SbxPlan *plan)
{
    return g_atomic_rc_box_acquire((SbxPlan *)plan);
}

static void clear_plan(void *plan)
{
    sbx_struct_clear(&plan_schema, plan);
}

void sbx_plan_unref(SbxPlan *plan)
{
    g_atomic_rc_box_release_full(plan, clear_plan);
}

SbxPlan *sbx_plan_load(JsonObject *stored, GError **error)
{
    g_autoptr(SbxPlan) plan = sbx_plan_new();
    return sbx_struct_load(&plan_schema, plan, stored, error) ? g_steal_pointer(&plan) : NULL;
}

JsonObject *sbx_plan_save(const SbxPlan *plan)
{
    return sbx_struct_save(&plan_schema, plan);
}

gboolean sbx_credential_grant_equal(const SbxCredentialGrant *one, const SbxCredentialGrant *other)
{
    if (!one || !other)
        return one == other;
    g_autoptr(JsonObject) first = sbx_struct_save(&credential_schema, one);
    g_autoptr(JsonObject) second = sbx_struct_save(&credential_schema, other);
    return json_object_equal(first, second);
}

const char *sbx_phase_get_name(SbxPhase phase)
{
    return phase_names[phase];
}

const char *sbx_stage_get_name(SbxStage stage)
{
    static const char *const names[] = {"identity", "clone",    "install", "flush",
                                        "files",    "services", "startup"};
    return names[stage];
}

void *sbx_plan_find(const GPtrArray *list, const char *name)
{
    for (guint i = 0; i < list->len; i++)
        if (g_str_equal(*(char **)list->pdata[i], name))
            return list->pdata[i];
    return NULL;
}

const SbxCredentialGrant *sbx_plan_find_grant(const SbxPlan *plan, const char *service,
                                              SbxPhase phase)
{
    for (guint i = 0; i < plan->credentials->len; i++) {
        const SbxCredentialGrant *grant = plan->credentials->pdata[i];
        if (g_strcmp0(grant->service, service) == 0 && grant->in_phase[phase])
            return grant;
    }
    return NULL;
}

gboolean sbx_plan_withholds(const SbxPlan *plan, const char *service)
{
    return g_strv_contains(sbx_strv(plan->withheld), service);
}

SbxStep *sbx_plan_add_step(SbxPlan *plan, SbxStage stage, const char *source, GPtrArray *argv)
{
    SbxStep *step = g_new(SbxStep, 1);
    *step = (SbxStep){.argv = argv, .source = g_strdup(source)};
    g_ptr_array_add(plan->steps[stage], step);
    return step;
}

SbxStep *sbx_plan_add_action(SbxPlan *plan, SbxStage stage, const char *source, ...)
{
    SbxStep *step = sbx_plan_add_step(plan, stage, source, sbx_strings_new());
    step->is_action = TRUE;
    va_list arguments;
    va_start(arguments, source);
    for (const char *text; (text = va_arg(arguments, const char *));)
        sbx_strings_add(step->argv, text, NULL);
    va_end(arguments);
    return step;
}

#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "oci/reference.h"
#include "state/kit-reference.h"
#include "state/options.h"
#include "state/variables.h"
#include "workspace/mounts.h"

enum {
    AUTO_MEMORY_MIN_MIB = 512,
    AUTO_MEMORY_MAX_MIB = 32768,
};

SbxOptions *sbx_options_new(SbxSandboxKind kind, const char *agent)
{
    SbxOptions *options = g_new(SbxOptions, 1);
    *options = (SbxOptions){.kind = kind,
                            .agent = g_strdup(agent),
                            .mounts = sbx_mounts_new(),
                            .variables = sbx_strings_new(),
                            .allow = sbx_strings_new(),
                            .deny = sbx_strings_new(),
                            .rules = sbx_rules_new(),
                            .user_home = sbx_find_user_home(),
                            .ssh_logins = sbx_strings_new(),
                            .ssh_namespaces = sbx_strings_new(),
                            .ports = sbx_strings_new(),
                            .mcp_servers = sbx_strings_new(),
                            .guest_dirs = sbx_strings_new()};
    return options;
}

SbxOptions *sbx_options_copy(const SbxOptions *given)
{
    SbxOptions *options = sbx_options_new(given->kind, given->agent);
    options->name = g_strdup(given->name);
    options->listen = g_strdup(given->listen);
    options->cpus = given->cpus;
    options->has_default_cpus = given->has_default_cpus;
    options->memory_mib = given->memory_mib;
    options->disk_mib = given->disk_mib;
    options->image = g_strdup(given->image);
    options->skills = given->skills;
    options->branch = g_strdup(given->branch);
    options->clones = given->clones;
    options->has_no_history = given->has_no_history;
    sbx_strings_add_all(options->guest_dirs, sbx_strv(given->guest_dirs));
    for (guint i = 0; i < given->rules->len; i++)
        sbx_rules_add_copy(options->rules, given->rules->pdata[i]);
    for (guint i = 0; i < given->mounts->len; i++) {
        const SbxMount *mount = given->mounts->pdata[i];
        sbx_mounts_add(options->mounts, mount->host, mount->target, mount->read_only);
    }
    sbx_options_merge(options, given);
    return options;
}

void sbx_options_free(SbxOptions *options)
{
    if (!options)
        return;
    g_free(options->agent);
    g_free(options->name);
    g_free(options->listen);
    g_free(options->preset);
    g_ptr_array_unref(options->mounts);
    g_ptr_array_unref(options->variables);
    g_ptr_array_unref(options->allow);
    g_ptr_array_unref(options->deny);
    g_ptr_array_unref(options->rules);
    g_free(options->user_home);
    g_ptr_array_unref(options->ssh_logins);
    g_ptr_array_unref(options->ssh_namespaces);
    g_ptr_array_unref(options->ports);
    g_ptr_array_unref(options->mcp_servers);
    g_ptr_array_unref(options->guest_dirs);
    g_free(options->branch);
    g_free(options->image);
    g_free(options);
}

static gboolean merge_rules(GPtrArray *rules, const GPtrArray *later)
{
    gboolean changed = FALSE;
    for (guint i = 0; i < later->len; i++)
        changed |= sbx_strings_add_once(rules, later->pdata[i]);
    return changed;
}

gboolean sbx_options_merge(SbxOptions *options, const SbxOptions *later)
{
    gboolean changed = later->preset && g_strcmp0(options->preset, later->preset) != 0;
    if (changed) {
        g_free(options->preset);
        options->preset = g_strdup(later->preset);
    }
    changed |= later->mode && later->mode != options->mode;
    options->mode = later->mode ? later->mode : options->mode;
    changed |= sbx_variables_merge(options->variables, later->variables);
    changed |= merge_rules(options->allow, later->allow);
    changed |= merge_rules(options->deny, later->deny);
    changed |= later->ssh_agent && later->ssh_agent != options->ssh_agent;
    options->ssh_agent = later->ssh_agent ? later->ssh_agent : options->ssh_agent;
    changed |= merge_rules(options->ssh_logins, later->ssh_logins);
    changed |= merge_rules(options->ssh_namespaces, later->ssh_namespaces);
    changed |= merge_rules(options->ports, later->ports);
    changed |= merge_rules(options->mcp_servers, later->mcp_servers);
    return changed;
}

gboolean sbx_options_is_throwaway(const SbxOptions *options)
{
    return options->kind == SBX_SANDBOX_WRAP || options->kind == SBX_SANDBOX_PROXY;
}

const char *sbx_options_name_isolation(const SbxOptions *options)
{
    return options->kind == SBX_SANDBOX_VM ? "vm" : "process";
}

const char *sbx_options_get_workspace(const SbxOptions *options)
{
    return options->mounts->len > 0 ? ((SbxMount *)options->mounts->pdata[0])->host : NULL;
}

const char *sbx_options_get_workspace_target(const SbxOptions *options)
{
    if (options->clones)
        return sbx_options_get_workspace(options);
    return options->mounts->len > 0 ? ((SbxMount *)options->mounts->pdata[0])->target : NULL;
}

char *sbx_options_resolve_target(const SbxOptions *options, const char *given, GError **error)
{
    static const char *const needed[] = {"/",        "/bin", "/etc",  "/home", "/lib",
                                         "/lib64",   "/run", "/sbin", "/usr",  "/usr/bin",
                                         "/usr/lib", "/var", NULL};
    if (!g_path_is_absolute(given) || !g_utf8_validate(given, -1, NULL) ||
        strlen(given) >= PATH_MAX) {
        sbx_error_set(error, SBX_ERROR_INVALID, "the target must be an absolute path");
        return NULL;
    }
    g_autofree char *target = g_canonicalize_filename(given + strspn(given, "/") - 1, "/");
    if (g_strv_contains(needed, target) || sbx_path_is_kernel_file(target) ||
        sbx_path_is_within(target, "/run/sbx")) {
        sbx_error_set(error, SBX_ERROR_INVALID,
                      "the sandbox needs its own %s; give another place as PATH:TARGET", target);
        return NULL;
    }
    for (guint i = 0; i < options->mounts->len; i++) {
        const SbxMount *other = options->mounts->pdata[i];
        if (g_str_equal(other->target, target)) {
            sbx_error_set(error, SBX_ERROR_INVALID, "something is already shared at %s", target);
            return NULL;
        }
    }
    return g_steal_pointer(&target);
}

SbxRuleSet sbx_options_get_rule_set(const SbxOptions *options)
{
    return (SbxRuleSet){options->preset, options->allow, options->deny};
}

SbxFilePolicy sbx_options_get_file_policy(const SbxOptions *options, const SbxPaths *paths)
{
    return (SbxFilePolicy){options->mounts, options->rules, options->user_home,
                           sbx_strv(paths->private_folders), options->kind != SBX_SANDBOX_VM};
}

gboolean sbx_options_wants_ssh_agent(const SbxOptions *options)
{
    return options->ssh_agent ? options->ssh_agent == SBX_SSH_AGENT_ON
                              : options->ssh_logins->len + options->ssh_namespaces->len > 0;
}

guint sbx_options_get_skills_access(const SbxOptions *options, const SbxSettings *settings)
{
    return options->skills ? options->skills - SBX_SKILLS_OFF
                           : (guint)sbx_settings_get_number(settings, SBX_SETTING_SKILLS_MODE);
}

static guint64 first_set(guint64 given, guint64 setting, guint64 automatic)
{
    return given ? given : setting ? setting : automatic;
}

/* With several emulated CPUs, QEMU 7.2 can crash a guest kernel that patches its own code. */
guint sbx_options_count_cpus(const SbxOptions *options, SbxAccel accel)
{
    if (!options->has_default_cpus)
        return options->cpus;
    return accel == SBX_ACCEL_TCG ? 1 : sbx_host_count_cpus();
}

void sbx_options_size_machine(SbxOptions *options, const SbxSettings *settings, SbxAccel accel)
{
    guint64 setting = sbx_settings_get_number(settings, SBX_SETTING_CPUS);
    guint64 chosen = options->has_default_cpus ? 0 : first_set(options->cpus, setting, 0);
    options->has_default_cpus = chosen == 0;
    options->cpus = (guint)chosen;
    options->cpus = sbx_options_count_cpus(options, accel);
    options->memory_mib =
        first_set(options->memory_mib, sbx_settings_get_number(settings, SBX_SETTING_MEMORY),
                  CLAMP(sbx_host_memory_mib() / 2, AUTO_MEMORY_MIN_MIB, AUTO_MEMORY_MAX_MIB));
    options->disk_mib =
        first_set(options->disk_mib, sbx_settings_get_number(settings, SBX_SETTING_DISK), 0);
}

gboolean sbx_agent_is_built_in(const char *agent)
{
    return !strpbrk(agent, "/:@") && !sbx_reference_is_path(agent);
}

char *sbx_agent_dup_title(const char *agent)
{
    return sbx_agent_is_built_in(agent) ? g_strdup(agent) : sbx_kit_dup_stem(agent);
}

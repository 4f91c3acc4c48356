#include "state/spec.h"

#include <errno.h>
#include <sandbox/workspace.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "config/data.h"
#include "kit/kit.h"
#include "oci/reference.h"
#include "policy/policy.h"
#include "provision/loader.h"
#include "state/name.h"
#include "state/variables.h"
#include "workspace/mounts.h"

enum {
    MOUNTS_MAX = 128
};

SbxSpec *sbx_spec_new_unchecked(const char *agent)
{
    SbxSpec *spec = g_new(SbxSpec, 1);
    *spec = (SbxSpec){.agent = g_strdup(agent),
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
    return spec;
}

SbxSpec *sbx_spec_new(const char *agent, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (!sbx_check_given(agent, "the agent", error))
        return NULL;
    g_autoptr(JsonObject) known =
        sbx_agent_is_built_in(agent) ? sbx_data_find("agents.json", agent, "agent", error) : NULL;
    g_autofree char *name = known    ? g_strdup(agent)
                            : *error ? NULL
                                     : sbx_kit_normalize_reference(agent, error);
    if (!name && sbx_agent_is_built_in(agent) && access(agent, F_OK) == 0)
        sbx_error_add_prefix(error, "for the kit in that folder, write ./%s", agent);
    return name ? sbx_spec_new_unchecked(name) : NULL;
}

gboolean sbx_agent_is_built_in(const char *agent)
{
    return !strpbrk(agent, "/:@") && !sbx_reference_is_path(agent);
}

char *sbx_agent_dup_title(const char *agent)
{
    return sbx_agent_is_built_in(agent) ? g_strdup(agent) : sbx_kit_dup_stem(agent);
}

void sbx_spec_free(SbxSpec *spec)
{
    if (!spec)
        return;
    g_free(spec->agent);
    g_free(spec->name);
    g_free(spec->listen);
    g_free(spec->preset);
    g_ptr_array_unref(spec->mounts);
    g_ptr_array_unref(spec->variables);
    g_ptr_array_unref(spec->allow);
    g_ptr_array_unref(spec->deny);
    g_ptr_array_unref(spec->rules);
    g_free(spec->user_home);
    g_ptr_array_unref(spec->ssh_logins);
    g_ptr_array_unref(spec->ssh_namespaces);
    g_ptr_array_unref(spec->ports);
    g_ptr_array_unref(spec->mcp_servers);
    g_ptr_array_unref(spec->guest_dirs);
    g_free(spec->branch);
    g_clear_pointer(&spec->git, json_object_unref);
    g_free(spec->image);
    sbx_kits_free(spec->kits);
    g_clear_pointer(&spec->plan, json_object_unref);
    g_free(spec);
}

bool sbx_spec_set_name(SbxSpec *spec, const char *name, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (!sbx_name_check(name, error))
        return false;
    g_free(spec->name);
    spec->name = g_strdup(name);
    return true;
}

bool sbx_spec_set_isolation(SbxSpec *spec, SbxIsolation isolation, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (isolation != SBX_ISOLATION_PROCESS && (isolation != SBX_ISOLATION_VM || spec->wraps))
        return sbx_fail(error, SBX_ERROR_INVALID, "this spec cannot have isolation %d", isolation);
    spec->isolation = isolation;
    return true;
}

const char *sbx_isolation_get_name(SbxIsolation isolation)
{
    return isolation == SBX_ISOLATION_PROCESS ? "process" : "vm";
}

bool sbx_spec_add_guest_dir(SbxSpec *spec, const char *path, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (!sbx_check_given(path, "the guest folder", error))
        return false;
    const char *workspace = sbx_spec_get_workspace(spec);
    if (!workspace)
        return sbx_fail(error, SBX_ERROR_INVALID, "a guest folder needs a workspace");
    g_autofree char *whole = g_canonicalize_filename(path, workspace);
    if (!g_utf8_validate(path, -1, NULL) || strlen(whole) >= PATH_MAX ||
        !sbx_path_is_within(whole, workspace) || g_str_equal(whole, workspace))
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "the guest folder '%s' is no folder within the workspace %s", path,
                        workspace);
    if (access(whole, F_OK) == 0 && !g_file_test(whole, G_FILE_TEST_IS_DIR))
        return sbx_fail(error, SBX_ERROR_INVALID, "the guest folder %s is a file", whole);
    if (spec->guest_dirs->len >= MOUNTS_MAX)
        return sbx_fail(error, SBX_ERROR_LIMIT, "the limit is %d guest folders", MOUNTS_MAX);
    sbx_strings_add_once(spec->guest_dirs, whole + strlen(workspace) + 1);
    return true;
}

bool sbx_spec_set_cpus(SbxSpec *spec, uint32_t cpus, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (!sbx_check_cpus(cpus, error))
        return false;
    spec->cpus = cpus;
    return true;
}

bool sbx_spec_set_memory_mib(SbxSpec *spec, uint64_t mib, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (!sbx_check_memory_mib(mib, error))
        return false;
    spec->memory_mib = mib;
    return true;
}

bool sbx_spec_set_disk_mib(SbxSpec *spec, uint64_t mib, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (!sbx_check_disk_mib(mib, error))
        return false;
    spec->disk_mib = mib;
    return true;
}

static gboolean is_kernel_path(const char *path)
{
    return sbx_path_is_within(path, "/proc") || sbx_path_is_within(path, "/sys") ||
           (sbx_path_is_within(path, "/dev") && !g_str_has_prefix(path, "/dev/shm/"));
}

static char *resolve_source(const char *given, gboolean is_workspace, GError **error)
{
    char path[PATH_MAX];
    struct stat info;
    if (!realpath(given, path) || stat(path, &info) < 0 ||
        access(path, S_ISDIR(info.st_mode) ? R_OK | X_OK : R_OK) < 0)
        sbx_error_set(error, SBX_ERROR_INVALID, "%s", strerrordesc_np(errno));
    else if (!S_ISDIR(info.st_mode) && (is_workspace || !S_ISREG(info.st_mode)))
        sbx_error_set(error, SBX_ERROR_INVALID,
                      is_workspace ? "the workspace must be a folder" : "not a folder or a file");
    else if (g_str_equal(path, "/") || is_kernel_path(path))
        sbx_error_set(error, SBX_ERROR_INVALID, "it holds the host's devices or processes");
    else if (!g_utf8_validate(path, -1, NULL))
        sbx_error_set(error, SBX_ERROR_INVALID, "its path is not UTF-8");
    else
        return g_strdup(path);
    return NULL;
}

char *sbx_spec_resolve_target(const SbxSpec *spec, const char *given, GError **error)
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
    if (g_strv_contains(needed, target) || is_kernel_path(target) ||
        sbx_path_is_within(target, "/run/sbx")) {
        sbx_error_set(error, SBX_ERROR_INVALID,
                      "the sandbox needs its own %s; give another place as PATH:TARGET", target);
        return NULL;
    }
    for (guint i = 0; i < spec->mounts->len; i++) {
        const SbxMount *other = spec->mounts->pdata[i];
        if (g_str_equal(other->target, target)) {
            sbx_error_set(error, SBX_ERROR_INVALID, "something is already shared at %s", target);
            return NULL;
        }
    }
    return g_steal_pointer(&target);
}

static gboolean add_mount(SbxSpec *spec, const char *host_path, const char *target,
                          gboolean read_only, GError **error)
{
    if (spec->mounts->len == MOUNTS_MAX)
        return sbx_fail(error, SBX_ERROR_LIMIT, "over the limit of %d shared paths", MOUNTS_MAX);
    g_autofree char *host = resolve_source(host_path, spec->mounts->len == 0, error);
    g_autofree char *inside =
        host ? sbx_spec_resolve_target(spec, target ? target : host, error) : NULL;
    if (!inside)
        return sbx_fail_prefix(error, "cannot share '%s'", host_path);
    sbx_mounts_add(spec->mounts, host, inside, read_only);
    return TRUE;
}

SbxSpec *sbx_spec_new_wrap(const char *folder, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(SbxSpec) spec = sbx_spec_new_unchecked("shell");
    spec->isolation = SBX_ISOLATION_PROCESS;
    spec->wraps = TRUE;
    g_autofree char *given = sbx_path_resolve(folder ? folder : ".");
    /* Starting in the root folder is no wish to write everywhere. */
    gboolean at_root = g_str_equal(given, "/");
    g_autofree char *path =
        at_root ? g_strdup("/") : resolve_source(folder ? folder : ".", TRUE, error);
    if (!path && !sbx_fail_prefix(error, "cannot work in '%s'", folder ? folder : given))
        return NULL;
    if (at_root)
        sbx_rules_add(spec->rules, SBX_SWITCH_LISTED_WRITES_ONLY, "true", SBX_SOURCE_BUILT_IN,
                      SBX_SCOPE_BUILT_IN);
    sbx_mounts_add(spec->mounts, path, path, FALSE);
    return g_steal_pointer(&spec);
}

bool sbx_spec_add_mount(SbxSpec *spec, const char *host_path, const char *target, uint32_t flags,
                        SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return sbx_check_given(host_path, "the path", error) &&
           sbx_check_flags(flags, SBX_MOUNT_READ_ONLY, error) &&
           add_mount(spec, host_path, target, flags != 0, error);
}

bool sbx_spec_parse_mount(SbxSpec *spec, const char *text, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (!sbx_check_given(text, "the path", error))
        return false;
    /* A mode always counts, or a sandbox could undo "data:ro" by making a folder of that name. */
    g_autofree char *path = g_strdup(text);
    char *mode = strrchr(path, ':');
    gboolean read_only = mode && g_ascii_strcasecmp(mode, ":ro") == 0;
    if (read_only || (mode && g_ascii_strcasecmp(mode, ":rw") == 0))
        *mode = '\0';
    char *target = g_strrstr(path, ":/");
    if (target)
        *target++ = '\0';
    else if (strchr(path, ':') && access(path, F_OK) < 0)
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "cannot share '%s': no such path, and not PATH[:/TARGET][:ro|:rw]", text);
    return add_mount(spec, path, target, read_only, error);
}

bool sbx_spec_set_env(SbxSpec *spec, const char *name, const char *value, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return sbx_variables_set(spec->variables, name, value, error);
}

bool sbx_spec_read_env_file(SbxSpec *spec, const char *path, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return sbx_variables_read_file(spec->variables, path, error);
}

static gboolean merge_rules(GPtrArray *rules, const GPtrArray *later)
{
    gboolean changed = FALSE;
    for (guint i = 0; i < later->len; i++)
        changed |= sbx_strings_add_once(rules, later->pdata[i]);
    return changed;
}

bool sbx_spec_add_policy(SbxSpec *spec, const SbxPolicy *policy, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(GPtrArray) rules =
        sbx_check_given(policy, "the policy", error) ? sbx_policy_merge(policy) : NULL;
    if (!rules)
        return false;
    if (spec->rules->len + policy->rules->len > SBX_RULES_MAX)
        return sbx_fail(error, SBX_ERROR_LIMIT, "over the limit of %d rules", SBX_RULES_MAX);
    for (guint i = 0; i < rules->len; i++) {
        const SbxRule *rule = sbx_rules_add_copy(spec->rules, rules->pdata[i]);
        if (rule->kind == SBX_POLICY_ALLOW_NETWORK && !rule->ignored)
            sbx_strings_add_once(spec->allow, rule->value);
        if (rule->kind == SBX_POLICY_DENY_NETWORK && !rule->ignored)
            sbx_strings_add_once(spec->deny, rule->value);
    }
    return true;
}

SbxFilePolicy sbx_spec_get_file_policy(const SbxSpec *spec, const SbxPaths *paths)
{
    return (SbxFilePolicy){spec->mounts, spec->rules, spec->user_home,
                           sbx_strv(paths->private_folders),
                           spec->isolation == SBX_ISOLATION_PROCESS};
}

gboolean sbx_spec_merge(SbxSpec *spec, const SbxSpec *later)
{
    gboolean changed = later->preset && g_strcmp0(spec->preset, later->preset) != 0;
    if (changed) {
        g_free(spec->preset);
        spec->preset = g_strdup(later->preset);
    }
    changed |= later->mode && later->mode != spec->mode;
    spec->mode = later->mode ? later->mode : spec->mode;
    changed |= sbx_variables_merge(spec->variables, later->variables);
    changed |= merge_rules(spec->allow, later->allow);
    changed |= merge_rules(spec->deny, later->deny);
    changed |= later->ssh_agent && later->ssh_agent != spec->ssh_agent;
    spec->ssh_agent = later->ssh_agent ? later->ssh_agent : spec->ssh_agent;
    changed |= merge_rules(spec->ssh_logins, later->ssh_logins);
    changed |= merge_rules(spec->ssh_namespaces, later->ssh_namespaces);
    changed |= merge_rules(spec->ports, later->ports);
    changed |= merge_rules(spec->mcp_servers, later->mcp_servers);
    return changed;
}

const char *sbx_spec_get_workspace(const SbxSpec *spec)
{
    return spec->mounts->len > 0 ? ((SbxMount *)spec->mounts->pdata[0])->host : NULL;
}

const char *sbx_spec_get_workspace_target(const SbxSpec *spec)
{
    if (spec->clones)
        return sbx_spec_get_workspace(spec);
    return spec->mounts->len > 0 ? ((SbxMount *)spec->mounts->pdata[0])->target : NULL;
}

gboolean sbx_spec_is_unprivileged(const SbxSpec *spec)
{
    return sbx_json_get_bool(spec->plan, "restricted", FALSE) &&
           !sbx_json_get_bool(spec->plan, "privileged", FALSE);
}

bool sbx_spec_set_skills(SbxSpec *spec, SbxSkillsMode mode, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (mode < SBX_SKILLS_OFF || mode > SBX_SKILLS_WRITABLE)
        return sbx_fail(error, SBX_ERROR_INVALID, "unknown mode of skills: %d", mode);
    spec->skills = mode;
    return true;
}

guint sbx_spec_get_skills_access(const SbxSpec *spec, const SbxSettings *settings)
{
    return spec->skills ? spec->skills - SBX_SKILLS_OFF
                        : (guint)sbx_settings_get_number(settings, SBX_SETTING_SKILLS_MODE);
}

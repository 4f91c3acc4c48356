#include "state/spec.h"
#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "config/data.h"
#include "oci/reference.h"
#include "policy/policy.h"
#include "state/kit-list.h"
#include "state/kit-reference.h"
#include "state/name.h"
#include "state/options-check.h"
#include "state/variables.h"
#include "vm/bootstrap.h"
#include "workspace/mounts.h"

#include <errno.h>
#include <sandbox/workspace.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MOUNTS_MAX = 128,
    BRANCH_MAX = 200,
};

SbxSpec *sbx_spec_new_unchecked(SbxSandboxKind kind, const char *agent)
{
    SbxSpec *spec = g_new0(SbxSpec, 1);
    spec->options = sbx_options_new(kind, agent);
    return spec;
}

void sbx_spec_free(SbxSpec *spec)
{
    if (!spec)
        return;
    sbx_options_free(spec->options);
    sbx_kits_free(spec->kits);
    g_free(spec);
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
    return name ? sbx_spec_new_unchecked(SBX_SANDBOX_VM, name) : NULL;
}

bool sbx_spec_set_name(SbxSpec *spec, const char *name, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (!sbx_name_check(name, error))
        return false;
    g_free(spec->options->name);
    spec->options->name = g_strdup(name);
    return true;
}

bool sbx_spec_set_isolation(SbxSpec *spec, SbxIsolation isolation, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (isolation != SBX_ISOLATION_PROCESS &&
        (isolation != SBX_ISOLATION_VM || sbx_options_is_throwaway(spec->options)))
        return sbx_fail(error, SBX_ERROR_INVALID, "this spec cannot have isolation %d", isolation);
    spec->names_isolation = TRUE;
    if (!sbx_options_is_throwaway(spec->options))
        spec->options->kind = isolation == SBX_ISOLATION_VM ? SBX_SANDBOX_VM : SBX_SANDBOX_PROCESS;
    return true;
}

bool sbx_spec_add_guest_dir(SbxSpec *spec, const char *path, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (!sbx_check_given(path, "the guest folder", error))
        return false;
    const char *workspace = sbx_options_get_workspace(spec->options);
    if (!workspace)
        return sbx_fail(error, SBX_ERROR_INVALID, "a guest folder needs a workspace");
    g_autofree char *whole = g_canonicalize_filename(path, workspace);
    if (!g_utf8_validate(path, -1, NULL) || strlen(whole) >= PATH_MAX ||
        !sbx_path_is_within(whole, workspace) || g_str_equal(whole, workspace))
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "the guest folder '%s' is not a folder within the workspace %s", path,
                        workspace);
    if (access(whole, F_OK) == 0 && !g_file_test(whole, G_FILE_TEST_IS_DIR))
        return sbx_fail(error, SBX_ERROR_INVALID, "the guest folder %s is a file", whole);
    if (spec->options->guest_dirs->len >= MOUNTS_MAX)
        return sbx_fail(error, SBX_ERROR_LIMIT, "the limit is %d guest folders", MOUNTS_MAX);
    sbx_strings_add_once(spec->options->guest_dirs, whole + strlen(workspace) + 1);
    return true;
}

bool sbx_spec_set_cpus(SbxSpec *spec, uint32_t cpus, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (!sbx_check_cpus(cpus, error))
        return false;
    spec->options->cpus = cpus;
    return true;
}

bool sbx_spec_set_memory_mib(SbxSpec *spec, uint64_t mib, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (!sbx_check_memory_mib(mib, error))
        return false;
    spec->options->memory_mib = mib;
    return true;
}

bool sbx_spec_set_disk_mib(SbxSpec *spec, uint64_t mib, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (!sbx_check_disk_mib(mib, error))
        return false;
    spec->options->disk_mib = mib;
    return true;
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
    else if (g_str_equal(path, "/") || sbx_path_is_kernel_file(path))
        sbx_error_set(error, SBX_ERROR_INVALID, "it holds the host's devices or processes");
    else if (!g_utf8_validate(path, -1, NULL))
        sbx_error_set(error, SBX_ERROR_INVALID, "its path is not UTF-8");
    else
        return g_strdup(path);
    return NULL;
}

gboolean sbx_options_add_mount(SbxOptions *options, const char *host_path, const char *target,
                               gboolean read_only, GError **error)
{
    if (options->mounts->len == MOUNTS_MAX)
        return sbx_fail(error, SBX_ERROR_LIMIT, "over the limit of %d shared paths", MOUNTS_MAX);
    g_autofree char *host = resolve_source(host_path, options->mounts->len == 0, error);
    g_autofree char *inside =
        host ? sbx_options_resolve_target(options, target ? target : host, error) : NULL;
    if (!inside)
        return sbx_fail_prefix(error, "cannot share '%s'", host_path);
    sbx_mounts_add(options->mounts, host, inside, read_only);
    return TRUE;
}

SbxSpec *sbx_spec_new_wrap(const char *folder, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(SbxSpec) spec = sbx_spec_new_unchecked(SBX_SANDBOX_WRAP, "shell");
    g_autofree char *given = sbx_path_resolve(folder ? folder : ".");
    /* Starting in the root folder is no wish to write everywhere. */
    gboolean at_root = g_str_equal(given, "/");
    g_autofree char *path =
        at_root ? g_strdup("/") : resolve_source(folder ? folder : ".", TRUE, error);
    if (!path) {
        sbx_error_add_prefix(error, "cannot work in '%s'", folder ? folder : given);
        return NULL;
    }
    if (at_root)
        sbx_rules_add(spec->options->rules, SBX_SWITCH_LISTED_WRITES_ONLY, "true",
                      SBX_SOURCE_BUILT_IN, SBX_SCOPE_BUILT_IN);
    sbx_mounts_add(spec->options->mounts, path, path, FALSE);
    return g_steal_pointer(&spec);
}

bool sbx_spec_add_mount(SbxSpec *spec, const char *host_path, const char *target, uint32_t flags,
                        SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return sbx_check_given(host_path, "the path", error) &&
           sbx_check_flags(flags, SBX_MOUNT_READ_ONLY, error) &&
           sbx_options_add_mount(spec->options, host_path, target, flags != 0, error);
}

gboolean sbx_options_parse_mount(SbxOptions *options, const char *text, GError **error)
{
    /* A mode always counts, or a sandbox could undo "data:ro" by making a folder of that name. */
    g_autofree char *path = g_strdup(text);
    char *mode = strrchr(path, ':');
    gboolean read_only = mode && g_ascii_strcasecmp(mode, ":ro") == 0;
    if (read_only || (mode && g_ascii_strcasecmp(mode, ":rw") == 0))
        *mode = '\0';
    char *target = g_strrstr(path, ":/");
    /* A mistyped mode must not become a writable share with an odd name. */
    if (target && strchr(strrchr(target, '/'), ':'))
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "cannot share '%s': only :ro or :rw may follow the target", text);
    if (target)
        *target++ = '\0';
    else if (strchr(path, ':') && access(path, F_OK) < 0)
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "cannot share '%s': no such path, and not PATH[:/TARGET][:ro|:rw]", text);
    return sbx_options_add_mount(options, path, target, read_only, error);
}

bool sbx_spec_parse_mount(SbxSpec *spec, const char *text, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return sbx_check_given(text, "the path", error) &&
           sbx_options_parse_mount(spec->options, text, error);
}

bool sbx_spec_set_env(SbxSpec *spec, const char *name, const char *value, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return sbx_variables_set(spec->options->variables, name, value, error);
}

bool sbx_spec_read_env_file(SbxSpec *spec, const char *path, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return sbx_variables_read_file(spec->options->variables, path, error);
}

bool sbx_spec_add_policy(SbxSpec *spec, const SbxPolicy *policy, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(GPtrArray) rules =
        sbx_check_given(policy, "the policy", error) ? sbx_policy_merge(policy) : NULL;
    if (!rules)
        return false;
    if (spec->options->rules->len + policy->rules->len > SBX_RULES_MAX)
        return sbx_fail(error, SBX_ERROR_LIMIT, "over the limit of %d rules", SBX_RULES_MAX);
    for (guint i = 0; i < rules->len; i++) {
        const SbxRule *rule = sbx_rules_add_copy(spec->options->rules, rules->pdata[i]);
        if (rule->kind == SBX_POLICY_ALLOW_NETWORK && !rule->ignored)
            sbx_strings_add_once(spec->options->allow, rule->value);
        if (rule->kind == SBX_POLICY_DENY_NETWORK && !rule->ignored)
            sbx_strings_add_once(spec->options->deny, rule->value);
    }
    return true;
}

const char *sbx_spec_get_workspace(const SbxSpec *spec)
{
    return sbx_options_get_workspace(spec->options);
}

void sbx_spec_set_history(SbxSpec *spec, bool enabled)
{
    spec->options->has_no_history = !enabled;
}

bool sbx_spec_set_skills(SbxSpec *spec, SbxSkillsMode mode, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (mode < SBX_SKILLS_OFF || mode > SBX_SKILLS_WRITABLE)
        return sbx_fail(error, SBX_ERROR_INVALID, "unknown mode of skills: %d", mode);
    spec->options->skills = mode;
    return true;
}

gboolean sbx_spec_check(const SbxSpec *spec, const SbxPaths *paths, GError **error)
{
    if (!spec)
        return sbx_check_given(spec, "the spec", error);
    if (spec->kits && spec->options->kind != SBX_SANDBOX_VM)
        return sbx_fail(error, SBX_ERROR_INVALID, SBX_PROCESS_HAS_NO_IMAGE);
    return sbx_options_check(spec->options, paths, error);
}

bool sbx_spec_set_pull(SbxSpec *spec, SbxPull pull, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (!sbx_check_pull(pull, error))
        return false;
    spec->pull = pull;
    return true;
}

void sbx_spec_set_kits(SbxSpec *spec, SbxKits *kits)
{
    g_autoptr(SbxKits) earlier = spec->kits;
    spec->kits = kits ? g_atomic_rc_box_acquire(kits) : NULL;
}

bool sbx_spec_set_image(SbxSpec *spec, const char *image, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    const char *built_in = sbx_boot_image_get_name(image);
    char *name = built_in ? g_strdup(built_in) : sbx_kit_normalize_reference(image, error);
    if (!name)
        return false;
    g_free(spec->options->image);
    spec->options->image = name;
    return true;
}

static gboolean check_one_mode(const SbxOptions *options, gboolean has_other, GError **error)
{
    if (sbx_options_is_throwaway(options))
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "wrap cannot make a branch or a clone; run it in a worktree");
    return !has_other ||
           sbx_fail(error, SBX_ERROR_INVALID, "choose either a branch or a clone, not both");
}

bool sbx_spec_set_branch(SbxSpec *spec, const char *branch, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    branch = branch ? branch : SBX_AUTO_BRANCH;
    if (!*branch || *branch == '-' || strlen(branch) > BRANCH_MAX ||
        !g_utf8_validate(branch, -1, NULL))
        return sbx_fail(error, SBX_ERROR_INVALID, "'%s' is no name for a branch", branch);
    if (!check_one_mode(spec->options, spec->options->clones, error))
        return false;
    g_free(spec->options->branch);
    spec->options->branch = g_strdup(branch);
    return true;
}

bool sbx_spec_set_clone(SbxSpec *spec, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    spec->options->clones = check_one_mode(spec->options, spec->options->branch != NULL, error);
    return spec->options->clones;
}

#include "state/options-check.h"
#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "ipc/guest.h"
#include "policy/glob.h"
#include "state/spec.h"
#include "workspace/mounts.h"

static gboolean check_process(const SbxOptions *options, GError **error)
{
    if (options->cpus || options->memory_mib || options->disk_mib)
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "a process sandbox cannot limit CPUs, memory or disk; use a VM for that");
    if (options->image || !sbx_agent_is_built_in(options->agent))
        return sbx_fail(error, SBX_ERROR_INVALID, SBX_PROCESS_HAS_NO_IMAGE);
    for (guint i = 0; i < options->mounts->len; i++) {
        const SbxMount *mount = options->mounts->pdata[i];
        if (!g_str_equal(mount->host, mount->target))
            return sbx_fail(error, SBX_ERROR_INVALID,
                            "a process sandbox shows each path in its own place, so %s cannot be "
                            "at %s",
                            mount->host, mount->target);
        if (sbx_path_is_within(mount->host, SBX_JAIL_FOLDER))
            return sbx_fail(error, SBX_ERROR_INVALID, "a process sandbox needs its own %s",
                            SBX_JAIL_FOLDER);
    }
    return TRUE;
}

gboolean sbx_options_check_may_allow(const SbxOptions *options, const char *subject, GError **error)
{
    const SbxRule *lock = sbx_rules_find(options->rules, SBX_SWITCH_MANAGED_DOMAINS_ONLY, "true");
    return !lock ||
           sbx_fail(error, SBX_ERROR_INVALID, "cannot allow '%s': %s has allowManagedDomainsOnly",
                    subject, lock->source);
}

static gboolean check_managed_domains(const SbxOptions *options, GError **error)
{
    if (sbx_options_check_may_allow(options, "", NULL))
        return TRUE;
    const char *extra = g_strcmp0(options->preset, "locked-down") != 0 ? options->preset : NULL;
    for (guint i = 0; !extra && i < options->allow->len; i++)
        if (!sbx_rules_find(options->rules, SBX_POLICY_ALLOW_NETWORK, options->allow->pdata[i]))
            extra = options->allow->pdata[i];
    return !extra || sbx_options_check_may_allow(options, extra, error);
}

/* The host never sees a write there, so it could not refuse one. */
static const SbxRule *find_write_ban(const SbxOptions *options, const char *folder)
{
    for (guint i = 0; i < options->rules->len; i++) {
        const SbxRule *rule = options->rules->pdata[i];
        if (rule->kind != SBX_POLICY_DENY_WRITE || rule->scope == SBX_SCOPE_BUILT_IN)
            continue;
        const char *rest = NULL;
        g_autofree char *start = sbx_glob_split(rule->value, &rest);
        if (sbx_glob_covers(rule->value, folder) || sbx_path_is_within(start, folder))
            return rule;
    }
    return NULL;
}

static gboolean check_guest_dir(const SbxOptions *options, const char *name, GError **error)
{
    const SbxMount *workspace = options->mounts->pdata[0];
    g_autofree char *folder = g_build_filename(workspace->host, name, NULL);
    g_autofree char *real = sbx_path_resolve(folder);
    const SbxRule *ban = find_write_ban(options, folder);
    if (ban)
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "denyWrite %s cannot be enforced in the guest folder %s", ban->value,
                        folder);
    if (!g_str_equal(real, folder))
        return sbx_fail(error, SBX_ERROR_INVALID, "the guest folder %s leads through a symlink",
                        folder);
    return !workspace->read_only || access(folder, F_OK) == 0 ||
           sbx_fail(error, SBX_ERROR_INVALID,
                    "the workspace is read-only, so make the guest folder %s yourself", folder);
}

static gboolean check_guest_dirs(const SbxOptions *options, GError **error)
{
    if (options->guest_dirs->len > 0 && (options->kind != SBX_SANDBOX_VM || options->clones))
        return sbx_fail(error, SBX_ERROR_INVALID, "%s, so it takes no guest folder",
                        options->clones ? "a clone is on the guest's disk already"
                                        : "a process sandbox has no disk of its own");
    for (guint i = 0; i < options->guest_dirs->len; i++)
        if (!check_guest_dir(options, options->guest_dirs->pdata[i], error))
            return FALSE;
    return TRUE;
}

gboolean sbx_options_check(const SbxOptions *options, const SbxPaths *paths, GError **error)
{
    if (!sbx_mounts_check(options->mounts, sbx_strv(paths->private_folders), error))
        return FALSE;
    if (options->kind != SBX_SANDBOX_VM && !check_process(options, error))
        return FALSE;
    if (options->image && !sbx_agent_is_built_in(options->agent))
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "a workload kit is its own image, so it cannot be given another");
    return check_guest_dirs(options, error) && check_managed_domains(options, error);
}

/* What no single setter can check. */
#include "base/error.h"
#include "base/file.h"
#include "ipc/guest.h"
#include "policy/glob.h"
#include "state/spec.h"
#include "workspace/mounts.h"

static gboolean check_process(const SbxSpec *spec, GError **error)
{
    if (spec->cpus || spec->memory_mib || spec->disk_mib)
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "a process sandbox cannot limit CPUs, memory or disk; a VM can");
    if (spec->image || spec->kits || !sbx_agent_is_built_in(spec->agent))
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "a process sandbox has no image or kits; a VM can");
    for (guint i = 0; i < spec->mounts->len; i++) {
        const SbxMount *mount = spec->mounts->pdata[i];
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

gboolean sbx_spec_check_may_allow(const SbxSpec *spec, const char *subject, GError **error)
{
    const SbxRule *lock = sbx_rules_find(spec->rules, SBX_SWITCH_MANAGED_DOMAINS_ONLY, "true");
    return !lock ||
           sbx_fail(error, SBX_ERROR_INVALID, "cannot allow '%s': %s has allowManagedDomainsOnly",
                    subject, lock->source);
}

static gboolean check_managed_domains(const SbxSpec *spec, GError **error)
{
    if (sbx_spec_check_may_allow(spec, "", NULL))
        return TRUE;
    const char *extra = g_strcmp0(spec->preset, "locked-down") != 0 ? spec->preset : NULL;
    for (guint i = 0; !extra && i < spec->allow->len; i++)
        if (!sbx_rules_find(spec->rules, SBX_POLICY_ALLOW_NETWORK, spec->allow->pdata[i]))
            extra = spec->allow->pdata[i];
    return !extra || sbx_spec_check_may_allow(spec, extra, error);
}

/* The host never sees a write there, so it could not refuse one. */
static const SbxRule *find_write_ban(const SbxSpec *spec, const char *folder)
{
    for (guint i = 0; i < spec->rules->len; i++) {
        const SbxRule *rule = spec->rules->pdata[i];
        if (rule->kind != SBX_POLICY_DENY_WRITE || rule->scope == SBX_SCOPE_BUILT_IN)
            continue;
        const char *rest = NULL;
        g_autofree char *start = sbx_glob_split(rule->value, &rest);
        if (sbx_glob_covers(rule->value, folder) || sbx_path_is_within(start, folder))
            return rule;
    }
    return NULL;
}

static gboolean check_guest_dir(const SbxSpec *spec, const char *name, GError **error)
{
    const SbxMount *workspace = spec->mounts->pdata[0];
    g_autofree char *folder = g_build_filename(workspace->host, name, NULL);
    g_autofree char *real = sbx_path_resolve(folder);
    const SbxRule *ban = find_write_ban(spec, folder);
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

static gboolean check_guest_dirs(const SbxSpec *spec, GError **error)
{
    if (spec->guest_dirs->len > 0 && (spec->isolation == SBX_ISOLATION_PROCESS || spec->clones))
        return sbx_fail(error, SBX_ERROR_INVALID, "%s, so it takes no guest folder",
                        spec->clones ? "all of a clone is on the guest's disk"
                                     : "a process sandbox has no disk of its own");
    for (guint i = 0; i < spec->guest_dirs->len; i++)
        if (!check_guest_dir(spec, spec->guest_dirs->pdata[i], error))
            return FALSE;
    return TRUE;
}

gboolean sbx_spec_check(const SbxSpec *spec, const SbxPaths *paths, GError **error)
{
    return sbx_check_given(spec, "the spec", error) &&
           sbx_mounts_check(spec->mounts, (const char *const *)paths->private_folders->pdata,
                            error) &&
           (spec->isolation != SBX_ISOLATION_PROCESS || check_process(spec, error)) &&
           (!spec->image || sbx_agent_is_built_in(spec->agent) ||
            sbx_fail(error, SBX_ERROR_INVALID,
                     "a workload kit is its own image, and takes no other")) &&
           check_guest_dirs(spec, error) && check_managed_domains(spec, error);
}

/* A sandbox is built in a scratch folder and renamed into place, so it is whole or absent, and of
 * two that race for one name exactly one wins. */
#include <stdio.h>

#include "api/sandbox/create.h"
#include "api/sandbox/recompose.h"
#include "api/sandbox/remove.h"
#include "api/sandbox/start.h"
#include "api/store/builder.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/scratch.h"
#include "base/text.h"
#include "base/trace.h"
#include "client/handle.h"
#include "config/data.h"
#include "provision/built-in.h"
#include "provision/checkout.h"
#include "provision/volumes.h"
#include "state/folder.h"
#include "state/kit-reference.h"
#include "state/mcp-registry.h"
#include "state/name.h"
#include "state/options-check.h"
#include "vm/accel.h"
#include "vm/bootstrap.h"
#include "vm/stack.h"
#include "workspace/mounts.h"

enum {
    SUFFIX_LENGTH = 6,
    RACE_TRIES = 4,
};

static SbxRecord *new_record(const SbxSpec *spec, const char *name, gboolean ephemeral)
{
    SbxRecord *record = sbx_record_new(sbx_options_copy(spec->options));
    sbx_text_replace(&record->options->name, name);
    record->ephemeral = ephemeral;
    return record;
}

static gboolean plan_process(SbxRecord *record, const SbxSettings *settings, SbxCancel *cancel,
                             GError **error)
{
    const char *search_path = g_getenv("PATH");
    record->search_path = g_utf8_make_valid(search_path ? search_path : SBX_SYSTEM_PATH, -1);
    if (sbx_options_is_throwaway(record->options))
        return TRUE;
    SbxWait wait = sbx_settings_wait(settings, SBX_SETTING_TIMEOUT_BOOT, cancel);
    return sbx_built_in_plan_process(record, settings, wait, error);
}

/* Returns a loader, which holds the store until a collection can see the new sandbox. */
static SbxLoader *plan_vm(SbxClient *client, const SbxSpec *spec, SbxRecord *record,
                          SbxCancel *cancel, GError **error)
{
    /* Nothing is downloaded for a VM that could not boot. */
    g_autofree char *vmm = sbx_find_helper("sbx-vmm", error);
    g_autoptr(SbxLoader) loader =
        vmm ? sbx_loader_new_building(client, spec->kits, sbx_builder_run, cancel, error) : NULL;
    if (!loader)
        return NULL;
    loader->pull = spec->pull ? spec->pull : loader->pull;
    loader->assumes_version = TRUE;
    if (!sbx_compose(loader, record, NULL, NULL, error))
        return NULL;
    SbxAccel accel = SBX_ACCEL_TCG;
    if (!sbx_accel_choose(client->paths, loader->settings, record->kernel, loader->job.reporter,
                          cancel, &accel, error))
        return NULL;
    sbx_options_size_machine(record->options, loader->settings, accel);
    return g_steal_pointer(&loader);
}

static gboolean make_storage(const char *folder, const SbxOptions *options, SbxWait wait,
                             GError **error)
{
    g_autofree char *home = g_build_filename(folder, SBX_FOLDER_HOME, NULL);
    if (options->kind != SBX_SANDBOX_VM)
        return sbx_options_is_throwaway(options) || sbx_dir_make(home, 0700, error);
    g_autoptr(SbxStacks) stacks = sbx_stacks_load(folder, error);
    return stacks && sbx_stacks_renew(stacks, SBX_STACK_ROOT, options->disk_mib, wait, error);
}

static gboolean fill_folder(const char *folder, const SbxRecord *record, SbxWait wait,
                            int *owner_lock, GError **error)
{
    g_autofree char *owner = g_build_filename(folder, SBX_FILE_OWNER, NULL);
    if (!sbx_folder_ensure_layout(folder, error) ||
        !make_storage(folder, record->options, wait, error) ||

        !sbx_record_save_first(record, folder, error))
        return FALSE;
    if (!record->ephemeral)
        return sbx_dir_flush(folder, error);
    if (sbx_file_write(owner, "", 0, 0600, error))
        *owner_lock = sbx_lock_take(owner, wait, error);
    return *owner_lock >= 0;
}

static gboolean put_in_place(SbxClient *client, const SbxSpec *spec, SbxRecord *record,
                             int *owner_lock, SbxCancel *cancel, GError **error)
{
    g_autofree char *parent = sbx_folder_path(client->paths, NULL);
    g_autofree char *folder = sbx_folder_path(client->paths, record->options->name);
    g_autoptr(SbxSettings) settings = sbx_settings_load(client->paths, error);
    if (!settings)
        return FALSE;
    g_autoptr(SbxLoader) loader = NULL;
    if (record->options->kind == SBX_SANDBOX_VM) {
        loader = plan_vm(client, spec, record, cancel, error);
        if (!loader)
            return FALSE;
    } else if (!plan_process(record, settings, cancel, error)) {
        return FALSE;
    }

    g_autoptr(SbxScratch) scratch = sbx_scratch_new(parent, error);
    if (!scratch || (loader && !sbx_volumes_allocate(loader, record, scratch->path, error)))
        return FALSE;
    SbxWait wait = sbx_settings_wait(settings, SBX_SETTING_TIMEOUT_BOOT, cancel);
    if (!fill_folder(scratch->path, record, wait, owner_lock, error))
        return FALSE;
    /* An ephemeral sandbox does not outlast a crash, so it need not wait for the disk. */
    if ((record->ephemeral && rename(scratch->path, folder) == 0) ||
        sbx_file_commit(scratch->path, folder, error))
        return TRUE;
    if (sbx_error_is(*error, SBX_ERROR_EXISTS)) {
        g_clear_error(error);
        sbx_sandbox_fail_exists(record->options->name, error);
    }
    return FALSE;
}

static SbxSandbox *create(SbxClient *client, const SbxSpec *spec, const char *name,
                          gboolean ephemeral, SbxCancel *cancel, GError **error)
{
    g_autofree char *folder = sbx_folder_path(client->paths, name);
    if (access(folder, F_OK) == 0) {
        sbx_sandbox_fail_exists(name, error);
        return NULL;
    }
    g_autoptr(SbxRecord) record = new_record(spec, name, ephemeral);
    sbx_autofd int owner_lock = -1;
    sbx_autofd int worktree_lock = -1;
    if (!sbx_checkout_make(client, record, &worktree_lock, cancel, error) ||
        !put_in_place(client, spec, record, &owner_lock, cancel, error)) {
        g_autoptr(GError) ignored = NULL;
        sbx_checkout_remove(client, record, FALSE, &ignored);
        return NULL;
    }
    g_autoptr(SbxSandbox) sandbox = sbx_sandbox_open_internal(client, name, error);
    if (!sandbox)
        return NULL;
    sandbox->is_new = TRUE;
    sandbox->owner_lock = g_steal_fd(&owner_lock);
    sandbox->owner_pid = getpid();
    if (sbx_checkout_announce(client, record, cancel, error))
        return g_steal_pointer(&sandbox);
    sbx_sandbox_remove_internal(sandbox, SBX_REMOVE_ANYWAY, NULL, NULL);
    return NULL;
}

/* Another version of a kit is the same agent. */
static gboolean is_same_agent(const char *one, const char *other)
{
    if (sbx_agent_is_built_in(one) || sbx_agent_is_built_in(other))
        return g_str_equal(one, other);
    g_autofree char *first = sbx_kit_dup_identity(one);
    g_autofree char *second = sbx_kit_dup_identity(other);
    return g_str_equal(first, second);
}

static gboolean is_auto_branch(const SbxOptions *options)
{
    return g_strcmp0(options->branch, SBX_AUTO_BRANCH) == 0;
}

static char *derive_name(const SbxOptions *options, const char *mark)
{
    g_autofree char *title = sbx_agent_dup_title(options->agent);
    const char *start = options->kind == SBX_SANDBOX_PROXY  ? "proxy"
                        : options->kind == SBX_SANDBOX_WRAP ? "wrap"
                                                            : title;
    g_autofree char *folder =
        options->mounts->len > 0 ? g_path_get_basename(sbx_options_get_workspace(options)) : NULL;
    const char *mode = options->clones ? "clone" : is_auto_branch(options) ? NULL : options->branch;
    g_autofree char *place =
        folder ? g_strdelimit(g_strjoin("-", folder, mode, NULL), "/", '-') : NULL;
    g_autofree char *name = sbx_name_derive(start, place, mark);
    return sbx_name_check(name, NULL) ? g_steal_pointer(&name) : sbx_name_derive("kit", name, mark);
}

static gboolean serves(const SbxRecord *record, const SbxOptions *options)
{
    return record && !record->ephemeral && is_same_agent(record->options->agent, options->agent) &&
           record->options->kind == options->kind &&
           g_strcmp0(sbx_record_get_origin(record), sbx_options_get_workspace(options)) == 0 &&
           g_strcmp0(record->options->branch, options->branch) == 0 &&
           record->options->clones == options->clones;
}

/* Two folders may have one base name, and one folder both kinds of isolation. The second to come
 * gets a mark. */
static char *default_name(const SbxPaths *paths, const SbxOptions *options)
{
    const char *workspace = sbx_options_get_workspace(options);
    g_autofree char *name = derive_name(options, NULL);
    g_autofree char *folder = sbx_folder_path(paths, name);
    gboolean taken = access(folder, F_OK) == 0;
    g_autoptr(SbxRecord) record = taken ? sbx_record_load(folder, NULL) : NULL;
    if (!record || serves(record, options))
        return g_steal_pointer(&name);
    g_autofree char *kit =
        sbx_agent_is_built_in(options->agent) ? g_strdup("") : sbx_kit_dup_identity(options->agent);
    g_autofree char *identity =
        g_strconcat(sbx_options_name_isolation(options), kit, workspace, options->branch, NULL);
    g_autofree char *mark = g_compute_checksum_for_string(G_CHECKSUM_SHA256, identity, -1);
    mark[SUFFIX_LENGTH] = '\0';
    return derive_name(options, mark);
}

/* Chooses among the sandboxes for this agent and workspace: the one with the default name, or else
 * the one that was used last. If there is none, returns the default name. */
static char *name_for_reuse(const SbxPaths *paths, const SbxOptions *options, char **names)
{
    g_autofree char *fallback = default_name(paths, options);
    const char *best = fallback;
    gint64 best_use = 0;
    if (g_strv_contains((const char *const *)names, fallback) || options->mounts->len == 0)
        return g_steal_pointer(&fallback);
    for (; *names; names++) {
        g_autofree char *folder = sbx_folder_path(paths, *names);
        g_autoptr(SbxRecord) record = sbx_record_load(folder, NULL);
        gint64 use = serves(record, options) ? sbx_folder_get_last_use(folder) : 0;
        if (use > best_use) {
            best = *names;
            best_use = use;
        }
    }
    return g_strdup(best);
}

static char *choose_name(const SbxPaths *paths, const SbxOptions *options, guint32 flags,
                         char **names)
{
    if (options->name)
        return g_strdup(options->name);
    if (flags & SBX_CREATE_REUSE && !is_auto_branch(options))
        return name_for_reuse(paths, options, names);
    if (!(flags & SBX_CREATE_EPHEMERAL) && !is_auto_branch(options))
        return default_name(paths, options);
    g_autofree char *mark = g_uuid_string_random();
    mark[SUFFIX_LENGTH] = '\0';
    return derive_name(options, mark);
}

static gboolean has_rule(const GPtrArray *rules, const SbxRule *wanted)
{
    for (guint i = 0; i < rules->len; i++) {
        const SbxRule *rule = rules->pdata[i];
        gboolean has_same_mask = rule->mask && wanted->mask
                                     ? json_object_equal(rule->mask, wanted->mask)
                                     : rule->mask == wanted->mask;
        if (rule->kind == wanted->kind && g_str_equal(rule->value, wanted->value) && has_same_mask)
            return TRUE;
    }
    return FALSE;
}

static const char *find_difference(const SbxRecord *record, const SbxSpec *spec)
{
    const SbxOptions *stored = record->options;
    const SbxOptions *wanted = spec->options;
    if (!is_same_agent(stored->agent, wanted->agent))
        return "agent";
    g_autoptr(JsonObject) agent = sbx_data_find("agents.json", stored->agent, "agent", NULL);
    if (wanted->image &&
        g_strcmp0(wanted->image,
                  stored->image ? stored->image : sbx_json_get_string(agent, "image")) != 0)
        return "image";
    if (spec->names_isolation && wanted->kind != stored->kind)
        return "kind of isolation";
    for (guint i = 0; i < wanted->rules->len; i++) {
        const SbxRule *rule = wanted->rules->pdata[i];
        if (sbx_rule_is_stored(rule) && !has_rule(stored->rules, rule))
            return "set of file and variable rules";
    }
    if ((wanted->clones && !stored->clones) ||
        (wanted->branch &&
         (is_auto_branch(wanted) ? !stored->branch
                                 : g_strcmp0(wanted->branch, stored->branch) != 0)))
        return "branch or clone";
    for (guint i = 0; i < wanted->guest_dirs->len; i++)
        if (!g_strv_contains(sbx_strv(stored->guest_dirs), wanted->guest_dirs->pdata[i]))
            return "set of guest folders";
    if (wanted->skills && wanted->skills != stored->skills)
        return "mode of skills";
    if (wanted->has_no_history && !stored->has_no_history)
        return "choice of history";
    if (wanted->cpus && wanted->cpus != stored->cpus)
        return "number of CPUs";
    if (wanted->memory_mib && wanted->memory_mib != stored->memory_mib)
        return "memory size";
    if (wanted->disk_mib && wanted->disk_mib != stored->disk_mib)
        return "disk size";
    /* Naming the workspace alone is the usual way to come back. */
    guint named = wanted->mounts->len == 1 ? 1 : G_MAXUINT;
    g_autoptr(GPtrArray) mounts = sbx_mounts_new();
    for (guint i = 0; i < wanted->mounts->len; i++) {
        const SbxMount *mount = wanted->mounts->pdata[i];
        if (i == 0 && (stored->branch || stored->clones) &&
            g_str_equal(mount->host, sbx_record_get_origin(record))) {
            mount = stored->mounts->pdata[0];
            sbx_mounts_add(mounts, mount->host, mount->target, mount->read_only);
            continue;
        }
        /* A kit may have given the workspace its place. */
        gboolean is_placed = i == 0 && stored->mounts->len > 0 &&
                             g_str_equal(mount->host, mount->target) &&
                             !sbx_agent_is_built_in(stored->agent);
        sbx_mounts_add(mounts, mount->host,
                       is_placed ? sbx_options_get_workspace_target(stored) : mount->target,
                       mount->read_only);
    }
    if (mounts->len > 0 && !sbx_mounts_equal(mounts, stored->mounts, named))
        return "set of shared paths";
    return NULL;
}

static gboolean adopt(SbxRecord *record, const void *data, gboolean *changed, GError **error)
{
    const SbxSpec *spec = data;
    SbxOptions *stored = record->options;
    const char *difference = find_difference(record, spec);
    if (difference)
        return sbx_fail(error, SBX_ERROR_EXISTS,
                        "sandbox '%s' exists with another %s, which is fixed at creation; choose a "
                        "new name, or run: sbx rm %s",
                        stored->name, difference, stored->name);
    const SbxOptions *later = spec->options;
    if (!sbx_rules_find(later->rules, SBX_SWITCH_MANAGED_DOMAINS_ONLY, "true") &&
        (later->preset || later->allow->len > 0) &&
        !sbx_options_check_may_allow(stored, later->preset ? later->preset : later->allow->pdata[0],
                                     error))
        return FALSE;
    *changed = sbx_options_merge(stored, later) || (later->cpus && stored->has_default_cpus);
    stored->has_default_cpus &= !later->cpus;
    return TRUE;
}

static SbxSandbox *reuse(SbxClient *client, const SbxSpec *spec, const char *name,
                         SbxCancel *cancel, GError **error)
{
    g_autoptr(SbxSandbox) sandbox = sbx_sandbox_open_internal(client, name, error);
    gboolean changed = FALSE;
    if (!sandbox || !sbx_sandbox_edit(sandbox, adopt, spec, &changed, cancel, error) ||
        (spec->kits && !sbx_sandbox_change_kits_internal(sandbox, spec->options->agent, spec->kits,
                                                         spec->pull, 0, TRUE, cancel, error)) ||
        (!spec->kits && spec->pull == SBX_PULL_ALWAYS &&
         !sbx_sandbox_pull_newer(sandbox, cancel, error)))
        return NULL;
    g_autofree char *notice = g_strdup_printf("sandbox '%s' keeps these changes to its variables, "
                                              "ports, MCP servers or rules for later commands too",
                                              name);
    if (changed)
        sbx_client_emit(client,
                        (SbxEvent){.kind = SBX_EVENT_NOTICE, .message = notice, .sandbox = name});
    return g_steal_pointer(&sandbox);
}

static void tell_notes(SbxClient *client, const SbxOptions *options)
{
    for (guint i = 0; i < options->rules->len; i++) {
        const SbxRule *rule = options->rules->pdata[i];
        if (!rule->note || rule->quiet)
            continue;
        g_autofree char *name = sbx_rule_print(rule);
        g_autofree char *notice = g_strdup_printf("%s (%s)%s: %s", name, rule->source,
                                                  rule->ignored ? " is ignored" : "", rule->note);
        sbx_client_emit(client, (SbxEvent){.kind = SBX_EVENT_NOTICE, .message = notice});
    }
}

static gboolean tell_overruled(SbxClient *client, const SbxOptions *options, GError **error)
{
    g_auto(SbxRuleSet) admin = {0};
    if (!sbx_rule_set_load(&admin, SBX_ADMIN_POLICY, error))
        return FALSE;
    if (admin.forbids_local_allows && (options->allow->len > 0 || options->preset))
        sbx_client_emit(
            client,
            (SbxEvent){.kind = SBX_EVENT_NOTICE,
                       .message = "the hosts allowed here stay blocked: " SBX_ADMIN_FORBIDS});
    return TRUE;
}

SbxSandbox *sbx_sandbox_create_internal(SbxClient *client, const SbxSpec *spec, guint32 flags,
                                        SbxCancel *cancel, GError **error)
{
    if (!sbx_spec_check(spec, client->paths, error) ||
        !sbx_check_flags(flags, SBX_CREATE_REUSE | SBX_CREATE_EPHEMERAL, error))
        return NULL;
    flags |= sbx_options_is_throwaway(spec->options) ? SBX_CREATE_EPHEMERAL : 0;
    if (flags & SBX_CREATE_REUSE && flags & SBX_CREATE_EPHEMERAL) {
        sbx_error_set(error, SBX_ERROR_INVALID, "an ephemeral sandbox cannot be a reused one");
        return NULL;
    }
    if (flags & SBX_CREATE_EPHEMERAL && spec->options->clones) {
        sbx_error_set(error, SBX_ERROR_INVALID,
                      "a clone's work would be lost with an ephemeral sandbox; use a branch");
        return NULL;
    }
    for (guint i = 0; i < spec->options->mcp_servers->len; i++)
        if (!sbx_mcp_check_registered(client->paths, spec->options->mcp_servers->pdata[i], error))
            return NULL;
    tell_notes(client, spec->options);
    if (!tell_overruled(client, spec->options, error))
        return NULL;
    gboolean may_reuse = (flags & SBX_CREATE_REUSE) != 0;
    for (int tries = 1;; tries++) {
        g_auto(GStrv) names = sbx_folder_list(client->paths, error);
        if (!names)
            return NULL;
        g_autofree char *name = choose_name(client->paths, spec->options, flags, names);
        gboolean reusing = may_reuse && g_strv_contains((const char *const *)names, name);
        sbx_trace("%s the sandbox %s", reusing ? "reusing" : "making", name);
        SbxSandbox *sandbox = reusing ? reuse(client, spec, name, cancel, error)
                                      : create(client, spec, name,
                                               (flags & SBX_CREATE_EPHEMERAL) != 0, cancel, error);
        if (sandbox && reusing)
            sbx_sandbox_tell_if_emulated(sandbox);
        /* Another program made or removed it meanwhile. */
        gboolean raced = sbx_error_is(*error, reusing ? SBX_ERROR_NOT_FOUND : SBX_ERROR_EXISTS);
        if (sandbox || !may_reuse || !raced || tries == RACE_TRIES)
            return sandbox;
        g_clear_error(error);
    }
}

SbxSandbox *sbx_sandbox_create(SbxClient *client, const SbxSpec *spec, uint32_t flags,
                               SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (!sbx_check_given(spec, "the spec", error) || !spec)
        return NULL;
    if (spec->options->kind != SBX_SANDBOX_PROXY)
        return sbx_sandbox_create_internal(client, spec, flags, cancel, error);
    sbx_error_set(error, SBX_ERROR_INVALID, "a proxy's spec is for sbx_proxy_start()");
    return NULL;
}

#include "api/sandbox/recompose.h"
#include "api/sandbox/lifecycle.h"
#include "api/sandbox/unsaved.h"
#include "api/store/builder.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"
#include "config/data.h"
#include "provision/built-in.h"
#include "provision/volumes.h"
#include "state/installed.h"
#include "state/kit-reference.h"
#include "state/options-check.h"
#include "vm/bootstrap.h"
#include "vm/stack.h"

static gboolean names_same_kit(const void *one, const void *other)
{
    g_autofree char *first = sbx_kit_dup_identity(one);
    g_autofree char *second = sbx_kit_dup_identity(other);
    return g_str_equal(first, second);
}

static void add_args(JsonObject *args, JsonObject *more)
{
    g_autoptr(GList) names = more ? json_object_get_members(more) : NULL;
    for (GList *name = names; name; name = name->next)
        sbx_json_copy_members(args, more, name->data);
}

/* The given ones, and those of the sandbox's own that they do not replace. */
static SbxKits *join(const SbxRecord *earlier, const SbxKits *given, guint32 flags)
{
    SbxKits *kits = sbx_kits_new();
    const char *text = NULL;
    sbx_strings_add_all(kits->references, sbx_strv(given->references));
    sbx_strings_add_all(kits->rejected, sbx_strv(given->rejected));
    JsonObject *kept = flags & SBX_KITS_REPLACE ? NULL : earlier->kits;
    for (guint i = 0; (text = sbx_json_string_at(kept, "order", i)); i++)
        if (!g_str_equal(text, earlier->options->agent) &&
            !g_ptr_array_find_with_equal_func(given->references, text, names_same_kit, NULL))
            sbx_strings_add(kits->references, text, NULL);
    for (guint i = 0; (text = sbx_json_string_at(kept, "rejected", i)); i++)
        sbx_strings_add_once(kits->rejected, text);
    add_args(kits->args, sbx_json_get_object(kept, "args"));
    add_args(kits->args, given->args);
    g_hash_table_unref(kits->secrets);
    kits->secrets = g_hash_table_ref(given->secrets);
    kits->pull = given->pull;
    sbx_kits_set_consent_handler(kits, given->consent, given->consent_data, NULL);
    return kits;
}

/* A workload among the kits takes the agent's place. */
static gboolean choose_agent(const SbxLoader *loader, SbxOptions *options, const SbxKits *kits,
                             guint32 flags, GError **error)
{
    for (guint i = 0; i < kits->references->len; i++) {
        g_autoptr(SbxKit) kit = sbx_loader_open(loader, kits->references->pdata[i], error);
        if (!kit)
            return FALSE;
        if (sbx_kit_is(kit, "workload") && !flags &&
            (sbx_agent_is_built_in(options->agent) ||
             !names_same_kit(kit->reference, options->agent)))
            return sbx_fail(
                error, SBX_ERROR_INVALID,
                "%s is a workload, and would replace the agent; `sbx kit recreate` does that",
                kit->reference);
        if (sbx_kit_is(kit, "workload")) {
            g_free(options->agent);
            options->agent = sbx_kit_normalize_reference(kit->reference, NULL);
            g_clear_pointer(&options->image, g_free);
        }
    }
    return TRUE;
}

static void forget_composition(SbxRecord *record)
{
    g_clear_pointer(&record->image, g_free);
    g_clear_pointer(&record->image_reference, g_free);
    g_clear_pointer(&record->kernel, g_free);
    g_clear_pointer(&record->disks, g_ptr_array_unref);
    g_clear_pointer(&record->kits, json_object_unref);

    record->options->cpus = 0;
    record->options->memory_mib = 0;
}

static gboolean replace_disk(const SbxLoader *loader, const SbxSandbox *sandbox,
                             const SbxOptions *options, GError **error)
{
    g_autoptr(SbxStacks) stacks = sbx_stacks_load(sandbox->folder, error);
    return stacks &&
           sbx_stacks_renew(stacks, SBX_STACK_ROOT, options->disk_mib, loader->job.wait, error);
}

static gboolean check_no_snapshots(const SbxSandbox *sandbox, GError **error)
{
    g_autoptr(SbxStacks) stacks = sbx_stacks_load(sandbox->folder, error);
    return stacks && (sbx_json_count(stacks->file, "snapshots") == 0 ||
                      sbx_fail(error, SBX_ERROR_IN_USE,
                               "the snapshots of sandbox '%s' would not fit another image; fork "
                               "those that you need, and remove them first",
                               sandbox->name));
}

/* Rules may have been edited meanwhile, so only what was composed is taken over. */
static gboolean commit(const SbxLoader *loader, SbxSandbox *sandbox, const SbxRecord *composed,
                       guint32 flags, GError **error)
{
    sbx_autofd int lock = sbx_sandbox_lock(sandbox, loader->job.wait, error);
    g_autoptr(SbxRecord) current = lock < 0 ? NULL : sbx_sandbox_load_record(sandbox, error);
    if (!current ||
        (!g_str_equal(current->disks->pdata[0], composed->disks->pdata[0]) &&
         !check_no_snapshots(sandbox, error)) ||
        !sbx_sandbox_stop_internal(sandbox, SBX_STOP_IF_IDLE, loader->job.wait.cancel, error))
        return FALSE;
    SbxOptions options = *current->options;
    SbxRecord record = *composed;
    record.options = &options;
    options.agent = composed->options->agent;
    options.image = composed->options->image;

    options.mounts = composed->options->mounts;
    options.has_default_cpus &= composed->options->cpus == 0;
    options.cpus = MAX(options.cpus, composed->options->cpus);
    options.memory_mib = MAX(options.memory_mib, composed->options->memory_mib);
    return sbx_volumes_allocate(loader, &record, sandbox->folder, error) &&
           sbx_installed_carry_over(sandbox->folder, current->plan, !(flags & SBX_KITS_FRESH_DISK),
                                    error) &&
           (!(flags & SBX_KITS_FRESH_DISK) || replace_disk(loader, sandbox, &options, error)) &&
           sbx_record_save(&record, sandbox->folder, error);
}

gboolean sbx_sandbox_change_kits_internal(SbxSandbox *sandbox, const char *agent,
                                          const SbxKits *given, SbxPull pull, guint32 flags,
                                          gboolean if_changed, SbxCancel *cancel, GError **error)
{
    g_autoptr(SbxRecord) earlier = sbx_sandbox_load_record(sandbox, error);
    g_autoptr(SbxRecord) record = earlier ? sbx_sandbox_load_record(sandbox, error) : NULL;
    if (!record)
        return FALSE;
    if (!earlier->image)
        return sbx_fail(error, SBX_ERROR_INVALID, SBX_PROCESS_HAS_NO_IMAGE);
    if (flags & SBX_KITS_FRESH_DISK && earlier->options->clones &&
        !sbx_unsaved_check(sandbox, earlier, cancel, error))
        return FALSE;
    g_autoptr(SbxKits) kits = join(earlier, given, flags);
    kits->pull = pull ? pull : kits->pull;
    g_autoptr(SbxLoader) loader =
        sbx_loader_new_building(sandbox->client, kits, sbx_builder_run, cancel, error);
    if (!loader || (!agent && !choose_agent(loader, record->options, given, flags, error)))
        return FALSE;
    if (agent) {
        g_free(record->options->agent);
        record->options->agent = g_strdup(agent);
    }
    loader->assumes_version = TRUE;
    loader->earlier_plan = earlier->plan;
    forget_composition(record);
    gboolean is_same = FALSE;
    if (!sbx_compose(loader, record, if_changed ? earlier : NULL, &is_same, error) || is_same)
        return is_same;
    if (!(flags & SBX_KITS_FRESH_DISK) &&
        !g_str_equal(record->disks->pdata[0], earlier->disks->pdata[0]))
        return sbx_fail(
            error, SBX_ERROR_EXISTS,
            "the image below sandbox '%s' has changed, and what was written there would not "
            "fit it. To go on as before, run: sbx run %s. To start afresh, run: sbx kit recreate "
            "%s",
            sandbox->name, sandbox->name, sandbox->name);
    if (if_changed)
        sbx_report_printf(loader->job.reporter,
                          "the kits of sandbox '%s' have changed, so it restarts", sandbox->name);
    return commit(loader, sandbox, record, flags, error);
}

bool sbx_sandbox_change_kits(SbxSandbox *sandbox, const SbxKits *kits, uint32_t flags,
                             SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return sbx_check_given(kits, "the kits", error) && kits &&
           sbx_check_flags(flags, SBX_KITS_REPLACE | SBX_KITS_FRESH_DISK, error) &&
           sbx_sandbox_change_kits_internal(sandbox, NULL, kits, SBX_PULL_MISSING, flags, FALSE,
                                            cancel, error);
}

gboolean sbx_sandbox_pull_newer(SbxSandbox *sandbox, SbxCancel *cancel, GError **error)
{
    g_autoptr(SbxRecord) record = sbx_sandbox_load_record(sandbox, error);
    if (!record || !record->image)
        return record != NULL;
    g_autoptr(SbxLoader) loader = sbx_loader_new(sandbox->client, cancel, error);
    if (!loader)
        return FALSE;
    loader->pull = SBX_PULL_ALWAYS;
    const char *name = record->image_reference;
    g_autoptr(SbxImage) image =
        name && sbx_boot_image_get_name(name) ? sbx_loader_get_image(loader, name, error) : NULL;
    g_autoptr(JsonObject) agent =
        sbx_data_find("agents.json", record->options->agent, "agent", NULL);
    g_autoptr(SbxImage) package =
        image && sbx_json_get(agent, "package")
            ? sbx_agent_get_package(loader, record->options->agent, NULL, TRUE, error)
            : NULL;
    if (!*error)
        sbx_report_printf(
            loader->job.reporter,
            "sandbox '%s' keeps the image and the agent that it was made with, and "
            "boots the newest kernel at each start. Only a new sandbox gets newer ones",
            sandbox->name);
    return !*error;
}

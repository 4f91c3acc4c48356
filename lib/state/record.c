#include "state/record.h"
#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "oci/digest.h"
#include "state/folder.h"
#include "workspace/mounts.h"

#include <unistd.h>

enum {
    FORMAT_VERSION = 1
};

static const char *const mode_names[] = {NULL, "strict", "ask"};

SbxRecord *sbx_record_new(SbxOptions *options)
{
    SbxRecord *record = g_new(SbxRecord, 1);
    *record = (SbxRecord){.options = options,
                          .plan = sbx_plan_new(),
                          .id = g_uuid_string_random(),
                          .created_at = g_get_real_time() / G_USEC_PER_SEC};
    return record;
}

void sbx_record_free(SbxRecord *record)
{
    sbx_options_free(record->options);
    g_clear_pointer(&record->plan, sbx_plan_unref);
    g_clear_pointer(&record->git, sbx_worktree_free);
    g_free(record->id);
    g_free(record->image_reference);
    g_free(record->image);
    g_free(record->kernel);
    g_clear_pointer(&record->disks, g_ptr_array_unref);
    g_clear_pointer(&record->kits, json_object_unref);
    g_free(record->search_path);
    g_free(record);
}

static gboolean read_mounts(JsonObject *file, GPtrArray *mounts)
{
    g_autoptr(GPtrArray) entries = sbx_json_dup_objects(file, "mounts");
    for (guint i = 0; entries && i < entries->len; i++) {
        const char *host = sbx_json_get_string(entries->pdata[i], "host");
        const char *target = sbx_json_get_string(entries->pdata[i], "target");
        if (!host || !target || host[0] != '/' || target[0] != '/')
            return FALSE;
        sbx_mounts_add(mounts, host, target,
                       sbx_json_get_bool(entries->pdata[i], "read_only", TRUE));
    }
    return entries != NULL;
}

static gboolean read_strings(JsonObject *object, const char *name, GPtrArray *into)
{
    g_autoptr(GPtrArray) strings = sbx_json_dup_strings(object, name);
    if (strings)
        sbx_strings_add_all(into, sbx_strv(strings));
    return strings != NULL;
}

static gboolean read_optional_strings(JsonObject *object, const char *name, GPtrArray *into)
{
    return !sbx_json_get(object, name) || read_strings(object, name, into);
}

static gboolean read_ssh_agent(JsonObject *ssh, SbxOptions *options)
{
    if (sbx_json_get_bool(ssh, "forward", FALSE))
        options->ssh_agent = SBX_SSH_AGENT_ON;
    else if (!sbx_json_get_bool(ssh, "forward", TRUE))
        options->ssh_agent = SBX_SSH_AGENT_OFF;
    return !ssh || (read_strings(ssh, "hosts", options->ssh_logins) &&
                    read_strings(ssh, "namespaces", options->ssh_namespaces));
}

static JsonObject *ref_member(JsonObject *object, const char *name)
{
    return sbx_json_get_object(object, name) ? json_object_ref(sbx_json_get_object(object, name))
                                             : NULL;
}

static gboolean read_kind(JsonObject *file, SbxSandboxKind *kind)
{
    const char *isolation = sbx_json_get_string_or(file, "isolation", "");
    if (g_str_equal(isolation, "vm"))
        *kind = SBX_SANDBOX_VM;
    else if (sbx_json_get_string(file, "listen"))
        *kind = SBX_SANDBOX_PROXY;
    else
        *kind = sbx_json_get_bool(file, "wraps", FALSE) ? SBX_SANDBOX_WRAP : SBX_SANDBOX_PROCESS;
    return sbx_text_is_one_of(isolation, "vm process");
}

static gboolean read_options(JsonObject *file, SbxOptions *options)
{
    JsonObject *network = sbx_json_get_object(file, "network");
    options->cpus = (guint)CLAMP(sbx_json_get_int(file, "cpus", 0), 0, SBX_CPUS_MAX);
    /* 0.1.0 did not store whether the number was chosen, and its default was all CPUs. */
    options->has_default_cpus =
        sbx_json_get_bool(file, "default_cpus",
                          options->cpus == sbx_host_count_cpus() &&
                              !sbx_json_get_int(sbx_json_get_object(file, "plan"), "cpus", 0));
    options->memory_mib = (guint64)MAX(sbx_json_get_int(file, "memory_mib", 0), 0);
    options->disk_mib = (guint64)MAX(sbx_json_get_int(file, "disk_mib", 0), 0);
    options->preset = g_strdup(sbx_json_get_string(network, "preset"));
    for (SbxNetworkMode each = SBX_NETWORK_STRICT; each <= SBX_NETWORK_ASK; each++)
        if (g_strcmp0(sbx_json_get_string(network, "mode"), mode_names[each]) == 0)
            options->mode = each;
    options->listen = g_strdup(sbx_json_get_string(file, "listen"));
    options->image = g_strdup(sbx_json_get_string(file, "template"));

    options->branch = g_strdup(sbx_json_get_string(file, "branch"));
    options->clones = sbx_json_get_bool(file, "clone", FALSE);
    options->has_no_history = !sbx_json_get_bool(file, "history", TRUE);
    options->skills =
        (SbxSkillsMode)CLAMP(sbx_json_get_int(file, "skills", 0), 0, SBX_SKILLS_WRITABLE);

    g_free(options->user_home);
    options->user_home = g_strdup(sbx_json_get_string(file, "user_home"));
    if (!options->agent || !options->user_home || *options->user_home != '/')
        return FALSE;
    return read_kind(file, &options->kind) &&
           read_optional_strings(file, "publish", options->ports) &&
           read_optional_strings(file, "mcp", options->mcp_servers) &&
           read_optional_strings(file, "guest_dirs", options->guest_dirs) &&
           read_ssh_agent(sbx_json_get_object(file, "ssh_agent"), options) &&
           sbx_rules_load(options->rules, file, "rules") && read_mounts(file, options->mounts) &&
           read_strings(file, "env", options->variables) &&
           read_strings(network, "allow", options->allow) &&
           read_strings(network, "deny", options->deny);
}

static gboolean is_complete(const SbxRecord *record)
{
    const SbxOptions *options = record->options;
    if (options->kind != SBX_SANDBOX_VM)
        return record->search_path != NULL;
    for (guint i = 0; record->disks && i < record->disks->len; i++)
        if (!sbx_digest_is_valid(record->disks->pdata[i]))
            return FALSE;
    return record->disks && record->disks->len > 0 && options->cpus && options->memory_mib &&
           options->disk_mib && record->image_reference && sbx_digest_is_valid(record->image) &&
           sbx_digest_is_valid(record->kernel);
}

SbxRecord *sbx_record_load(const char *folder, GError **error)
{
    g_autofree char *path = g_build_filename(folder, SBX_FILE_RECORD, NULL);
    g_autoptr(JsonObject) file = sbx_json_read_versioned(path, FORMAT_VERSION, error);
    if (!file)
        return NULL;
    g_autoptr(SbxRecord) record = g_new(SbxRecord, 1);
    *record = (SbxRecord){
        .options = sbx_options_new(SBX_SANDBOX_VM, sbx_json_get_string(file, "agent")),
        .id = g_strdup(sbx_json_get_string(file, "id")),
        .created_at = sbx_json_get_int(file, "created_at", 0),
        .ephemeral = sbx_json_get_bool(file, "ephemeral", FALSE),
        .image_reference = g_strdup(sbx_json_get_string(file, "image_reference")),
        .image = g_strdup(sbx_json_get_string(file, "image")),
        .kernel = g_strdup(sbx_json_get_string(file, "kernel")),
        .disks = sbx_json_dup_strings(file, "disks"),
        .kits = ref_member(file, "kits"),
        .search_path = g_strdup(sbx_json_get_string(file, "search_path")),
    };
    record->options->name = g_path_get_basename(folder);
    record->git =
        sbx_json_get(file, "git") ? sbx_worktree_load(sbx_json_get_object(file, "git")) : NULL;
    JsonObject *plan = sbx_json_get_object(file, "plan");
    if (!read_options(file, record->options) || !record->id || !is_complete(record) ||
        (!record->git && sbx_json_get(file, "git")) ||
        (!plan && record->options->kind == SBX_SANDBOX_VM)) {
        sbx_error_set(error, SBX_ERROR_INVALID, "%s has a missing or malformed field", path);
        return NULL;
    }
    record->plan = plan ? sbx_plan_load(plan, error) : sbx_plan_new();
    if (!record->plan) {
        sbx_error_add_prefix(error, "%s has a malformed plan", path);
        return NULL;
    }
    return g_steal_pointer(&record);
}

void sbx_record_describe_access(const SbxRecord *record, JsonObject *object)
{
    JsonArray *mounts = sbx_json_add_array(object, "mounts");
    for (guint i = 0; i < record->options->mounts->len; i++) {
        const SbxMount *mount = record->options->mounts->pdata[i];
        JsonObject *entry = sbx_json_append_object(mounts);
        json_object_set_string_member(entry, "host", mount->host);
        json_object_set_string_member(entry, "target", mount->target);
        json_object_set_boolean_member(entry, "read_only", mount->read_only);
    }
    sbx_rules_store(record->options->rules, sbx_json_add_array(object, "rules"));
    JsonObject *network = sbx_json_add_object(object, "network");
    json_object_set_string_member(network, "preset", record->options->preset);
    json_object_set_string_member(network, "mode", mode_names[record->options->mode]);
    sbx_json_set_strings(network, "allow", sbx_strv(record->options->allow));
    sbx_json_set_strings(network, "deny", sbx_strv(record->options->deny));

    JsonObject *ssh = sbx_json_add_object(object, "ssh_agent");
    if (record->options->ssh_agent)
        json_object_set_boolean_member(ssh, "forward",
                                       record->options->ssh_agent == SBX_SSH_AGENT_ON);
    else
        json_object_set_null_member(ssh, "forward");
    sbx_json_set_strings(ssh, "hosts", sbx_strv(record->options->ssh_logins));
    sbx_json_set_strings(ssh, "namespaces", sbx_strv(record->options->ssh_namespaces));
}

void sbx_record_describe_basics(const SbxRecord *record, JsonObject *object)
{
    const SbxOptions *options = record->options;
    json_object_set_string_member(object, "id", record->id);
    json_object_set_string_member(object, "agent", options->agent);
    json_object_set_string_member(object, "isolation", sbx_options_name_isolation(options));
    json_object_set_boolean_member(object, "ephemeral", record->ephemeral);
    json_object_set_string_member(object, "branch", options->branch);
    json_object_set_boolean_member(object, "clone", options->clones);
    json_object_set_boolean_member(object, "history", !options->has_no_history);
    sbx_json_set_strings(object, "mcp", sbx_strv(options->mcp_servers));
    if (options->kind == SBX_SANDBOX_PROXY)
        json_object_set_string_member(object, "listen", options->listen);
    if (options->kind != SBX_SANDBOX_VM)
        return;
    sbx_json_set_strings(object, "guest_dirs", sbx_strv(options->guest_dirs));
    json_object_set_int_member(object, "cpus", options->cpus);
    json_object_set_int_member(object, "memory_mib", (gint64)options->memory_mib);
    json_object_set_int_member(object, "disk_mib", (gint64)options->disk_mib);
}

static gboolean save(const SbxRecord *record, const char *folder, gboolean first, GError **error)
{
    g_autoptr(JsonObject) file = json_object_new();
    json_object_set_int_member(file, "version", FORMAT_VERSION);
    sbx_record_describe_basics(record, file);
    json_object_set_int_member(file, "created_at", record->created_at);
    json_object_set_string_member(file, "user_home", record->options->user_home);
    if (record->options->kind == SBX_SANDBOX_VM) {
        json_object_set_string_member(file, "image_reference", record->image_reference);
        json_object_set_string_member(file, "image", record->image);
        json_object_set_string_member(file, "kernel", record->kernel);
        json_object_set_string_member(file, "template", record->options->image);
        json_object_set_boolean_member(file, "default_cpus", record->options->has_default_cpus);
        sbx_json_set_strings(file, "disks", sbx_strv(record->disks));
        if (record->kits)
            json_object_set_object_member(file, "kits", json_object_ref(record->kits));
    } else {
        json_object_set_boolean_member(file, "wraps", sbx_options_is_throwaway(record->options));
        json_object_set_string_member(file, "search_path", record->search_path);
    }
    if (!sbx_options_is_throwaway(record->options))
        json_object_set_object_member(file, "plan", sbx_plan_save(record->plan));
    if (record->git)
        json_object_set_object_member(file, "git", sbx_worktree_save(record->git));
    json_object_set_int_member(file, "skills", record->options->skills);
    sbx_json_set_strings(file, "publish", sbx_strv(record->options->ports));
    sbx_json_set_strings(file, "env", sbx_strv(record->options->variables));
    sbx_record_describe_access(record, file);
    g_autofree char *path = g_build_filename(folder, SBX_FILE_RECORD, NULL);
    g_autofree char *text = sbx_json_print_object(file);
    return (first ? sbx_file_write : sbx_file_replace)(path, text, -1, 0600, error);
}

gboolean sbx_record_save(const SbxRecord *record, const char *folder, GError **error)
{
    return save(record, folder, FALSE, error);
}

gboolean sbx_record_save_first(const SbxRecord *record, const char *folder, GError **error)
{
    return save(record, folder, TRUE, error);
}

char *sbx_record_dup_audit_folder(const SbxRecord *record, const SbxPaths *paths)
{
    const SbxOptions *options = record->options;
    if (sbx_options_is_throwaway(options))
        return sbx_folder_audit_path(paths, options->kind == SBX_SANDBOX_PROXY ? "proxy" : "wrap",
                                     TRUE);
    return sbx_folder_audit_path(paths, options->name, FALSE);
}

gboolean sbx_record_is_unprivileged(const SbxRecord *record)
{
    return record->plan->is_restricted && !record->plan->is_privileged;
}

gboolean sbx_record_has_private_git(const SbxRecord *record)
{
    return record->git && record->git->store;
}

const char *sbx_record_get_origin(const SbxRecord *record)
{
    return record->git && record->git->origin ? record->git->origin
                                              : sbx_options_get_workspace(record->options);
}

GPtrArray *sbx_records_load(const char *state, gboolean needs_all, GError **error)
{
    g_autofree char *parent = g_build_filename(state, "sandboxes", NULL);
    g_auto(GStrv) names = sbx_dir_list(parent, error);
    g_autoptr(GPtrArray) records = g_ptr_array_new_with_free_func((GDestroyNotify)sbx_record_free);
    for (char **name = names; name && *name; name++) {
        g_autofree char *folder = g_build_filename(parent, *name, NULL);
        g_autoptr(GError) cause = NULL;
        SbxRecord *record = **name == '.' ? NULL : sbx_record_load(folder, &cause);
        if (record)
            g_ptr_array_add(records, record);
        if (needs_all && cause && access(folder, F_OK) == 0) {
            sbx_error_set(error, cause->code, "cannot tell what a sandbox uses: %s",
                          cause->message);
            return NULL;
        }
    }
    return names ? g_steal_pointer(&records) : NULL;
}

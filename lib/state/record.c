#include "state/record.h"

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "oci/store.h"
#include "state/folder.h"
#include "workspace/mounts.h"

enum {
    FORMAT_VERSION = 1
};

static const char *const mode_names[] = {NULL, "strict", "ask"};

void sbx_record_free(SbxRecord *record)
{
    sbx_spec_free(record->spec);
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

static gboolean read_ssh_agent(JsonObject *ssh, SbxSpec *spec)
{
    if (sbx_json_get_bool(ssh, "forward", FALSE))
        spec->ssh_agent = SBX_SSH_AGENT_ON;
    else if (!sbx_json_get_bool(ssh, "forward", TRUE))
        spec->ssh_agent = SBX_SSH_AGENT_OFF;
    return !ssh || (read_strings(ssh, "hosts", spec->ssh_logins) &&
                    read_strings(ssh, "namespaces", spec->ssh_namespaces));
}

static JsonObject *ref_member(JsonObject *object, const char *name)
{
    return sbx_json_get_object(object, name) ? json_object_ref(sbx_json_get_object(object, name))
                                             : NULL;
}

static gboolean read_spec(JsonObject *file, SbxSpec *spec)
{
    JsonObject *network = sbx_json_get_object(file, "network");
    spec->cpus = (guint)CLAMP(sbx_json_get_int(file, "cpus", 0), 0, SBX_CPUS_MAX);
    /* 0.1.0 did not store whether the number was chosen, and its default was all CPUs. */
    spec->has_default_cpus =
        sbx_json_get_bool(file, "default_cpus",
                          spec->cpus == sbx_host_count_cpus() &&
                              !sbx_json_get_int(sbx_json_get_object(file, "plan"), "cpus", 0));
    spec->memory_mib = (guint64)MAX(sbx_json_get_int(file, "memory_mib", 0), 0);
    spec->disk_mib = (guint64)MAX(sbx_json_get_int(file, "disk_mib", 0), 0);
    spec->preset = g_strdup(sbx_json_get_string(network, "preset"));
    for (SbxNetworkMode each = SBX_NETWORK_STRICT; each <= SBX_NETWORK_ASK; each++)
        if (g_strcmp0(sbx_json_get_string(network, "mode"), mode_names[each]) == 0)
            spec->mode = each;
    spec->listen = g_strdup(sbx_json_get_string(file, "listen"));
    spec->image = g_strdup(sbx_json_get_string(file, "template"));
    spec->plan = ref_member(file, "plan");
    spec->git = ref_member(file, "git");
    spec->branch = g_strdup(sbx_json_get_string(file, "branch"));
    spec->clones = sbx_json_get_bool(file, "clone", FALSE);
    spec->skills =
        (SbxSkillsMode)CLAMP(sbx_json_get_int(file, "skills", 0), 0, SBX_SKILLS_WRITABLE);
    spec->wraps = sbx_json_get_bool(file, "wraps", FALSE);
    g_free(spec->user_home);
    spec->user_home = g_strdup(sbx_json_get_string(file, "user_home"));
    for (SbxIsolation each = SBX_ISOLATION_VM; each <= SBX_ISOLATION_PROCESS; each++)
        if (g_strcmp0(sbx_json_get_string(file, "isolation"), sbx_isolation_get_name(each)) == 0)
            spec->isolation = each;
    return spec->agent && spec->isolation && read_optional_strings(file, "publish", spec->ports) &&
           read_optional_strings(file, "mcp", spec->mcp_servers) &&
           read_optional_strings(file, "guest_dirs", spec->guest_dirs) &&
           read_ssh_agent(sbx_json_get_object(file, "ssh_agent"), spec) && spec->user_home &&
           *spec->user_home == '/' && sbx_rules_load(spec->rules, file, "rules") &&
           read_mounts(file, spec->mounts) && read_strings(file, "env", spec->variables) &&
           read_strings(network, "allow", spec->allow) && read_strings(network, "deny", spec->deny);
}

static gboolean is_complete(const SbxRecord *record)
{
    const SbxSpec *spec = record->spec;
    if (spec->isolation == SBX_ISOLATION_PROCESS)
        return record->search_path != NULL;
    for (guint i = 0; record->disks && i < record->disks->len; i++)
        if (!sbx_digest_is_valid(record->disks->pdata[i]))
            return FALSE;
    return record->disks && record->disks->len > 0 && spec->plan && spec->cpus &&
           spec->memory_mib && spec->disk_mib && record->image_reference &&
           sbx_digest_is_valid(record->image) && sbx_digest_is_valid(record->kernel);
}

SbxRecord *sbx_record_load(const char *folder, GError **error)
{
    g_autofree char *path = g_build_filename(folder, SBX_FILE_RECORD, NULL);
    g_autoptr(JsonObject) file = sbx_json_read_versioned(path, FORMAT_VERSION, error);
    if (!file)
        return NULL;
    g_autoptr(SbxRecord) record = g_new(SbxRecord, 1);
    *record = (SbxRecord){
        .spec = sbx_spec_new_unchecked(sbx_json_get_string(file, "agent")),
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
    record->spec->name = g_path_get_basename(folder);
    if (!read_spec(file, record->spec) || !record->id || !is_complete(record)) {
        sbx_error_set(error, SBX_ERROR_INVALID, "%s has a missing or malformed field", path);
        return NULL;
    }
    return g_steal_pointer(&record);
}

void sbx_record_describe_access(const SbxRecord *record, JsonObject *object)
{
    JsonArray *mounts = sbx_json_add_array(object, "mounts");
    for (guint i = 0; i < record->spec->mounts->len; i++) {
        const SbxMount *mount = record->spec->mounts->pdata[i];
        JsonObject *entry = sbx_json_append_object(mounts);
        json_object_set_string_member(entry, "host", mount->host);
        json_object_set_string_member(entry, "target", mount->target);
        json_object_set_boolean_member(entry, "read_only", mount->read_only);
    }
    sbx_rules_store(record->spec->rules, sbx_json_add_array(object, "rules"));
    JsonObject *network = sbx_json_add_object(object, "network");
    json_object_set_string_member(network, "preset", record->spec->preset);
    json_object_set_string_member(network, "mode", mode_names[record->spec->mode]);
    sbx_json_set_strings(network, "allow", sbx_strv(record->spec->allow));
    sbx_json_set_strings(network, "deny", sbx_strv(record->spec->deny));

    JsonObject *ssh = sbx_json_add_object(object, "ssh_agent");
    if (record->spec->ssh_agent)
        json_object_set_boolean_member(ssh, "forward", record->spec->ssh_agent == SBX_SSH_AGENT_ON);
    else
        json_object_set_null_member(ssh, "forward");
    sbx_json_set_strings(ssh, "hosts", sbx_strv(record->spec->ssh_logins));
    sbx_json_set_strings(ssh, "namespaces", sbx_strv(record->spec->ssh_namespaces));
}

void sbx_record_describe_basics(const SbxRecord *record, JsonObject *object)
{
    const SbxSpec *spec = record->spec;
    json_object_set_string_member(object, "id", record->id);
    json_object_set_string_member(object, "agent", spec->agent);
    json_object_set_string_member(object, "isolation", sbx_isolation_get_name(spec->isolation));
    json_object_set_boolean_member(object, "ephemeral", record->ephemeral);
    json_object_set_string_member(object, "branch", spec->branch);
    json_object_set_boolean_member(object, "clone", spec->clones);
    sbx_json_set_strings(object, "mcp", sbx_strv(spec->mcp_servers));
    if (spec->listen)
        json_object_set_string_member(object, "listen", spec->listen);
    if (spec->isolation != SBX_ISOLATION_VM)
        return;
    sbx_json_set_strings(object, "guest_dirs", sbx_strv(spec->guest_dirs));
    json_object_set_int_member(object, "cpus", spec->cpus);
    json_object_set_int_member(object, "memory_mib", (gint64)spec->memory_mib);
    json_object_set_int_member(object, "disk_mib", (gint64)spec->disk_mib);
}

static gboolean save(const SbxRecord *record, const char *folder, gboolean first, GError **error)
{
    g_autoptr(JsonObject) file = json_object_new();
    json_object_set_int_member(file, "version", FORMAT_VERSION);
    sbx_record_describe_basics(record, file);
    json_object_set_int_member(file, "created_at", record->created_at);
    json_object_set_string_member(file, "user_home", record->spec->user_home);
    if (record->spec->isolation == SBX_ISOLATION_VM) {
        json_object_set_string_member(file, "image_reference", record->image_reference);
        json_object_set_string_member(file, "image", record->image);
        json_object_set_string_member(file, "kernel", record->kernel);
        json_object_set_string_member(file, "template", record->spec->image);
        json_object_set_boolean_member(file, "default_cpus", record->spec->has_default_cpus);
        sbx_json_set_strings(file, "disks", sbx_strv(record->disks));
        if (record->kits)
            json_object_set_object_member(file, "kits", json_object_ref(record->kits));
    } else {
        json_object_set_boolean_member(file, "wraps", record->spec->wraps);
        json_object_set_string_member(file, "search_path", record->search_path);
    }
    if (record->spec->plan)
        json_object_set_object_member(file, "plan", json_object_ref(record->spec->plan));
    if (record->spec->git)
        json_object_set_object_member(file, "git", json_object_ref(record->spec->git));
    json_object_set_int_member(file, "skills", record->spec->skills);
    sbx_json_set_strings(file, "publish", sbx_strv(record->spec->ports));
    sbx_json_set_strings(file, "env", sbx_strv(record->spec->variables));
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
    const SbxSpec *spec = record->spec;
    return sbx_folder_audit_path(paths,
                                 spec->listen  ? "proxy"
                                 : spec->wraps ? "wrap"
                                               : spec->name,
                                 spec->wraps);
}

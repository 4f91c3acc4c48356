/* Descriptions of sandboxes, read from their folders alone. */
#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "client/handle.h"
#include "state/boot-file.h"
#include "state/folder.h"
#include "vm/stack.h"
#include "workspace/mounts.h"

enum {
    REASON_MAX = 65536
};

static void set_time(JsonObject *object, const char *name, gint64 unix_seconds)
{
    g_autofree char *text = sbx_text_timestamp(unix_seconds);
    json_object_set_string_member(object, name, text);
}

static void summarize_options(const SbxOptions *options, JsonObject *object)
{
    json_object_set_string_member(object, "agent",
                                  options->kind == SBX_SANDBOX_PROXY ? "" : options->agent);
    json_object_set_string_member(
        object, "isolation",
        options->kind == SBX_SANDBOX_PROXY ? "proxy" : sbx_options_name_isolation(options));
    JsonArray *workspaces = sbx_json_add_array(object, "workspaces");
    for (guint i = 0; i < options->mounts->len; i++) {
        const SbxMount *mount = options->mounts->pdata[i];
        gboolean moved = !g_str_equal(mount->host, mount->target);
        g_autofree char *text =
            g_strconcat(mount->host, moved ? ":" : "", moved ? mount->target : "",
                        mount->read_only ? ":ro" : "", NULL);
        json_array_add_string_element(workspaces, text);
    }
}

static void describe_record(const SbxRecord *record, JsonObject *object)
{
    const SbxOptions *options = record->options;
    sbx_record_describe_basics(record, object);
    summarize_options(options, object);
    set_time(object, "created_at", record->created_at);
    if (record->image) {
        json_object_set_string_member(object, "image", record->image_reference);
        json_object_set_string_member(object, "image_digest", record->image);
    }
    if (record->kits)
        sbx_json_copy_members(sbx_json_add_object(object, "kits"), record->kits,
                              "order layers digests selection surface");
    sbx_record_describe_access(record, object);
    /* Names only: values may be secret. */
    JsonArray *names = sbx_json_add_array(object, "env_names");
    for (guint i = 0; i < options->variables->len; i++) {
        const char *entry = options->variables->pdata[i];
        g_autofree char *name = g_strndup(entry, strcspn(entry, "="));
        json_array_add_string_element(names, name);
    }
}

static void describe_files(const char *folder, JsonObject *object)
{
    g_autofree char *logs = g_build_filename(folder, SBX_FOLDER_LOGS, NULL);
    g_autofree char *reason_path = g_build_filename(folder, SBX_FILE_STOP_REASON, NULL);
    g_autofree char *reason = sbx_file_read_text(reason_path, REASON_MAX, NULL);
    g_autofree char *home = g_build_filename(folder, SBX_FOLDER_HOME, NULL);
    g_autoptr(SbxStacks) stacks = sbx_stacks_load(folder, NULL);
    g_autoptr(GPtrArray) layers =
        sbx_stacks_list_files(stacks, stacks ? stacks->live : NULL, SBX_STACK_ROOT);
    struct stat info;
    gint64 bytes = 0;
    for (guint i = 0; i < layers->len && stat(layers->pdata[i], &info) == 0; i++)
        bytes += info.st_blocks * 512;
    if (access(home, F_OK) == 0)
        json_object_set_string_member(object, "home", home);
    if (bytes > 0)
        json_object_set_int_member(object, "disk_allocated_bytes", bytes);
    set_time(object, "last_used_at", sbx_folder_get_last_use(folder) / G_USEC_PER_SEC);
    json_object_set_string_member(object, "logs", logs);
    if (reason)
        json_object_set_string_member(object, "stop_reason", reason);
}

static const char *name_status(gboolean is_readable, pid_t supervisor)
{
    return !is_readable ? "error" : supervisor ? "running" : "stopped";
}

static JsonObject *describe_sandbox(const SbxSandbox *sandbox)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(SbxRecord) record = sbx_sandbox_load_record(sandbox, &error);
    if (sbx_error_is(error, SBX_ERROR_NOT_FOUND))
        return NULL;
    pid_t pid = sbx_folder_get_supervisor(sandbox->folder);
    JsonObject *object = json_object_new();
    json_object_set_string_member(object, "name", sandbox->name);
    json_object_set_string_member(object, "status", name_status(record != NULL, pid));
    if (pid > 0)
        json_object_set_int_member(object, "pid", pid);
    if (record)
        describe_record(record, object);
    else
        json_object_set_string_member(object, "error", error->message);
    describe_files(sandbox->folder, object);
    g_autofree char *ports_path = g_build_filename(sandbox->folder, SBX_FILE_PORTS, NULL);
    g_autoptr(JsonObject) ports = pid ? sbx_json_read(ports_path, NULL) : NULL;
    sbx_json_copy_members(object, ports, "ports");
    g_autoptr(JsonObject) boot = sbx_boot_file_read(sandbox->folder);
    sbx_json_copy_members(object, boot, "accelerator cpus");
    return object;
}

char *sbx_sandbox_describe(SbxSandbox *sandbox, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(JsonObject) object = describe_sandbox(sandbox);
    if (!object)
        sbx_error_set(error, SBX_ERROR_NOT_FOUND, "sandbox '%s' was removed", sandbox->name);
    return object ? sbx_json_print_object(object) : NULL;
}

static char *list_fully(SbxClient *client, GError **error)
{
    g_autoptr(GPtrArray) sandboxes = sbx_sandboxes_open(client, NULL, error);
    if (!sandboxes)
        return NULL;
    g_autoptr(JsonArray) rows = json_array_new();
    for (guint i = 0; i < sandboxes->len; i++) {
        JsonObject *row = describe_sandbox(sandboxes->pdata[i]);
        if (row)
            json_array_add_object_element(rows, row);
    }
    return sbx_json_print_array(rows);
}

static char *list_briefly(SbxClient *client, GError **error)
{
    g_auto(GStrv) names = sbx_folder_list(client->paths, error);
    if (!names)
        return NULL;
    g_autoptr(JsonArray) rows = json_array_new();
    for (char **name = names; *name; name++) {
        g_autofree char *folder = sbx_folder_path(client->paths, *name);
        g_autoptr(SbxRecord) record = sbx_record_load(folder, NULL);
        /* The sandbox may have been removed meanwhile. */
        if (!record && access(folder, F_OK) < 0)
            continue;
        JsonObject *row = sbx_json_append_object(rows);
        json_object_set_string_member(row, "name", *name);
        json_object_set_string_member(
            row, "status", name_status(record != NULL, sbx_folder_get_supervisor(folder)));
        if (record)
            summarize_options(record->options, row);
        g_autoptr(JsonObject) boot = sbx_boot_file_read(folder);
        sbx_json_copy_members(row, boot, "accelerator");
    }
    return sbx_json_print_array(rows);
}

char *sbx_client_list(SbxClient *client, uint32_t flags, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (!sbx_check_flags(flags, SBX_LIST_BRIEF, error))
        return NULL;
    return flags & SBX_LIST_BRIEF ? list_briefly(client, error) : list_fully(client, error);
}

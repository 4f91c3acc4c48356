#include "api/sandbox/pool.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "client/control.h"
#include "ipc/child.h"
#include "ipc/socket.h"
#include "state/folder.h"
#include "vm/accel.h"
#include "vm/bootstrap.h"

#define FILE_NAME "pool.json"

enum {
    FORMAT_VERSION = 1,
    SPARES_MAX = 32,
    REFILL_MS = 5000,
    REASON_MAX = 8192,
};

static char *dup_path(const SbxPaths *paths, const char *name)
{
    return g_build_filename(paths->state, "pool", name, NULL);
}

/* An empty object if there is no pool. */
static JsonObject *read_pool(const SbxPaths *paths, GError **error)
{
    g_autofree char *path = dup_path(paths, FILE_NAME);
    return access(path, F_OK) < 0 ? json_object_new()
                                  : sbx_json_read_versioned(path, FORMAT_VERSION, error);
}

/* All that a spare has fixed. It dials and sees files from the namespaces that it started in. */
static char *dup_shape(const SbxPaths *paths, const SbxSpec *spec, const char *kernel,
                       const SbxSettings *settings, SbxAccel accel)
{
    g_autofree char *network = g_file_read_link("/proc/self/ns/net", NULL);
    g_autofree char *mounts = g_file_read_link("/proc/self/ns/mnt", NULL);
    g_autofree char *program = sbx_find_helper("sbx-supervisor", NULL);
    struct stat built = {0};
    stat(program ? program : "", &built);
    g_autoptr(GPtrArray) parts = sbx_strings_new();
    sbx_paths_to_arguments(paths, parts);
    sbx_strings_add_printf(parts, "%u %lu %d %lu %s %lu %ld", sbx_spec_count_cpus(spec, accel),
                           spec->memory_mib, accel,
                           sbx_settings_get_number(settings, SBX_SETTING_NESTING), kernel,
                           built.st_ino, built.st_mtime);
    sbx_strings_add(parts, network, mounts, NULL);
    g_autofree char *text = g_strjoinv("\n", (char **)parts->pdata);
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
}

/* The pool, if it is for such a sandbox. */
static JsonObject *read_fitting(const SbxPaths *paths, const SbxRecord *record, SbxAccel accel)
{
    g_autoptr(JsonObject) pool = record->kernel ? read_pool(paths, NULL) : NULL;
    g_autoptr(SbxSettings) settings =
        sbx_json_get(pool, "shape") ? sbx_settings_load(paths, NULL) : NULL;
    g_autofree char *shape =
        settings ? dup_shape(paths, record->spec, record->kernel, settings, accel) : NULL;
    return shape && g_strcmp0(shape, sbx_json_get_string(pool, "shape")) == 0
               ? g_steal_pointer(&pool)
               : NULL;
}

static GPtrArray *list_spares(const SbxPaths *paths)
{
    g_autofree char *folder = dup_path(paths, NULL);
    g_auto(GStrv) names = sbx_dir_list(folder, NULL);
    GPtrArray *spares = sbx_strings_new();
    for (char **name = names; name && *name; name++)
        if (g_str_has_prefix(*name, "spare-"))
            g_ptr_array_add(spares, dup_path(paths, *name));
    return spares;
}

static gboolean can_use_spare(const SbxSandbox *sandbox, const SbxRecord *record)
{
    g_autofree char *unclean = g_build_filename(sandbox->folder, SBX_FILE_UNCLEAN, NULL);
    gint64 uid = sbx_json_get_int(record->spec->plan, "uid", 0);
    gint64 gid = sbx_json_get_int(record->spec->plan, "gid", 0);
    return access(unclean, F_OK) < 0 &&
           (uid == 0 || (uid == SBX_SPARE_OWNER && (gid == 0 || gid == SBX_SPARE_OWNER)));
}

SbxChannel *sbx_pool_claim(const SbxSandbox *sandbox, const SbxRecord *record, SbxAccel accel,
                           const GPtrArray *environment, SbxWait wait, GError **error)
{
    const SbxPaths *paths = sandbox->client->paths;
    g_autoptr(JsonObject) pool = read_fitting(paths, record, accel);
    g_autoptr(GPtrArray) spares =
        pool && can_use_spare(sandbox, record) ? list_spares(paths) : NULL;
    for (guint i = 0; spares && i < spares->len; i++) {
        g_autofree char *path = g_build_filename(spares->pdata[i], SBX_FILE_SOCKET, NULL);
        int fd = sbx_socket_connect(path);
        if (fd < 0)
            continue;
        g_autoptr(SbxChannel) channel = sbx_channel_new(fd, SBX_FRAME_MAX);
        g_autoptr(GError) cause = NULL;
        g_autoptr(SbxMessage) claim = sbx_message_new("claim");
        sbx_message_set_text(claim, "name", sandbox->name);
        sbx_message_set_text(claim, "shape", sbx_json_get_string(pool, "shape"));
        sbx_message_set_texts(claim, "env", sbx_strv(environment));
        g_autoptr(SbxMessage) listening = sbx_channel_send(channel, claim, NULL, 0, wait, &cause)
                                              ? sbx_channel_receive(channel, wait, &cause)
                                              : NULL;
        if (listening)
            return g_steal_pointer(&channel);
        /* A spare that another start has taken hangs up. */
        if (!sbx_channel_is_hang_up(cause)) {
            g_propagate_error(error, g_steal_pointer(&cause));
            break;
        }
    }
    return NULL;
}

/* Returns once it has its lock. */
static gboolean spawn_spare(const SbxPaths *paths, JsonObject *pool, SbxWait wait, GError **error)
{
    g_autofree char *mark = g_uuid_string_random();
    g_autofree char *name = g_strdup_printf("spare-%.8s", mark);
    g_autofree char *folder = dup_path(paths, name);
    g_autofree char *plan = sbx_json_print_line(pool);
    g_autoptr(GPtrArray) environment = sbx_strings_new();
    sbx_strings_add_printf(environment, "SPARE_FOLDER=%s", folder);
    sbx_strings_add_printf(environment, "SPARE_PLAN=%s", plan);
    g_autoptr(SbxChannel) channel =
        sbx_control_spawn(paths, SBX_SPARE_ARGUMENT, sbx_json_get_string_or(pool, "accel", ""),
                          environment, wait, error);
    return channel != NULL;
}

static gboolean end_spare(const char *folder, SbxWait wait, GError **error)
{
    pid_t pid = sbx_folder_get_supervisor(folder);
    sbx_autofd int pidfd = pid > 0 ? sbx_pidfd_open(pid) : -1;
    g_autofree char *taken = g_strconcat(folder, ".ended", NULL);
    /* A claim renames the folder too, so only one of the two wins the spare. */
    if (rename(folder, taken) < 0)
        return TRUE;
    if (pidfd >= 0 && sbx_folder_get_supervisor(taken) == pid) {
        sbx_pidfd_kill(pidfd);
        if (!sbx_wait_fd(wait, pidfd, POLLIN, error))
            return FALSE;
    }
    return sbx_tree_remove(taken, error);
}

/* Keeps `size` of those that live, and ends the rest. The caller holds the pool's lock. */
static gboolean resize(const SbxPaths *paths, JsonObject *pool, gint64 size, SbxWait wait,
                       GError **error)
{
    g_autoptr(GPtrArray) spares = list_spares(paths);
    gint64 kept = 0;
    for (guint i = 0; i < spares->len; i++) {
        if (kept < size && sbx_folder_get_supervisor(spares->pdata[i]) != 0)
            kept++;
        else if (!end_spare(spares->pdata[i], wait, error))
            return FALSE;
    }
    for (; kept < MIN(size, SPARES_MAX); kept++)
        if (!spawn_spare(paths, pool, wait, error))
            return FALSE;
    return TRUE;
}

static int lock_pool(const SbxPaths *paths, SbxWait wait, GError **error)
{
    g_autofree char *folder = dup_path(paths, NULL);
    return sbx_dir_make(folder, 0700, error) ? sbx_lock_take(folder, wait, error) : -1;
}

void sbx_pool_refill(const SbxClient *client, const SbxRecord *record, SbxAccel accel)
{
    g_autoptr(JsonObject) seen = read_fitting(client->paths, record, accel);
    g_autoptr(GError) error = NULL;
    SbxWait wait = sbx_wait_for(NULL, REFILL_MS);
    sbx_autofd int lock = seen ? lock_pool(client->paths, wait, &error) : -1;
    g_autoptr(JsonObject) pool = lock < 0 ? NULL : read_fitting(client->paths, record, accel);
    if (pool)
        resize(client->paths, pool, sbx_json_get_int(pool, "size", 0), wait, &error);
    if (error)
        sbx_report_printf(&client->reporter, "the pool is not refilled: %s", error->message);
}

/* Sets `failure`, if given, to why a spare has ended. */
static JsonObject *describe(const SbxPaths *paths, char **failure, GError **error)
{
    g_autoptr(JsonObject) pool = read_pool(paths, error);
    if (!pool)
        return NULL;
    JsonObject *status = json_object_new();
    for (const char *const *key = (const char *[]){"size", "cpus", "memory_mib", NULL}; *key; key++)
        json_object_set_int_member(status, *key, sbx_json_get_int(pool, *key, 0));
    JsonArray *rows = sbx_json_add_array(status, "spares");
    g_autoptr(GPtrArray) spares = list_spares(paths);
    guint ready = 0;
    for (guint i = 0; i < spares->len; i++) {
        g_autofree char *socket = g_build_filename(spares->pdata[i], SBX_FILE_SOCKET, NULL);
        g_autofree char *reason = g_build_filename(spares->pdata[i], SBX_FILE_STOP_REASON, NULL);
        pid_t pid = sbx_folder_get_supervisor(spares->pdata[i]);
        if (pid == 0 && failure && !*failure)
            *failure = sbx_file_read_text(reason, REASON_MAX, NULL);
        if (pid == 0)
            continue;
        gboolean is_ready = access(socket, F_OK) == 0;
        JsonObject *row = sbx_json_append_object(rows);
        json_object_set_int_member(row, "pid", pid);
        json_object_set_string_member(row, "state", is_ready ? "ready" : "booting");
        ready += is_ready;
    }
    json_object_set_int_member(status, "ready", ready);
    return status;
}

char *sbx_pool_describe(SbxClient *client, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(JsonObject) status = describe(client->paths, NULL, error);
    return status ? sbx_json_print_object(status) : NULL;
}

/* A NULL `pool` is none. */
static gboolean replace_pool(const SbxPaths *paths, JsonObject *pool, SbxWait wait, GError **error)
{
    sbx_autofd int lock = lock_pool(paths, wait, error);
    g_autoptr(GError) unreadable = NULL;
    g_autoptr(JsonObject) old = lock < 0 ? NULL : read_pool(paths, &unreadable);
    if (unreadable && sbx_error_is(unreadable, SBX_ERROR_VERSION))
        return sbx_fail(error, SBX_ERROR_VERSION, "%s", unreadable->message);
    g_autofree char *path = dup_path(paths, FILE_NAME);
    gboolean keeps_spares = pool && g_strcmp0(sbx_json_get_string(old, "shape"),
                                              sbx_json_get_string(pool, "shape")) == 0;
    return lock >= 0 && (keeps_spares || resize(paths, NULL, 0, wait, error)) &&
           (pool ? sbx_json_write(path, pool, 0600, error) : sbx_tree_remove(path, error)) &&
           resize(paths, pool, sbx_json_get_int(pool, "size", 0), wait, error);
}

static JsonObject *plan(SbxClient *client, SbxSpec *spec, const SbxSettings *settings,
                        SbxCancel *cancel, GError **error)
{
    SbxAccel accel = SBX_ACCEL_TCG;
    g_autoptr(SbxBootImage) image =
        sbx_client_prepare_image(client, settings, SBX_DEFAULT_IMAGE, cancel, &accel, error);
    if (!image)
        return NULL;
    sbx_spec_size_machine(spec, settings, accel);
    g_autofree char *shape = dup_shape(client->paths, spec, image->kernel, settings, accel);
    JsonObject *pool = json_object_new();
    json_object_set_int_member(pool, "version", FORMAT_VERSION);
    json_object_set_int_member(pool, "cpus", spec->cpus);
    json_object_set_int_member(pool, "memory_mib", (gint64)spec->memory_mib);
    json_object_set_string_member(pool, "kernel", image->kernel);
    json_object_set_string_member(pool, "accel", sbx_accel_name(accel));
    json_object_set_boolean_member(pool, "nests",
                                   sbx_settings_get_number(settings, SBX_SETTING_NESTING) != 0);
    json_object_set_string_member(pool, "shape", shape);
    json_object_set_int_member(pool, "boot_ms",
                               (gint64)sbx_settings_get_number(settings, SBX_SETTING_TIMEOUT_BOOT));
    return pool;
}

/* Each spare has a deadline of its own. */
static char *await_spares(const SbxPaths *paths, SbxWait wait, GError **error)
{
    do {
        g_autofree char *failure = NULL;
        g_autoptr(JsonObject) status = describe(paths, &failure, error);
        if (failure) {
            sbx_error_set(error, SBX_ERROR_BOOT, "a spare did not boot");
            sbx_error_add_log(error, "because", failure);
        }
        if (!status || failure)
            return NULL;
        if (sbx_json_get_int(status, "ready", 0) == sbx_json_count(status, "spares"))
            return sbx_json_print_object(status);
    } while (sbx_wait_retry(wait, error));
    return NULL;
}

char *sbx_pool_start(SbxClient *client, uint32_t size, uint32_t cpus, uint64_t memory_mib,
                     SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (size < 1 || size > SPARES_MAX)
        sbx_error_set(error, SBX_ERROR_INVALID, "a pool has 1 to %d spares, not %u", SPARES_MAX,
                      size);
    if (*error || (cpus && !sbx_check_cpus(cpus, error)) ||
        (memory_mib && !sbx_check_memory_mib(memory_mib, error)))
        return NULL;
    g_autoptr(SbxSpec) spec = sbx_spec_new_unchecked(NULL);
    spec->cpus = cpus;
    spec->memory_mib = memory_mib;
    g_autoptr(SbxSettings) settings = sbx_settings_load(client->paths, error);
    g_autoptr(JsonObject) pool = settings ? plan(client, spec, settings, cancel, error) : NULL;
    if (!pool)
        return NULL;
    json_object_set_int_member(pool, "size", size);
    SbxWait wait = sbx_settings_wait(settings, SBX_SETTING_TIMEOUT_BUILD, cancel);
    char *status = replace_pool(client->paths, pool, wait, error)
                       ? await_spares(client->paths, wait, error)
                       : NULL;
    g_autoptr(GError) ignored = NULL;
    if (!status)
        replace_pool(client->paths, NULL, sbx_wait_for(NULL, REFILL_MS), &ignored);
    return status;
}

bool sbx_pool_stop(SbxClient *client, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return replace_pool(client->paths, NULL, sbx_wait_for(cancel, (guint64)4 * REFILL_MS), error);
}

#include "api/sandbox/pool.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "client/control.h"
#include "ipc/child.h"
#include "ipc/socket.h"
#include "state/folder.h"
#include "state/pool-file.h"
#include "vm/bootstrap.h"
#include "vm/kernel.h"

#include <stdio.h>
#include <sys/stat.h>

enum {
    SPARES_MAX = 32,
    REFILL_MS = 5000,
    REASON_MAX = 8192,
};

/* All that a spare has fixed, except its kernel. It dials and sees files from the namespaces that
 * it started in. */
static char *dup_shape(const SbxPaths *paths, const SbxOptions *options,
                       const SbxSettings *settings, SbxAccel accel)
{
    g_autofree char *network = g_file_read_link("/proc/self/ns/net", NULL);
    g_autofree char *mounts = g_file_read_link("/proc/self/ns/mnt", NULL);
    g_autofree char *program = sbx_find_helper("sbx-supervisor", NULL);
    struct stat built = {0};
    stat(program ? program : "", &built);
    g_autoptr(GPtrArray) parts = sbx_strings_new();
    sbx_paths_to_arguments(paths, parts);
    sbx_strings_add_printf(parts, "%u %lu %d %lu %lu %ld", sbx_options_count_cpus(options, accel),
                           options->memory_mib, accel,
                           sbx_settings_get_number(settings, SBX_SETTING_NESTING), built.st_ino,
                           built.st_mtime);
    sbx_strings_add(parts, network, mounts, NULL);
    g_autofree char *text = g_strjoinv("\n", (char **)parts->pdata);
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
}

/* The pool, if it is for such a sandbox. */
static SbxPool *read_fitting(const SbxPaths *paths, const SbxRecord *record, SbxAccel accel)
{
    g_autoptr(SbxPool) pool = record->kernel ? sbx_pool_load(paths, NULL) : NULL;
    g_autoptr(SbxSettings) settings = pool && pool->shape ? sbx_settings_load(paths, NULL) : NULL;
    g_autofree char *shape = settings ? dup_shape(paths, record->options, settings, accel) : NULL;
    return shape && g_strcmp0(shape, pool->shape) == 0 ? g_steal_pointer(&pool) : NULL;
}

static GPtrArray *list_spares(const SbxPaths *paths)
{
    g_autofree char *folder = sbx_pool_dup_path(paths, NULL);
    g_auto(GStrv) names = sbx_dir_list(folder, NULL);
    GPtrArray *spares = sbx_strings_new();
    for (char **name = names; name && *name; name++)
        if (g_str_has_prefix(*name, "spare-"))
            g_ptr_array_add(spares, sbx_pool_dup_path(paths, *name));
    return spares;
}

static gboolean can_use_spare(const SbxSandbox *sandbox)
{
    g_autofree char *unclean = g_build_filename(sandbox->folder, SBX_FILE_UNCLEAN, NULL);
    return access(unclean, F_OK) < 0;
}

SbxChannel *sbx_pool_claim(const SbxSandbox *sandbox, const SbxRecord *record, SbxAccel accel,
                           const GPtrArray *environment, SbxWait wait, GError **error)
{
    const SbxPaths *paths = sandbox->client->paths;
    g_autoptr(SbxPool) pool = read_fitting(paths, record, accel);
    g_autofree char *kernel = pool ? sbx_kernel_find_newest(paths->store, record->kernel) : NULL;
    g_autoptr(GPtrArray) spares =
        pool && g_strcmp0(pool->kernel, kernel) == 0 && can_use_spare(sandbox) ? list_spares(paths)
                                                                               : NULL;
    for (guint i = 0; spares && i < spares->len; i++) {
        g_autofree char *path = g_build_filename(spares->pdata[i], SBX_FILE_SOCKET, NULL);
        int fd = sbx_socket_connect(path);
        if (fd < 0)
            continue;
        g_autoptr(SbxChannel) channel = sbx_channel_new(fd, SBX_FRAME_MAX);
        g_autoptr(GError) cause = NULL;
        g_autoptr(SbxMessage) claim = sbx_message_new(SBX_MSG_CLAIM);
        sbx_message_set_text(claim, SBX_KEY_NAME, sandbox->name);
        sbx_message_set_text(claim, SBX_KEY_SHAPE, pool->shape);
        sbx_message_set_texts(claim, SBX_KEY_ENV, sbx_strv(environment));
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
static gboolean spawn_spare(const SbxPaths *paths, const SbxPool *pool, SbxWait wait,
                            GError **error)
{
    g_autofree char *mark = g_uuid_string_random();
    g_autofree char *name = g_strdup_printf("spare-%.8s", mark);
    g_autofree char *folder = sbx_pool_dup_path(paths, name);

    g_autoptr(GPtrArray) environment = sbx_strings_new();
    sbx_strings_add_printf(environment, SBX_SPARE_FOLDER_VARIABLE "=%s", folder);

    g_autoptr(SbxChannel) channel =
        sbx_control_spawn(paths, SBX_SPARE_ARGUMENT, pool->accel, environment, wait, error);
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

/* Keeps as many live spares as the pool, which may be NULL, should have, and ends the rest. The
 * caller holds the pool's lock. */
static gboolean resize(const SbxPaths *paths, const SbxPool *pool, SbxWait wait, GError **error)
{
    gint64 size = pool ? pool->size : 0;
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
    g_autofree char *folder = sbx_pool_dup_path(paths, NULL);
    return sbx_dir_make(folder, 0700, error) ? sbx_lock_take(folder, wait, error) : -1;
}

/* Ends the spares if the store has a newer kernel than theirs. The caller holds the pool's lock. */
static gboolean follow_kernel(const SbxPaths *paths, SbxPool *pool, SbxWait wait, GError **error)
{
    g_autofree char *newest = sbx_kernel_find_newest(paths->store, pool->kernel);
    if (g_strcmp0(newest, pool->kernel) == 0)
        return TRUE;
    sbx_text_replace(&pool->kernel, newest);
    return resize(paths, NULL, wait, error) && sbx_pool_save(paths, pool, error);
}

void sbx_pool_refill(const SbxClient *client, const SbxRecord *record, SbxAccel accel)
{
    g_autoptr(SbxPool) seen = read_fitting(client->paths, record, accel);
    g_autoptr(GError) error = NULL;
    SbxWait wait = sbx_wait_for(NULL, REFILL_MS);
    sbx_autofd int lock = seen ? lock_pool(client->paths, wait, &error) : -1;
    g_autoptr(SbxPool) pool = lock < 0 ? NULL : read_fitting(client->paths, record, accel);
    if (pool && follow_kernel(client->paths, pool, wait, &error))
        resize(client->paths, pool, wait, &error);
    if (error)
        sbx_report_printf(&client->reporter, "the pool is not refilled: %s", error->message);
}

/* Sets `failure`, if given, to why a spare has ended. */
static JsonObject *describe(const SbxPaths *paths, char **failure, GError **error)
{
    g_autoptr(SbxPool) pool = sbx_pool_load(paths, error);
    if (!pool)
        return NULL;
    JsonObject *status = json_object_new();
    json_object_set_int_member(status, "size", pool->size);
    json_object_set_int_member(status, "cpus", pool->cpus);
    json_object_set_int_member(status, "memory_mib", (gint64)pool->memory_mib);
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
static gboolean replace_pool(const SbxPaths *paths, const SbxPool *pool, SbxWait wait,
                             GError **error)
{
    sbx_autofd int lock = lock_pool(paths, wait, error);
    if (lock < 0)
        return FALSE;
    g_autoptr(GError) unreadable = NULL;
    g_autoptr(SbxPool) old = sbx_pool_load(paths, &unreadable);
    if (unreadable && sbx_error_is(unreadable, SBX_ERROR_VERSION))
        return sbx_fail(error, SBX_ERROR_VERSION, "%s", unreadable->message);

    gboolean keeps_spares = pool && old && g_strcmp0(old->shape, pool->shape) == 0 &&
                            g_strcmp0(old->kernel, pool->kernel) == 0;
    if (!keeps_spares && !resize(paths, NULL, wait, error))
        return FALSE;
    if (!sbx_pool_save(paths, pool, error))
        return FALSE;
    return resize(paths, pool, wait, error);
}

static SbxPool *plan(SbxClient *client, SbxOptions *options, const SbxSettings *settings,
                     SbxCancel *cancel, GError **error)
{
    SbxAccel accel = SBX_ACCEL_TCG;
    g_autoptr(SbxBootImage) image =
        sbx_client_prepare_image(client, settings, SBX_DEFAULT_IMAGE, cancel, &accel, error);
    if (!image)
        return NULL;
    sbx_options_size_machine(options, settings, accel);
    g_autofree char *shape = dup_shape(client->paths, options, settings, accel);
    SbxPool *pool = g_new(SbxPool, 1);
    *pool = (SbxPool){
        .cpus = options->cpus,
        .memory_mib = options->memory_mib,
        .kernel = sbx_kernel_find_newest(client->paths->store, image->kernel),
        .accel = g_strdup(sbx_accel_name(accel)),
        .nests = sbx_settings_get_number(settings, SBX_SETTING_NESTING) != 0,
        .shape = g_steal_pointer(&shape),
        .boot_ms = sbx_settings_get_number(settings, SBX_SETTING_TIMEOUT_BOOT),
    };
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
    g_autoptr(SbxOptions) options = sbx_options_new(SBX_SANDBOX_VM, NULL);
    options->cpus = cpus;
    options->memory_mib = memory_mib;
    g_autoptr(SbxSettings) settings = sbx_settings_load(client->paths, error);
    g_autoptr(SbxPool) pool = settings ? plan(client, options, settings, cancel, error) : NULL;
    if (!pool)
        return NULL;
    pool->size = size;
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

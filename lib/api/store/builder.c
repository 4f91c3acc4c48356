/* Recipes run under BuildKit in a sandbox of their own. That lives in a home within the user's, so
 * it has the same settings and network rules, and none of the secrets. */
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "api/exec/exec.h"
#include "api/sandbox/create.h"
#include "api/sandbox/remove.h"
#include "api/store/builder.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/log.h"
#include "base/scratch.h"
#include "base/text.h"
#include "base/units.h"
#include "client/process.h"
#include "config/data.h"
#include "kit/recipe.h"
#include "oci/tar.h"
#include "oci/transfer.h"
#include "provision/loader.h"
#include "state/command.h"
#include "vm/bootstrap.h"

#define NAME "kit-builder"
#define BASES "/var/lib/docker/kits/bases"
#define CONTEXT_MAX ((guint64)2 << 30)
/* An instruction that may read the context. */
#define READS_CONTEXT                                                                              \
    "(?im)^\\s*(ONBUILD\\s+)?(COPY|ADD)\\s(?!.*(--from=|<<))|--mount|^\\s*#\\s*syntax"

enum {
    MEMORY_MIB = 4096,
    PIECE_SIZE = 64 << 10,
    /* One build often follows another. */
    LINGER_MS = 60000,
};

typedef struct {
    const SbxLoader *loader;
    char *task;
    SbxScratch *scratch;
    SbxRecipe *recipe;
    GPtrArray *bases;
    char *context; /* a tar file, or NULL */
    SbxClient *client;
    SbxSandbox *sandbox;
    SbxLog *log;
    GString *line;
    gboolean is_busy; /* with a script whose end we have not seen */
} Build;

static void clear_build(Build *build)
{
    g_free(build->task);
    g_clear_pointer(&build->scratch, sbx_scratch_free);
    g_clear_pointer(&build->recipe, sbx_recipe_free);
    g_ptr_array_unref(build->bases);
    g_free(build->context);
    if (build->is_busy)
        sbx_sandbox_stop(build->sandbox, 0, NULL, NULL);
    sbx_sandbox_free(build->sandbox);
    sbx_client_free(build->client);
    sbx_log_free(build->log);
    g_string_free(build->line, TRUE);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Build, clear_build)

char *sbx_builder_dup_home(const SbxPaths *paths)
{
    return g_build_filename(paths->state, "builder", NULL);
}

static void pass_on(const SbxEvent *event, void *client)
{
    g_autofree char *advice = event->kind == SBX_EVENT_NETWORK_DENIED
                                  ? g_strdup_printf("the build was blocked from reaching %s. To "
                                                    "allow it, run: sbx policy allow network '%s'",
                                                    event->destination, event->destination)
                                  : NULL;
    sbx_client_emit(client,
                    advice ? (SbxEvent){.kind = SBX_EVENT_NOTICE, .message = advice} : *event);
}

static SbxClient *open_home(SbxClient *user, GError **error)
{
    g_autoptr(GPtrArray) arguments = sbx_strings_new();
    sbx_paths_to_arguments(user->paths, arguments);
    SbxPaths *paths = sbx_paths_from_arguments(sbx_strv(arguments));
    g_free(paths->state);
    paths->state = sbx_builder_dup_home(user->paths);
    SbxClient *client = sbx_client_new_with_paths(paths, error);
    if (client)
        sbx_client_set_event_handler(client, pass_on, user, NULL);
    return client;
}

SbxSandbox *sbx_builder_open(SbxClient *user)
{
    g_autoptr(GError) error = NULL;
    SbxClient *client = open_home(user, &error);
    SbxSandbox *sandbox = client ? sbx_sandbox_open_internal(client, NAME, NULL) : NULL;
    sbx_client_free(client);
    return sandbox;
}

static gboolean set_linger(SbxRecord *record, const void *unused, gboolean *changed, GError **error)
{
    *changed = record->plan->unused_ms != LINGER_MS;
    record->plan->unused_ms = LINGER_MS;
    return TRUE;
}

static gboolean open_sandbox(Build *build, GError **error)
{
    g_autoptr(SbxSpec) spec = sbx_spec_new_unchecked(SBX_SANDBOX_VM, "shell");
    spec->options->name = g_strdup(NAME);
    spec->options->image = g_strdup(SBX_DOCKER_IMAGE);
    spec->options->ssh_agent = SBX_SSH_AGENT_OFF;
    spec->options->mode = SBX_NETWORK_STRICT;
    if (!(build->sandbox = sbx_sandbox_open_internal(build->client, NAME, NULL))) {
        /* The setting sandbox.cpus is for the user's own sandboxes. */
        spec->options->has_default_cpus = TRUE;
        spec->options->memory_mib = MIN(MEMORY_MIB, sbx_host_memory_mib() / 2);
        build->sandbox = sbx_sandbox_create_internal(build->client, spec, 0,
                                                     build->loader->job.wait.cancel, error);
    }
    /* An edit also has it read the settings again. */
    return build->sandbox && sbx_sandbox_edit(build->sandbox, set_linger, NULL, &(gboolean){FALSE},
                                              build->loader->job.wait.cancel, error);
}

static void take_output(Build *build, const char *piece, gsize size)
{
    sbx_log_append(build->log, piece, size);
    for (gsize i = 0; i < size; i++) {
        if (piece[i] != '\n' && build->line->len < PIECE_SIZE)
            g_string_append_c(build->line, piece[i]);
        if (piece[i] == '\n' && build->line->len > 0)
            sbx_report_progress(build->loader->job.reporter, build->task, build->line->str);
        if (piece[i] == '\n')
            g_string_truncate(build->line, 0);
    }
}

/* Returns FALSE once all is sent, or nobody reads. */
static gboolean feed(int input, int stream, char *piece)
{
    off_t at = lseek(input, 0, SEEK_CUR);
    ssize_t size = input < 0 ? 0 : pread(input, piece, PIECE_SIZE, at);
    ssize_t sent = size > 0 ? send(stream, piece, (gsize)size, MSG_NOSIGNAL) : 0;
    if (sent > 0)
        lseek(input, sent, SEEK_CUR);
    return sent > 0 || (size > 0 && sbx_errno_is_transient());
}

static gboolean pump(Build *build, SbxProcess *process, int input, int output, GError **error)
{
    g_autofree char *piece = g_malloc(PIECE_SIZE);
    guint64 total = 0;
    struct pollfd fds[] = {{process->streams[0], POLLOUT},
                           {process->streams[1], POLLIN},
                           {process->streams[2], POLLIN},
                           {sbx_channel_get_fd(process->control), POLLIN}};
    while (fds[1].fd >= 0 || fds[2].fd >= 0) {
        if (!sbx_wait_poll(build->loader->job.wait, fds, G_N_ELEMENTS(fds), error))
            return FALSE;
        sbx_process_take_messages(process);
        fds[3].fd = sbx_process_has_ended(process) ? -1 : fds[3].fd;
        if (fds[0].revents && !feed(input, fds[0].fd, piece)) {
            sbx_process_close_input(process);
            fds[0].fd = -1;
        }
        for (int i = STDOUT_FILENO; i <= STDERR_FILENO; i++) {
            ssize_t size = fds[i].revents ? read(fds[i].fd, piece, PIECE_SIZE) : -1;
            if (size > 0 && i == STDERR_FILENO)
                take_output(build, piece, (gsize)size);
            else if (size > 0 && (total += (guint64)size) > SBX_UNPACKED_MAX)
                return sbx_fail(error, SBX_ERROR_LIMIT, "the result is over the limit of %lu GiB",
                                SBX_UNPACKED_MAX >> 30);
            else if (size > 0 && !sbx_fd_write_all(output, piece, (gsize)size))
                return sbx_fail_errno(error, "cannot store the result");
            else if (fds[i].revents && (size == 0 || (size < 0 && !sbx_errno_is_transient())))
                fds[i].fd = -1;
        }
    }
    return TRUE;
}

/* `input` may be NULL. */
static gboolean run_script(Build *build, const char *const *arguments, const char *input,
                           const char *output, GError **error)
{
    sbx_autofd int from = input ? open(input, O_RDONLY | O_CLOEXEC) : -1;
    sbx_autofd int to = open(output, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (to < 0 || (input && from < 0))
        return sbx_fail_errno(error, "cannot use %s", build->scratch->path);
    /* It may hold secrets. */
    if (input)
        unlink(input);
    g_autoptr(SbxCommand) command = sbx_command_new(
        (const char *[]){"sh", "-c", sbx_data_get_text("images/build-kit.sh"), "sh", NULL}, NULL);
    sbx_strings_add_all(command->argv, arguments);
    command->user = g_strdup("0");
    g_autoptr(SbxProcess) process =
        sbx_process_start(build->sandbox, command, build->loader->job.wait.cancel, error);
    build->is_busy = TRUE;
    int status = process && pump(build, process, from, to, error)
                     ? sbx_process_await(process, build->loader->job.wait, error)
                     : -1;
    build->is_busy = status < 0;
    if (status > 0) {
        sbx_error_set(error, SBX_ERROR_FAILED, "BuildKit failed");
        sbx_error_add_log(error, "the end of its output", sbx_log_get_tail(build->log));
    }
    return status == 0;
}

static gboolean add_blob(Build *build, SbxTarWriter *writer, const char *digest, GString *present,
                         GError **error)
{
    if (strstr(present->str, sbx_digest_get_hex(digest)))
        return TRUE;
    g_string_append(present, digest);
    g_autofree char *name = g_build_filename("new", sbx_digest_get_hex(digest), NULL);
    g_autofree char *path = sbx_store_path(build->loader->job.store, SBX_STORE_BLOBS, digest);
    return sbx_tar_add_path(writer, name, path, 0, error);
}

static gboolean add_bases(Build *build, SbxTarWriter *writer, GPtrArray *arguments, GError **error)
{
    g_autofree char *list = sbx_scratch_path(build->scratch, "list");
    g_autofree char *text = run_script(build, (const char *[]){"list", NULL}, NULL, list, error)
                                ? sbx_file_read(list, SBX_DOCUMENT_MAX, NULL, error)
                                : NULL;
    g_autoptr(GString) present = g_string_new(text);
    g_autoptr(GString) layers = g_string_new(NULL);
    for (guint i = 0; !*error && i < build->bases->len; i++) {
        const SbxImage *base = build->bases->pdata[i];
        sbx_strings_add_printf(arguments,
                               "--build-context=" SBX_BASE_PREFIX "%u=oci-layout://" BASES "@%s", i,
                               base->digest);
        for (guint j = 0; !*error && j < sbx_image_count_layers(base); j++)
            if (add_blob(build, writer, sbx_image_get_layer(base, j), present, error))
                g_string_append_printf(layers, "%s\n",
                                       sbx_digest_get_hex(sbx_image_get_layer(base, j)));
        if (!*error && add_blob(build, writer, base->digest, present, error))
            add_blob(build, writer,
                     sbx_json_get_string(sbx_json_get_object(base->manifest, "config"), "digest"),
                     present, error);
    }
    return !*error && sbx_tar_add_bytes(writer, "layers", layers->str, -1, error);
}

static gboolean add_secrets(const SbxKits *kits, SbxTarWriter *writer, GPtrArray *arguments,
                            GError **error)
{
    g_autoptr(GList) ids = kits ? g_hash_table_get_keys(kits->secrets) : NULL;
    for (GList *id = ids; id; id = id->next) {
        GBytes *value = g_hash_table_lookup(kits->secrets, id->data);
        g_autofree char *name = g_build_filename("secrets", id->data, NULL);
        sbx_strings_add_printf(arguments, "--secret=id=%s,src=%s", (char *)id->data, name);
        if (!sbx_tar_add_bytes(writer, name, g_bytes_get_data(value, NULL),
                               (gssize)g_bytes_get_size(value), error))
            return FALSE;
    }
    return TRUE;
}

static gboolean copy_entry(const SbxTarEntry *entry, void *writer, GError **error)
{
    return sbx_tar_add(writer, entry->header, entry, error);
}

static SbxImage *build_in_sandbox(Build *build, JsonObject *build_args, GError **error)
{
    const SbxStoreTask *job = &build->loader->job;
    g_autofree char *input = sbx_scratch_path(build->scratch, "input.tar");
    g_autofree char *output = sbx_scratch_path(build->scratch, "output.tar");
    g_autoptr(GPtrArray) arguments = sbx_strings_new();
    sbx_strings_add(arguments, "build", build->loader->ignores_cache ? "--no-cache" : NULL, NULL);
    g_autoptr(GList) names = json_object_get_members(build_args);
    for (GList *name = names; name; name = name->next)
        sbx_strings_add_printf(arguments, "--build-arg=%s=%s", (char *)name->data,
                               sbx_json_get_string(build_args, name->data));
    sbx_report_progress(job->reporter, build->task, "starting the builder");
    g_autoptr(SbxTarWriter) writer =
        open_sandbox(build, error) ? sbx_tar_writer_new(input, job->wait, error) : NULL;
    if (!writer || !add_bases(build, writer, arguments, error) ||
        !add_secrets(build->loader->kits, writer, arguments, error) ||
        !sbx_tar_add_bytes(writer, "Dockerfile", build->recipe->text, -1, error) ||
        (build->context &&
         !sbx_tar_read(build->context, copy_entry, writer, NULL, job->wait, error)) ||
        !sbx_tar_writer_finish(writer, error) ||
        !run_script(build, sbx_strv(arguments), input, output, error))
        return NULL;
    g_autoptr(GPtrArray) unused = sbx_strings_new();
    g_autoptr(GPtrArray) images = sbx_images_read_archive(output, unused, job, error);
    return images ? sbx_image_ref(images->pdata[0]) : NULL;
}

static char *pack_context(Build *build, const char *folder, GError **error)
{
    const SbxPaths *paths = build->loader->client->paths;
    for (guint i = 0; i < paths->private_folders->len; i++)
        if (sbx_path_is_within(paths->private_folders->pdata[i], folder) &&
            access(paths->private_folders->pdata[i], F_OK) == 0 &&
            !sbx_fail(error, SBX_ERROR_INVALID,
                      "its folder holds libsandbox's own files; give the kit a folder of its own"))
            return NULL;
    if (sbx_tree_measure(folder) > CONTEXT_MAX) {
        sbx_error_set(error, SBX_ERROR_LIMIT, "its folder is over the limit of %lu GiB",
                      CONTEXT_MAX >> 30);
        return NULL;
    }
    SbxWait wait = build->loader->job.wait;
    build->context = sbx_scratch_path(build->scratch, "context.tar");
    g_autoptr(SbxTarWriter) writer = sbx_tar_writer_new(build->context, wait, error);
    return writer && sbx_tar_add_path(writer, "context", folder, 0, error) &&
                   sbx_tar_writer_finish(writer, error)
               ? sbx_digest_file(build->context, wait, error)
               : NULL;
}

/* Gets the bases and the context, and returns the digest of all that the result depends on. */
static char *gather(Build *build, const SbxKit *kit, JsonObject *build_args, GError **error)
{
    g_autofree char *arguments = sbx_json_print_sorted(build_args);
    g_autoptr(GString) inputs = g_string_new(arguments);
    for (guint i = 0; i < build->recipe->bases->len; i++) {
        g_autoptr(SbxReference) checked =
            sbx_reference_parse(build->recipe->bases->pdata[i], error);
        SbxImage *base =
            checked ? sbx_loader_get_image(build->loader, build->recipe->bases->pdata[i], error)
                    : NULL;
        if (!base)
            return NULL;
        g_ptr_array_add(build->bases, base);
        g_string_append(inputs, base->digest);
    }
    g_autofree char *context = g_regex_match_simple(READS_CONTEXT, build->recipe->text, 0, 0)
                                   ? pack_context(build, kit->folder, error)
                                   : g_strdup("");
    g_autoptr(GRegex) comments = g_regex_new("\\A(#(?!\\s*\\w+\\s*=).*\\n|\\n)+", 0, 0, NULL);
    g_autofree char *instructions =
        g_regex_replace_literal(comments, build->recipe->text, -1, 0, "", 0, NULL);
    return context ? sbx_digest_text(
                         g_string_append(g_string_append(inputs, context), instructions)->str)
                   : NULL;
}

/* Builds take turns. */
static int lock_builder(SbxClient *client, SbxWait wait, GError **error)
{
    return sbx_dir_make(client->paths->state, 0700, error)
               ? sbx_lock_take(client->paths->state, wait, error)
               : -1;
}

SbxImage *sbx_builder_run(const SbxLoader *loader, const SbxKit *kit, const char *recipe,
                          JsonObject *build_args, SbxImage **base, GError **error)
{
    /* Declared first, so that it is held while an interrupted builder stops. */
    sbx_autofd int lock = -1;
    g_auto(Build) build = {loader, g_strconcat("Building ", kit->stem, NULL),
                           .bases = g_ptr_array_new_with_free_func((GDestroyNotify)sbx_image_free),
                           .log = sbx_log_new(NULL), .line = g_string_new(NULL)};
    if (!(build.recipe = sbx_recipe_parse(recipe, build_args, error)) ||
        !(build.scratch = sbx_scratch_new(loader->job.store, error)))
        return NULL;
    g_autofree char *key = gather(&build, kit, build_args, error);
    if (!key)
        return NULL;
    *base = build.recipe->last_base < 0
                ? NULL
                : sbx_image_ref(build.bases->pdata[build.recipe->last_base]);
    g_autoptr(SbxImage) image = sbx_loader_find_built(loader, key);
    if (image || !(build.client = open_home(loader->client, error)))
        return g_steal_pointer(&image);
    lock = lock_builder(build.client, loader->job.wait, error);
    if (lock < 0 || (image = sbx_loader_find_built(loader, key)))
        return g_steal_pointer(&image);
    image = build_in_sandbox(&build, build_args, error);
    return image && sbx_loader_note_built(loader, key, image, error) ? g_steal_pointer(&image)
                                                                     : NULL;
}

bool sbx_kits_remove_builder(SbxClient *user, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    SbxClient *client = open_home(user, error);
    sbx_autofd int lock = client ? lock_builder(client, sbx_wait_for(cancel, 0), error) : -1;
    g_autoptr(SbxSandbox) sandbox = lock < 0 ? NULL : sbx_sandbox_open_internal(client, NAME, NULL);
    sbx_client_free(client);
    return lock >= 0 &&
           (!sandbox || sbx_sandbox_remove_internal(sandbox, SBX_REMOVE_ANYWAY, cancel, error));
}

/* Turns an agent's package into an image. Nothing in the package runs on the host. */
#include <fcntl.h>
#include <string.h>

#include "base/arch.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/scratch.h"
#include "base/text.h"
#include "config/data.h"
#include "net/fetch.h"
#include "oci/tar.h"
#include "provision/built-in.h"
#include "provision/npm.h"

#define VERSION_FORM "[0-9][0-9A-Za-z.+-]{0,63}"
#define PACKAGE_MAX ((guint64)2 << 30)

typedef struct {
    const SbxLoader *loader;
    const char *agent;
    JsonObject *package;
    const char *task;
    SbxScratch *scratch;
    SbxTarWriter *writer;
    const char *program; /* in the package */
    gboolean has_program;
    int download;
    guint64 downloaded;
} Install;

static char *dup_name(const char *agent)
{
    return g_strdup_printf("localhost/libsandbox/%s:latest", agent);
}

static const char *get_version(const SbxImage *image, const char *agent)
{
    g_autofree char *label = g_strconcat(SBX_AGENT_LABEL, agent, NULL);
    return image ? sbx_json_get_string(sbx_json_get_object(image->config, "Labels"), label) : NULL;
}

static SbxImage *find_stored(const char *store, const char *agent)
{
    g_autofree char *name = dup_name(agent);
    g_autofree char *digest = sbx_store_resolve(store, name, NULL);
    g_autoptr(SbxImage) image = digest ? sbx_image_load(store, digest, NULL) : NULL;
    return get_version(image, agent) && sbx_image_has_layers(image, store) ? g_steal_pointer(&image)
                                                                           : NULL;
}

static char *expand(const Install *install, const char *key, const char *version)
{
    const char *general = sbx_json_get_string(install->package, key);
    GString *text = g_string_new(
        sbx_json_get_string_or(sbx_json_get_object(install->package, sbx_arch.node), key, general));
    g_string_replace(text, "{arch}", sbx_arch.node, 0);
    g_string_replace(text, "{machine}", sbx_arch.libvirt, 0);
    g_string_replace(text, "{version}", version, 0);
    return g_string_free(text, FALSE);
}

/* npm reads no project's settings. Returns its last line. */
static char *ask_npm(const Install *install, const char *const *arguments, GError **error)
{
    g_autoptr(SbxLaunch) launch = sbx_npm_new_launch(error);
    if (!launch)
        return NULL;
    const char *folder = install->scratch->path;
    sbx_strings_add_all(launch->argv, arguments);
    sbx_strings_add(launch->argv, "--ignore-scripts", "--no-update-notifier", "--no-json",
                    "--loglevel=error", "--logs-max=0", "--prefix", folder, "--cache", folder,
                    "--pack-destination", folder, NULL);
    g_autoptr(GPtrArray) lines =
        sbx_launch_read_lines(launch, "npm failed", install->loader->job.wait, error);
    return lines ? g_strdup(lines->len > 0 ? lines->pdata[lines->len - 1] : "") : NULL;
}

static gboolean save_piece(long status, const char *piece, gsize size, void *data, GError **error)
{
    Install *install = data;
    if ((install->downloaded += size) > PACKAGE_MAX)
        return sbx_fail(error, SBX_ERROR_LIMIT, "it is over the limit of %lu GiB",
                        PACKAGE_MAX >> 30);
    return sbx_fd_write_all(install->download, piece, size) ||
           sbx_fail_errno(error, "cannot store it");
}

/* Returns the file's path. */
static char *download(Install *install, const char *url, GError **error)
{
    g_autofree char *path = sbx_scratch_path(install->scratch, "download");
    sbx_autofd int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    g_autoptr(SbxFetcher) fetcher = sbx_fetcher_new(install->loader->settings, error);
    g_auto(SbxResponse) answer = {0};
    install->download = fd;
    if (!fetcher || !sbx_fetch(fetcher,
                               &(SbxFetch){"GET", url, .answer_max = 1 << 20, .take = save_piece,
                                           .data = install},
                               &answer, install->loader->job.wait, error))
        return NULL;
    return answer.status == 200 ||
                   sbx_fail(error, SBX_ERROR_FAILED, "%s answered %ld", url, answer.status)
               ? g_steal_pointer(&path)
               : NULL;
}

static char *find_latest(Install *install, GError **error)
{
    const char *name = sbx_json_get_string(install->package, "npm");
    if (name)
        return ask_npm(install, (const char *[]){"view", name, "version", NULL}, error);
    g_autofree char *path = download(install, sbx_json_get_string(install->package, "page"), error);
    g_autofree char *page = path ? sbx_file_read(path, 1 << 20, NULL, error) : NULL;
    g_autoptr(GRegex) form =
        g_regex_new(sbx_json_get_string(install->package, "version"), G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    return !page                                  ? NULL
           : g_regex_match(form, page, 0, &match) ? g_match_info_fetch(match, 1)
                                                  : g_strdup("");
}

static char *fetch_files(Install *install, const char *version, GError **error)
{
    g_autofree char *source = expand(install, "files", version);
    sbx_report_progress(install->loader->job.reporter, install->task, source);
    if (!sbx_json_get(install->package, "npm"))
        return download(install, source, error);
    g_autofree char *file = ask_npm(install, (const char *[]){"pack", source, NULL}, error);
    return file ? sbx_scratch_path(install->scratch, file) : NULL;
}

static gboolean copy_entry(const SbxTarEntry *entry, void *data, GError **error)
{
    Install *install = data;
    const char *below = strchr(entry->path, '/');
    mode_t type = archive_entry_filetype(entry->header);
    if (!below || entry->hardlink || (type != AE_IFREG && type != AE_IFLNK))
        return TRUE;
    gboolean is_program = g_str_equal(below + 1, install->program);
    g_autofree char *path = g_strconcat(&SBX_AGENTS_FOLDER[1], "/", install->agent, below, NULL);
    g_autoptr(ArchiveEntry) header = sbx_tar_header_new(
        path, type | (is_program || archive_entry_mode(entry->header) & S_IXUSR ? 0755 : 0644));
    if (type == AE_IFLNK)
        archive_entry_set_symlink(header, archive_entry_symlink(entry->header));
    else
        archive_entry_set_size(header, archive_entry_size(entry->header));
    install->has_program |= is_program;
    return sbx_tar_add(install->writer, header, entry, error);
}

static SbxImage *convert(Install *install, const char *file, const char *command,
                         const char *version, GError **error)
{
    const SbxStoreTask *job = &install->loader->job;
    g_autofree char *tar = sbx_scratch_path(install->scratch, "layer.tar");
    g_autofree char *program = expand(install, "program", version);
    g_autoptr(SbxTarWriter) writer = sbx_tar_writer_new(tar, job->wait, error);
    install->writer = writer;
    install->program = program;
    sbx_report_progress(job->reporter, install->task, "storing it");
    if (!writer || !sbx_tar_read(file, copy_entry, install, NULL, job->wait, error) ||
        (!install->has_program &&
         !sbx_fail(error, SBX_ERROR_FAILED, "its package has no %s", program)))
        return NULL;
    g_autofree char *link = g_strconcat(&SBX_AGENTS_FOLDER[1], "/bin/", command, NULL);
    g_autofree char *target = g_strconcat("../", install->agent, "/", program, NULL);
    g_autoptr(ArchiveEntry) header = sbx_tar_header_new(link, AE_IFLNK | 0777);
    archive_entry_set_symlink(header, target);
    g_autofree char *label = g_strconcat(SBX_AGENT_LABEL, install->agent, NULL);
    g_autoptr(SbxImageDraft) draft = sbx_image_draft_new(NULL);
    json_object_set_string_member(sbx_json_add_object(draft->config, "Labels"), label, version);
    return sbx_tar_add(writer, header, NULL, error) && sbx_tar_writer_finish(writer, error) &&
                   sbx_image_draft_add_tar(draft, tar, job, error)
               ? sbx_image_draft_store(draft, job->store, error)
               : NULL;
}

static SbxImage *install_version(Install *install, JsonObject *entry, const char *given,
                                 GError **error)
{
    const SbxStoreTask *job = &install->loader->job;
    sbx_report_progress(job->reporter, install->task, "asking for its version");
    g_autofree char *version = given ? g_strdup(given) : find_latest(install, error);
    if (!version || (!sbx_text_matches(version, VERSION_FORM) &&
                     !sbx_fail(error, given ? SBX_ERROR_INVALID : SBX_ERROR_FAILED,
                               "'%s' is no version", version)))
        return NULL;
    g_autoptr(SbxImage) stored = find_stored(job->store, install->agent);
    if (g_strcmp0(get_version(stored, install->agent), version) == 0)
        return g_steal_pointer(&stored);
    g_autofree char *file = fetch_files(install, version, error);
    g_autoptr(SbxImage) image =
        file ? convert(install, file, sbx_json_get_string(entry, "program"), version, error) : NULL;
    g_autofree char *name = dup_name(install->agent);
    return image && sbx_store_name(job->store, name, image->descriptor, job->wait, error)
               ? g_steal_pointer(&image)
               : NULL;
}

SbxImage *sbx_agent_get_package(const SbxLoader *loader, const char *agent, const char *version,
                                gboolean refreshes, GError **error)
{
    const SbxStoreTask *job = &loader->job;
    g_autoptr(JsonObject) entry = sbx_data_find("agents.json", agent, "agent", error);
    if (!entry || (!sbx_json_get(entry, "package") &&
                   !sbx_fail(error, SBX_ERROR_INVALID, "%s comes with the image", agent)))
        return NULL;
    sbx_autofd int lock = sbx_store_lock_work(job->store, agent, job->wait, error);
    if (lock < 0)
        return NULL;
    g_autoptr(SbxImage) stored = find_stored(job->store, agent);
    if (stored && (version ? g_str_equal(get_version(stored, agent), version) : !refreshes))
        return g_steal_pointer(&stored);
    if (loader->pull == SBX_PULL_NEVER) {
        sbx_error_set(error, SBX_ERROR_NOT_FOUND, "the store lacks %s; run: sbx prepare %s", agent,
                      agent);
        return NULL;
    }
    g_autofree char *task = g_strdup_printf("Installing %s (once)", agent);
    g_autoptr(SbxScratch) scratch = sbx_scratch_new(job->store, error);
    Install install = {loader, agent, sbx_json_get_object(entry, "package"), task, scratch};
    SbxImage *image = scratch ? install_version(&install, entry, version, error) : NULL;
    if (!image)
        sbx_error_add_prefix(error, "cannot install %s", agent);
    return image;
}

static JsonObject *describe(const char *store, const char *agent)
{
    g_autoptr(JsonObject) entry = sbx_data_find("agents.json", agent, "agent", NULL);
    g_autoptr(SbxImage) image = find_stored(store, agent);
    JsonObject *row = json_object_new();
    json_object_set_string_member(row, "name", agent);
    sbx_json_add_array(row, "services");
    sbx_json_copy_members(row, entry, "services");
    json_object_set_string_member(row, "version", get_version(image, agent));
    return row;
}

char *sbx_agents_list(SbxClient *client, SbxError **out)
{
    g_autoptr(JsonObject) all = sbx_json_parse(sbx_data_get_text("agents.json"), NULL);
    g_autoptr(GList) names = json_object_get_members(all);
    g_autoptr(JsonArray) rows = json_array_new();
    for (GList *name = names; name; name = name->next)
        json_array_add_object_element(rows, describe(client->paths->store, name->data));
    return sbx_json_print_array(rows);
}

char *sbx_agents_install(SbxClient *client, const char *agent, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_auto(GStrv) parts = g_strsplit(agent && *agent ? agent : " ", "@", 2);
    g_autoptr(SbxLoader) loader = sbx_loader_new(client, cancel, error);
    g_autoptr(SbxImage) image =
        loader ? sbx_agent_get_package(loader, parts[0], parts[1], TRUE, error) : NULL;
    g_autoptr(JsonObject) row = image ? describe(client->paths->store, parts[0]) : NULL;
    return row ? sbx_json_print_object(row) : NULL;
}

/* An image from a VM's root: its own image, and one more layer. */
#include <string.h>

#include "api/exec/action.h"
#include "api/store/template.h"
#include "base/error.h"
#include "base/scratch.h"
#include "base/text.h"
#include "config/data.h"
#include "net/authority.h"
#include "oci/layer.h"
#include "policy/glob.h"
#include "provision/loader.h"
#include "secret/helper.h"
#include "secret/store.h"

#define TEXT_MAX ((gsize)16 << 20)
/* These files hold a credential only sometimes. */
#define PLAIN_SETTINGS ".*/\\.(npmrc|docker/config\\.json)"
#define SIGN_IN "(?i)_(auth|password)|\"(auth|identitytoken)\"\\s*:"

enum {
    NAMED_MAX = 20
};

typedef struct {
    GPtrArray *credentials;
    GHashTable *found; /* from each path to why */
    GHashTable *dropped;
    const char *authority;
    SbxTarWriter *writer;
} Review;

static gboolean read_layer(SbxSandbox *sandbox, const SbxOptions *options, JsonObject *table,
                           const char *tar, SbxWait wait, GError **error)
{
    g_autoptr(GPtrArray) left_out = sbx_json_dup_strings(table, "left_out");
    if (options->clones)
        sbx_strings_add(left_out, sbx_options_get_workspace_target(options), NULL);
    g_autoptr(SbxTarWriter) writer = sbx_tar_writer_new(tar, wait, error);
    g_autoptr(SbxTreeSink) sink = writer ? sbx_layer_sink_new(writer, left_out) : NULL;
    return sink &&
           sbx_action_take_tree(sandbox, (const char *[]){"send-layer", NULL}, sink, wait.cancel,
                                error) &&
           sbx_tar_writer_finish(writer, error);
}

static gboolean is_credential_file(const Review *review, const char *path)
{
    g_autofree char *whole = g_strconcat("/", path, NULL);
    for (guint i = 0; i < review->credentials->len; i++) {
        g_autofree char *pattern =
            g_strconcat(g_str_has_prefix(path, "root/") ? "/root/" : "/home/*/",
                        review->credentials->pdata[i], NULL);
        if (sbx_glob_covers(pattern, whole))
            return !g_str_has_suffix(path, ".pub");
    }
    return FALSE;
}

/* A file of stand-ins would make the next sandbox's agent think that it is signed in. */
static gboolean classify(const SbxTarEntry *entry, void *data, GError **error)
{
    Review *review = data;
    if ((!entry->hardlink && archive_entry_size(entry->header) == 0) ||
        !is_credential_file(review, entry->path))
        return TRUE;
    g_autofree char *text = sbx_tar_entry_read(entry, TEXT_MAX, NULL);
    if (text && strstr(text, SBX_STAND_IN))
        g_hash_table_add(review->dropped, g_strdup(entry->path));
    else if (!text || entry->hardlink || !sbx_text_matches(entry->path, PLAIN_SETTINGS) ||
             g_regex_match_simple(SIGN_IN, text, G_REGEX_RAW, 0))
        g_hash_table_insert(review->found,
                            g_strdup(entry->hardlink ? entry->hardlink : entry->path),
                            g_strdup("a credential file"));
    return TRUE;
}

static gboolean search(const SbxSandbox *sandbox, const char *folder, const char *tar,
                       Review *review, SbxCancel *cancel, GError **error)
{
    g_autofree char *store = sbx_secret_store_path(sandbox->client->paths, folder);
    g_autoptr(GPtrArray) secrets = sbx_secret_store_list(store, error);
    for (guint i = 0; secrets && i < secrets->len; i++) {
        const char *name = ((SbxSecret *)secrets->pdata[i])->name;
        SbxMessage *request = sbx_secret_helper_new_request(SBX_MSG_SEARCH, store, name);
        sbx_message_set_text(request, SBX_KEY_TAR, tar);
        g_autoptr(SbxMessage) done =
            sbx_secret_helper_ask(sandbox->client->paths, request, NULL, cancel, error);
        if (!done)
            return sbx_fail_prefix(error, "cannot look for the secret '%s'", name);
        g_auto(GStrv) paths = sbx_message_dup_texts(done, SBX_KEY_PATHS);
        for (char **path = paths; *path; path++)
            g_hash_table_insert(review->found, g_strdup(*path),
                                g_strdup_printf("it holds the secret '%s'", name));
    }
    return secrets != NULL;
}

static gboolean decide(Review *review, guint32 flags, const SbxReporter *reporter, GError **error)
{
    g_autoptr(GList) paths =
        g_list_sort(g_hash_table_get_keys(review->found), (GCompareFunc)strcmp);
    g_autoptr(GString) list = g_string_new(NULL);
    guint count = 0;
    for (GList *path = paths; path; path = path->next) {
        g_autofree char *shown = sbx_text_line(path->data, 400);
        const char *why = g_hash_table_lookup(review->found, path->data);
        if (flags & SBX_SAVE_OMIT_SECRETS)
            g_hash_table_add(review->dropped, g_strdup(path->data));
        if (++count > NAMED_MAX)
            continue;
        g_string_append_printf(list, "\n  /%s: %s", shown, why);
        if (flags)
            sbx_report_printf(reporter, "/%s is left out: %s", shown, why);
    }
    if (flags || count == 0)
        return TRUE;
    sbx_error_set(error, SBX_ERROR_REFUSED,
                  "the image would have secrets in %u file%s; use --omit-secrets or --keep-secrets",
                  count, count == 1 ? "" : "s");
    g_autofree char *head = (*error)->message;
    (*error)->message = g_strconcat(head, list->str, NULL);
    return FALSE;
}

/* The copy leaves out what this one sandbox was given at its start. */
static gboolean copy_text(const SbxTarEntry *entry, const Review *review, GError **error)
{
    g_autofree char *old = sbx_tar_entry_read(entry, TEXT_MAX, error);
    g_autoptr(GRegex) section = g_regex_new("# libsandbox: begin\n.*?# libsandbox: end\n",
                                            G_REGEX_DOTALL | G_REGEX_RAW, 0, NULL);
    g_autofree char *plain = old ? g_regex_replace_literal(section, old, -1, 0, "", 0, NULL) : NULL;
    g_autoptr(GString) text = g_string_new(plain);
    g_string_replace(text, review->authority, "", 0);
    archive_entry_set_size(entry->header, (la_int64_t)text->len);
    return old && sbx_tar_add(review->writer, entry->header, NULL, error) &&
           sbx_tar_write(review->writer, text->str, text->len, error);
}

static gboolean copy_entry(const SbxTarEntry *entry, void *data, GError **error)
{
    const Review *review = data;
    if (g_hash_table_contains(review->dropped, entry->path) ||
        (entry->hardlink && g_hash_table_contains(review->dropped, entry->hardlink)))
        return TRUE;
    gboolean is_ours = g_str_equal(entry->path, &SBX_GUEST_CA_BUNDLE[1]) ||
                       g_str_has_suffix(entry->path, "/.gitconfig");
    return is_ours && archive_entry_size(entry->header) > 0
               ? copy_text(entry, review, error)
               : sbx_tar_add(review->writer, entry->header, entry, error);
}

static gboolean clean_layer(SbxSandbox *sandbox, JsonObject *table, const char *from,
                            const char *to, guint32 flags, const SbxStoreTask *job, GError **error)
{
    g_autofree char *folder = g_build_filename(sandbox->folder, "ca", NULL);
    g_autoptr(SbxAuthority) authority = sbx_authority_open(folder, sandbox->name, error);
    g_autoptr(GPtrArray) credentials = sbx_json_dup_strings(table, "credentials");
    g_autoptr(GHashTable) found = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GHashTable) dropped = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(SbxTarWriter) writer = authority ? sbx_tar_writer_new(to, job->wait, error) : NULL;
    if (!writer)
        return FALSE;
    Review review = {credentials, found, dropped, sbx_authority_get_pem(authority), writer};
    return (flags & SBX_SAVE_KEEP_SECRETS ||
            (sbx_tar_read(from, classify, &review, NULL, job->wait, error) &&
             search(sandbox, NULL, from, &review, job->wait.cancel, error) &&
             search(sandbox, sandbox->folder, from, &review, job->wait.cancel, error) &&
             decide(&review, flags, job->reporter, error))) &&
           sbx_tar_read(from, copy_entry, &review, NULL, job->wait, error) &&
           sbx_tar_writer_finish(writer, error);
}

SbxImage *sbx_template_make(const SbxLoader *loader, SbxSandbox *sandbox, guint32 flags,
                            GError **error)
{
    const SbxStoreTask *job = &loader->job;
    g_autoptr(SbxRecord) record = sbx_sandbox_load_record(sandbox, error);
    if (!record ||
        (!record->image &&
         !sbx_fail(error, SBX_ERROR_INVALID, "a process sandbox has no image to save; use a VM")))
        return NULL;
    g_autoptr(SbxImage) base = sbx_image_load(job->store, record->image, error);
    /* The layer stays out of the store, which others may share, until it has been searched. */
    g_autofree char *parent = g_build_filename(loader->client->paths->state, "sandboxes", NULL);
    g_autoptr(SbxScratch) own = base ? sbx_scratch_new(parent, error) : NULL;
    g_autoptr(SbxScratch) scratch = own ? sbx_scratch_new(job->store, error) : NULL;
    if (!scratch)
        return NULL;
    g_autofree char *raw = sbx_scratch_path(own, "raw.tar");
    g_autofree char *tar = sbx_scratch_path(scratch, "layer.tar");
    g_autoptr(JsonObject) table = sbx_data_find("protections.json", "templates", "table", NULL);
    g_autoptr(SbxImageDraft) draft = sbx_image_draft_new(base->config);
    sbx_image_draft_add_layers(draft, base, 0);
    sbx_report_progress(job->reporter, "Saving the template", "reading what has changed");
    return read_layer(sandbox, record->options, table, raw, job->wait, error) &&
                   clean_layer(sandbox, table, raw, tar, flags, job, error) &&
                   sbx_image_draft_add_tar(draft, tar, job, error)
               ? sbx_image_draft_store(draft, job->store, error)
               : NULL;
}

#include <string.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "kit/expand.h"
#include "kit/publish.h"
#include "kit/relations.h"
#include "oci/transfer.h"
#include "provision/loader.h"
#include "vm/bootstrap.h"

static SbxLoader *new_loader(SbxClient *client, const SbxKits *kits, SbxCancel *cancel,
                             GError **error)
{
    g_autoptr(SbxLoader) loader = g_new(SbxLoader, 1);
    *loader = (SbxLoader){.client = client,
                          .hold = -1,
                          .pull = kits ? kits->pull : SBX_PULL_MISSING,
                          .kits = kits,
                          .began_at = g_get_real_time()};
    if (!client)
        return g_steal_pointer(&loader);
    loader->settings = sbx_settings_load(client->paths, error);
    if (!loader->settings)
        return NULL;
    loader->job =
        (SbxStoreTask){client->paths->store, loader->settings, &client->reporter,
                       sbx_settings_wait(loader->settings, SBX_SETTING_TIMEOUT_BUILD, cancel)};
    return g_steal_pointer(&loader);
}

SbxLoader *sbx_loader_new(SbxClient *client, SbxCancel *cancel, GError **error)
{
    return sbx_loader_new_building(client, NULL, NULL, cancel, error);
}

SbxLoader *sbx_loader_new_peeking(SbxClient *client, const SbxKits *kits, SbxCancel *cancel,
                                  GError **error)
{
    SbxLoader *loader = new_loader(client, kits, cancel, error);
    if (loader)
        loader->peeks = TRUE;
    return loader;
}

SbxLoader *sbx_loader_new_building(SbxClient *client, const SbxKits *kits, SbxRecipeFunc run_recipe,
                                   SbxCancel *cancel, GError **error)
{
    if (!sbx_check_given(client, "the client", error))
        return NULL;
    g_autoptr(SbxLoader) loader = new_loader(client, kits, cancel, error);
    if (!loader)
        return NULL;
    loader->run_recipe = run_recipe;
    loader->hold = sbx_store_hold(loader->job.store, loader->job.wait, error);
    return loader->hold >= 0 ? g_steal_pointer(&loader) : NULL;
}

void sbx_loader_free(SbxLoader *loader)
{
    sbx_fd_close(&loader->hold);
    g_clear_pointer(&loader->settings, sbx_settings_free);
    g_free(loader);
}

static SbxImage *get_remote(const SbxLoader *loader, const SbxReference *reference, GError **error)
{
    if (!sbx_check_given(loader->client, "a client, for a kit that is no file", error))
        return NULL;
    return (loader->peeks ? sbx_image_peek : sbx_image_obtain)(reference, loader->pull,
                                                               &loader->job, error);
}

static SbxImage *get_built_in(const SbxLoader *loader, const char *name, GError **error)
{
    const SbxPaths *paths = loader->client->paths;
    gint64 since = loader->pull == SBX_PULL_ALWAYS ? loader->began_at : 0;
    g_autoptr(SbxBootImage) image =
        loader->pull == SBX_PULL_NEVER
            ? sbx_boot_image_find(paths, name, error)
            : sbx_boot_image_ensure(paths, name, since, &loader->job, error);
    return image ? sbx_image_load(loader->job.store, image->digest, error) : NULL;
}

SbxImage *sbx_loader_get_image(const SbxLoader *loader, const char *name, GError **error)
{
    const SbxStoreTask *job = &loader->job;
    if (sbx_boot_image_get_name(name))
        return get_built_in(loader, sbx_boot_image_get_name(name), error);
    if (*name != '/') {
        g_autoptr(SbxReference) reference = sbx_reference_parse(name, error);
        return reference ? get_remote(loader, reference, error) : NULL;
    }
    g_autoptr(GPtrArray) names = sbx_strings_new();
    g_autoptr(GPtrArray) images = sbx_images_read_archive(name, names, job, error);
    for (guint i = 1; images && i < images->len; i++) {
        if (!g_str_equal(((SbxImage *)images->pdata[i])->digest,
                         ((SbxImage *)images->pdata[0])->digest)) {
            sbx_error_set(error, SBX_ERROR_INVALID,
                          "%s holds several images; load it, and name one", name);
            return NULL;
        }
    }
    return images ? sbx_image_ref(images->pdata[0]) : NULL;
}

SbxKit *sbx_loader_open(const SbxLoader *loader, const char *text, GError **error)
{
    if (sbx_reference_is_path(text))
        return sbx_kit_read(text, error);
    g_autoptr(SbxReference) reference = sbx_reference_parse(text, error);
    g_autoptr(SbxImage) image = reference ? get_remote(loader, reference, error) : NULL;
    if (!image && access(text, F_OK) == 0)
        sbx_error_add_prefix(error, "for the kit in that folder, write ./%s", text);
    g_autoptr(SbxKit) kit = image ? sbx_kit_new(text) : NULL;
    if (!kit || !sbx_kit_take_image(kit, image, error))
        return NULL;
    const char *version = reference->tag ? reference->tag + (*reference->tag == 'v') : NULL;
    kit->tag = sbx_version_is_valid(version) ? g_strdup(version) : NULL;
    return g_steal_pointer(&kit);
}

SbxImage *sbx_loader_find_built(const SbxLoader *loader, const char *key)
{
    g_autofree char *path = sbx_store_path(loader->job.store, SBX_STORE_BUILDS, key);
    g_autofree char *digest = loader->ignores_cache ? NULL : sbx_file_read(path, 1024, NULL, NULL);
    g_autoptr(SbxImage) image = digest ? sbx_image_load(loader->job.store, digest, NULL) : NULL;
    return image && sbx_image_has_layers(image, loader->job.store) ? g_steal_pointer(&image) : NULL;
}

gboolean sbx_loader_note_built(const SbxLoader *loader, const char *key, const SbxImage *image,
                               GError **error)
{
    g_autofree char *folder = g_build_filename(loader->job.store, SBX_STORE_BUILDS, NULL);
    g_autofree char *path = sbx_store_path(loader->job.store, SBX_STORE_BUILDS, key);
    return sbx_dir_make(folder, 0755, error) &&
           sbx_file_replace(path, image->digest, -1, 0644, error);
}

static SbxImageDraft *merge_set(const SbxLoader *loader, const SbxKit *set, JsonObject *descriptor,
                                GError **error)
{
    g_autoptr(GPtrArray) members = sbx_kit_list_new();
    JsonObject *entry = NULL;
    for (guint i = 0; (entry = sbx_json_object_at(descriptor, "kits", i)); i++) {
        const char *given = sbx_json_get_string(entry, "ref");
        const char *digest = strchr(given, '@') ? NULL : sbx_json_get_string(entry, "digest");
        g_autofree char *reference = g_strconcat(given, digest ? "@" : NULL, digest, NULL);
        if (sbx_reference_is_path(reference)) {
            sbx_kit_fail(set, "kits", error, "'%s' is no reference to a registry", given);
            return NULL;
        }
        SbxKit *member = sbx_loader_open(loader, reference, error);
        if (!member) {
            sbx_error_add_prefix(error, "%s", set->name);
            return NULL;
        }
        g_ptr_array_add(members, member);
    }
    return sbx_set_merge(set, descriptor, members, error);
}

static SbxImageDraft *take_old_image(const SbxLoader *loader, const SbxKit *kit, GError **error)
{
    const char *name = sbx_json_get_string(kit->legacy, "image");
    g_autoptr(SbxReference) checked = sbx_reference_parse(name, error);
    g_autoptr(SbxImage) image = checked ? sbx_loader_get_image(loader, name, error) : NULL;
    SbxImageDraft *draft = image ? sbx_image_draft_new(image->config) : NULL;
    if (draft) {
        sbx_json_copy_members(draft->config, sbx_json_get_object(kit->legacy, "config"),
                              "Entrypoint Cmd");
        sbx_image_draft_add_layers(draft, image, 0);
    }
    return draft;
}

static SbxImageDraft *build_recipe(const SbxLoader *loader, const SbxKit *kit,
                                   JsonObject *descriptor, JsonObject *values, GError **error)
{
    g_autoptr(JsonObject) build_args = json_object_new();
    g_autoptr(GList) names = json_object_get_members(values);
    for (GList *name = names; name; name = name->next)
        json_object_set_string_member(
            build_args, sbx_json_get_string(sbx_args_get_declaration(kit, name->data), "buildArg"),
            sbx_json_get_string(values, name->data));
    g_autoptr(SbxImage) base = NULL;
    g_autoptr(SbxImage) built =
        loader->run_recipe(loader, kit, sbx_json_get_string_or(descriptor, "build", kit->recipe),
                           build_args, &base, error);
    if (!built)
        sbx_error_add_prefix(error, "cannot build %s", kit->name);
    return built ? sbx_publish_take_content(kit, built, base, error) : NULL;
}

static SbxImageDraft *make_content(const SbxLoader *loader, const SbxKit *kit,
                                   JsonObject *descriptor, JsonObject *values, GError **error)
{
    if (sbx_json_get(descriptor, "kits"))
        return merge_set(loader, kit, descriptor, error);
    if (kit->recipe)
        return build_recipe(loader, kit, descriptor, values, error);
    if (sbx_json_get(kit->legacy, "image"))
        return take_old_image(loader, kit, error);
    if (sbx_kit_is(kit, "mixin") && !sbx_json_get(descriptor, "dockerfile"))
        return sbx_image_draft_new(NULL);
    sbx_kit_fail(kit, "dockerfile", error, "it needs a recipe, such as %s.dockerfile beside it",
                 kit->stem);
    return NULL;
}

/* Reading a root's packages takes a second, so the result is kept, unless further files go into it.
 */
static SbxImage *publish(const SbxLoader *loader, const SbxKit *kit, JsonObject *descriptor,
                         SbxImageDraft *draft, GError **error)
{
    g_autofree char *declarations = sbx_json_print_sorted(descriptor);
    g_autofree char *content = sbx_json_print_sorted(draft->manifest);
    g_autofree char *config = sbx_json_print_sorted(draft->document);
    g_autofree char *inputs =
        g_strjoin("\n", sbx_version(), kit->stem, declarations, content, config, kit->recipe, NULL);
    g_autofree char *key = kit->legacy || sbx_json_mentions(descriptor, "contentFile")
                               ? NULL
                               : sbx_digest_text(inputs);
    g_autoptr(SbxImage) image = key ? sbx_loader_find_built(loader, key) : NULL;
    if (image)
        return g_steal_pointer(&image);
    image = sbx_publish(kit, descriptor, draft, &loader->job, error);
    return image && (!key || sbx_loader_note_built(loader, key, image, error))
               ? g_steal_pointer(&image)
               : NULL;
}

gboolean sbx_loader_build(const SbxLoader *loader, SbxKit *kit, GError **error)
{
    if (kit->image || (loader->peeks && !sbx_json_get(kit->descriptor, "kits")))
        return TRUE;
    g_autoptr(JsonObject) values = NULL;
    g_autoptr(JsonObject) descriptor =
        sbx_publish_expand(kit, loader->kits ? loader->kits->args : NULL, &values, error);
    g_autoptr(SbxImageDraft) draft =
        descriptor ? make_content(loader, kit, descriptor, values, error) : NULL;
    if (draft && loader->peeks) {
        json_object_unref(kit->descriptor);
        kit->descriptor = g_steal_pointer(&descriptor);
        g_clear_pointer(&kit->lines, g_hash_table_unref);
        return TRUE;
    }
    /* A kit that is only run from its files needs no version of its own. */
    const char *entry = NULL;
    for (guint i = 0; draft && loader->assumes_version &&
                      (entry = sbx_json_string_at(descriptor, "provides", i));
         i++)
        if (!strchr(entry, '@') && !sbx_json_get(descriptor, "version"))
            json_object_set_string_member(descriptor, "version", "0");
    g_autoptr(SbxImage) image = draft ? publish(loader, kit, descriptor, draft, error) : NULL;
    return image && sbx_kit_take_image(kit, image, error);
}

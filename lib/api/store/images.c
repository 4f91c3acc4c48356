/* The store's names: listing, pulling, loading, pushing, building and removing. */
#include <string.h>

#include "api/store/builder.h"
#include "api/store/template.h"
#include "base/error.h"
#include "base/text.h"
#include "kit/expand.h"
#include "oci/transfer.h"
#include "provision/loader.h"
#include "state/kit-reference.h"
#include "vm/bootstrap.h"

enum {
    DIGEST_DIGITS_MIN = 12
};

static gboolean uses(const SbxRecord *record, const char *name, const char *digest)
{
    JsonObject *digests = sbx_json_get_object(record->kits, "digests");
    g_autoptr(GList) kits = digests ? json_object_get_members(digests) : NULL;
    for (GList *kit = kits; kit; kit = kit->next)
        if (g_strcmp0(sbx_json_get_string(digests, kit->data), digest) == 0)
            return TRUE;
    return g_strcmp0(record->image, digest) == 0 ||
           (digests && g_strcmp0(record->image_reference, name) == 0);
}

static JsonObject *describe(const char *store, const char *name, const char *digest,
                            const SbxImage *image, const GPtrArray *records)
{
    const char *text =
        image ? sbx_json_get_string(image->annotations, SBX_KIT_ANNOTATION "descriptor") : NULL;
    g_autoptr(GError) ignored = NULL;
    g_autoptr(SbxYaml) descriptor = text ? sbx_yaml_parse(name, text, 1, &ignored) : NULL;
    guint64 size = 0;
    for (guint i = 0; image && i < sbx_image_count_layers(image); i++)
        size += sbx_image_get_layer_size(image, i);
    JsonObject *row = json_object_new();
    json_object_set_string_member(row, "name", name);
    json_object_set_string_member(row, "digest", digest);
    json_object_set_int_member(row, "size_bytes", (gint64)size);
    json_object_set_string_member(
        row, "kind",
        !image ? "damaged"
               : sbx_json_get_string_or(descriptor ? descriptor->root : NULL, "kind", "image"));
    gint64 refreshed_at =
        sbx_boot_image_get_name(name) ? sbx_store_read_refresh_time(store, name) : 0;
    g_autofree char *time = sbx_text_timestamp(refreshed_at / G_USEC_PER_SEC);
    if (refreshed_at)
        json_object_set_string_member(row, "refreshed_at", time);
    JsonArray *users = sbx_json_add_array(row, "used_by");
    for (guint i = 0; records && i < records->len; i++)
        if (uses(records->pdata[i], name, digest))
            json_array_add_string_element(users, ((SbxRecord *)records->pdata[i])->options->name);
    return row;
}

static JsonObject *describe_one(const SbxLoader *loader, const char *name, const SbxImage *image)
{
    g_autoptr(GPtrArray) records = sbx_records_load(loader->client->paths->state, FALSE, NULL);
    return describe(loader->job.store, name, image->digest, image, records);
}

static char *print_taken(JsonObject *taken)
{
    g_autoptr(JsonObject) row = taken;
    return row ? sbx_json_print_object(row) : NULL;
}

static SbxReference *parse_new_name(const char *name, GError **error)
{
    if (!sbx_boot_image_get_name(name))
        return sbx_reference_parse(name, error);
    sbx_error_set(error, SBX_ERROR_INVALID, "'%s' is a built-in image's name", name);
    return NULL;
}

static JsonObject *add_name(const SbxLoader *loader, const char *name, const SbxImage *image,
                            GError **error)
{
    g_autoptr(SbxReference) reference = parse_new_name(name, error);
    return reference &&
                   (!reference->digest ||
                    sbx_check_digest(image->digest, reference->digest, error)) &&
                   sbx_store_name(loader->job.store, reference->name, image->descriptor,
                                  loader->job.wait, error)
               ? describe_one(loader, reference->name, image)
               : NULL;
}

/* Makes a name for an image that has none of its own. */
static char *make_local_name(const char *path, const char *tag)
{
    g_autofree char *stem = sbx_kit_dup_stem(path);
    g_autofree char *lower = g_strcanon(g_ascii_strdown(stem, (gssize)strcspn(stem, ".")),
                                        G_CSET_a_2_z G_CSET_DIGITS, '-');
    return g_strdup_printf("localhost/%s:%s",
                           sbx_text_matches(lower, "[^-](.*[^-])?") ? lower : "image",
                           *tag ? tag : "latest");
}

char *sbx_images_list(SbxClient *client, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(JsonObject) names = sbx_store_list_names(client->paths->store, error);
    g_autoptr(GPtrArray) records =
        names ? sbx_records_load(client->paths->state, FALSE, error) : NULL;
    g_autoptr(GList) sorted =
        records ? g_list_sort(json_object_get_members(names), (GCompareFunc)strcmp) : NULL;
    g_autoptr(JsonArray) rows = json_array_new();
    for (GList *name = sorted; name; name = name->next) {
        const char *digest = sbx_json_get_string(names, name->data);
        g_autoptr(SbxImage) image = sbx_image_load(client->paths->store, digest, NULL);
        json_array_add_object_element(
            rows, describe(client->paths->store, name->data, digest, image, records));
    }
    return records ? sbx_json_print_array(rows) : NULL;
}

char *sbx_images_pull(SbxClient *client, const char *text, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(SbxReference) reference = sbx_reference_parse(text, error);
    g_autoptr(SbxLoader) loader = reference ? sbx_loader_new(client, cancel, error) : NULL;
    if (!loader)
        return NULL;
    loader->pull = SBX_PULL_ALWAYS;
    g_autoptr(SbxImage) image = sbx_loader_get_image(loader, text, error);
    g_autoptr(SbxBootImage) built_in =
        image && sbx_boot_image_get_name(text)
            ? sbx_boot_image_find(client->paths, sbx_boot_image_get_name(text), NULL)
            : NULL;
    return image ? print_taken(describe_one(
                       loader, built_in ? built_in->reference : reference->name, image))
                 : NULL;
}

char *sbx_images_load(SbxClient *client, const char *path, const char *name, SbxCancel *cancel,
                      SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(SbxReference) checked = name ? parse_new_name(name, error) : NULL;
    g_autoptr(SbxLoader) loader = !*error && sbx_check_given(path, "the path", error)
                                      ? sbx_loader_new(client, cancel, error)
                                      : NULL;
    g_autoptr(GPtrArray) names = sbx_strings_new();
    g_autoptr(GPtrArray) images =
        loader ? sbx_images_read_archive(path, names, &loader->job, error) : NULL;
    g_autoptr(JsonArray) rows = json_array_new();
    if (images && name && images->len > 1)
        sbx_error_set(error, SBX_ERROR_INVALID,
                      "%s holds several images, so they keep their own names", path);
    for (guint i = 0; !*error && images && i < images->len; i++) {
        /* An OCI layout often has a tag alone. */
        const char *own = names->pdata[i];
        g_autofree char *local = strpbrk(own, "/:") && !sbx_boot_image_get_name(own)
                                     ? NULL
                                     : make_local_name(path, strpbrk(own, "/:") ? "" : own);
        JsonObject *row = add_name(loader,
                                   name    ? name
                                   : local ? local
                                           : own,
                                   images->pdata[i], error);
        if (row)
            json_array_add_object_element(rows, row);
    }
    return *error ? NULL : sbx_json_print_array(rows);
}

char *sbx_images_push(SbxClient *client, const char *name, const char *destination,
                      SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(SbxReference) source = sbx_reference_parse(name, error);
    g_autoptr(SbxReference) reference = source ? parse_new_name(destination, error) : NULL;
    g_autoptr(SbxLoader) loader = reference ? sbx_loader_new(client, cancel, error) : NULL;
    if (!loader)
        return NULL;
    loader->pull = SBX_PULL_NEVER;
    g_autoptr(SbxImage) image = sbx_loader_get_image(loader, name, error);
    JsonObject *row = image && sbx_image_push(image, reference, &loader->job, error)
                          ? add_name(loader, destination, image, error)
                          : NULL;
    g_autofree char *pinned =
        row ? g_strconcat(reference->registry, "/", reference->repository, "@", image->digest, NULL)
            : NULL;
    if (row)
        json_object_set_string_member(row, "reference", pinned);
    return print_taken(row);
}

char *sbx_images_save(SbxSandbox *sandbox, const char *name, const char *archive, uint32_t flags,
                      SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (flags > SBX_SAVE_KEEP_SECRETS) {
        sbx_error_set(error, SBX_ERROR_INVALID, "secrets are either left out or kept");
        return NULL;
    }
    g_autoptr(SbxReference) reference = parse_new_name(name, error);
    g_autoptr(SbxLoader) loader = reference ? sbx_loader_new(sandbox->client, cancel, error) : NULL;
    g_autoptr(SbxImage) image = loader ? sbx_template_make(loader, sandbox, flags, error) : NULL;
    return image && (!archive ||
                     sbx_image_export(image, reference->name, archive, &loader->job, error))
               ? print_taken(add_name(loader, name, image, error))
               : NULL;
}

static gboolean is_meant(const char *given, const char *name, const char *digest)
{
    g_autoptr(SbxReference) reference = sbx_reference_parse(given, NULL);
    const char *digits =
        g_str_has_prefix(given, SBX_DIGEST_PREFIX) ? sbx_digest_get_hex(given) : given;
    const char *built_in = sbx_boot_image_get_name(given);
    return g_str_equal(given, name) || (reference && g_str_equal(reference->name, name)) ||
           (built_in && built_in == sbx_boot_image_get_name(name)) ||
           (strlen(digits) >= DIGEST_DIGITS_MIN &&
            g_str_has_prefix(sbx_digest_get_hex(digest), digits));
}

bool sbx_images_remove(SbxClient *client, const char *image, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(SbxLoader) loader =
        sbx_check_given(image, "the image", error) ? sbx_loader_new(client, cancel, error) : NULL;
    g_autoptr(JsonObject) names = loader ? sbx_store_list_names(loader->job.store, error) : NULL;
    g_autoptr(GList) all = names ? json_object_get_members(names) : NULL;
    guint count = 0;
    for (GList *name = all; name && !*error; name = name->next)
        if (is_meant(image, name->data, sbx_json_get_string(names, name->data)))
            count += sbx_store_name(loader->job.store, name->data, NULL, loader->job.wait, error);
    return !*error && (count > 0 ||
                       sbx_fail(error, SBX_ERROR_NOT_FOUND,
                                "the store has no image %s; `sbx template ls` lists them", image));
}

char *sbx_kits_build(SbxClient *client, const SbxKits *kits, const char *name, uint32_t flags,
                     SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(SbxReference) checked = name ? parse_new_name(name, error) : NULL;
    if (*error || !sbx_check_flags(flags, SBX_BUILD_NO_CACHE, error))
        return NULL;
    if (kits->references->len != 1) {
        sbx_error_set(error, SBX_ERROR_INVALID, "a build takes one kit");
        return NULL;
    }
    g_autoptr(SbxLoader) loader =
        sbx_loader_new_building(client, kits, sbx_builder_run, cancel, error);
    SbxKit *kit = loader ? sbx_loader_open(loader, kits->references->pdata[0], error) : NULL;
    if (!kit)
        return NULL;
    g_autoptr(GPtrArray) alone = sbx_kit_list_new();
    g_ptr_array_add(alone, kit);
    loader->ignores_cache = (flags & SBX_BUILD_NO_CACHE) != 0;
    g_autofree char *local = make_local_name(kit->reference, "");
    return sbx_args_check_supplied(alone, kits->args, error) && sbx_loader_build(loader, kit, error)
               ? print_taken(add_name(loader, name ? name : local, kit->image, error))
               : NULL;
}

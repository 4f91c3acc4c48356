#include "vm/bootstrap.h"

#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"
#include "config/data.h"
#include "oci/root.h"
#include "vm/image-recipe.h"
#include "vm/kernel.h"

#define CONTENTS_ANNOTATION "io.libsandbox.contents"

void sbx_boot_image_free(SbxBootImage *image)
{
    g_free(image->reference);
    g_free(image->digest);
    g_free(image->kernel);
    g_free(image->contents);
    g_free(image);
}

/* A variant says only what it adds to the default. */
static JsonObject *load_recipe(const char *name, GError **error)
{
    g_autoptr(JsonObject) own = sbx_data_find("images.json", name, "image", error);
    JsonObject *recipe =
        own ? sbx_data_find("images.json", SBX_DEFAULT_IMAGE, "image", error) : NULL;
    if (recipe)
        sbx_json_copy_members(recipe, own, "reference task more_packages Labels");
    return recipe;
}

SbxBootImage *sbx_boot_image_find(const SbxPaths *paths, const char *name, GError **error)
{
    g_autoptr(JsonObject) recipe = load_recipe(name, error);
    const char *reference = sbx_json_get_string(recipe, "reference");
    g_autofree char *digest = recipe ? sbx_store_resolve(paths->store, reference, error) : NULL;
    g_autoptr(SbxImage) image = digest ? sbx_image_load(paths->store, digest, error) : NULL;
    if (!image)
        return NULL;
    const char *kernel = sbx_json_get_string(image->annotations, SBX_KERNEL_ANNOTATION);
    g_autofree char *elf =
        sbx_digest_is_valid(kernel) ? sbx_kernel_image_path(paths->store, kernel) : NULL;
    if (!elf || access(elf, F_OK) < 0 || !sbx_image_has_layers(image, paths->store)) {
        sbx_error_set(error, SBX_ERROR_NOT_FOUND, "the image %s is incomplete", reference);
        return NULL;
    }
    SbxBootImage *found = g_new(SbxBootImage, 1);
    *found = (SbxBootImage){g_strdup(reference), g_steal_pointer(&digest), g_strdup(kernel),
                            g_strdup(sbx_json_get_string(image->annotations, CONTENTS_ANNOTATION)),
                            sbx_store_read_refresh_time(paths->store, reference)};
    return found;
}

static gboolean store_image(const SbxRecipeRun *run, const SbxScratch *scratch,
                            const char *contents, const SbxStoreTask *job, GError **error)
{
    sbx_report_progress(job->reporter, run->task, "storing the kernel");
    g_autofree char *kernel = sbx_kernel_import(job->store, scratch->path, job->wait, error);
    if (!kernel)
        return FALSE;
    sbx_report_progress(job->reporter, run->task, "storing the image");
    g_autoptr(SbxImageDraft) draft =
        sbx_image_draft_new(sbx_json_get_object(run->recipe, "config"));
    sbx_json_copy_members(draft->config, run->recipe, "Labels");
    json_object_set_string_member(draft->annotations, SBX_KERNEL_ANNOTATION, kernel);
    json_object_set_string_member(draft->annotations, CONTENTS_ANNOTATION, contents);
    g_autofree char *tar = sbx_scratch_path(scratch, "root.tar");
    g_autoptr(SbxImage) image = sbx_image_draft_add_tar(draft, tar, job, error)
                                    ? sbx_image_draft_store(draft, job->store, error)
                                    : NULL;
    const char *reference = sbx_json_get_string(run->recipe, "reference");
    g_autoptr(SbxRoot) root =
        image ? sbx_root_ensure(&(SbxRootPart){image, reference}, 1, job, error) : NULL;
    return root &&
           sbx_store_name_refreshed(job->store, reference, image->descriptor, job->wait, error);
}

/* `earlier` may be NULL. */
static gboolean build(const SbxRecipeRun *run, const SbxBootImage *earlier, const SbxStoreTask *job,
                      GError **error)
{
    g_autoptr(SbxScratch) scratch = sbx_scratch_new(job->store, error);
    g_autofree char *contents = scratch ? sbx_recipe_run(run, scratch, job, error) : NULL;
    if (!contents)
        return FALSE;
    if (!earlier || g_strcmp0(contents, earlier->contents) != 0)
        return store_image(run, scratch, contents, job, error);
    sbx_report_progress(job->reporter, run->task, "Debian has nothing newer");
    g_autoptr(SbxImage) image = sbx_image_load(job->store, earlier->digest, error);
    return image && sbx_store_name_refreshed(job->store, earlier->reference, image->descriptor,
                                             job->wait, error);
}

/* Sets `image` if there is one. Returns TRUE if the search has an answer: an image that is fresh
 * enough, or an error other than its absence. */
static gboolean search(const SbxPaths *paths, const char *name, gint64 since, SbxBootImage **image,
                       GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_clear_pointer(image, sbx_boot_image_free);
    *image = sbx_boot_image_find(paths, name, &cause);
    if (*image || sbx_error_is(cause, SBX_ERROR_NOT_FOUND))
        return *image && (*image)->refreshed_at >= since;
    g_propagate_error(error, g_steal_pointer(&cause));
    return TRUE;
}

SbxBootImage *sbx_boot_image_ensure(const SbxPaths *paths, const char *name, gint64 since,
                                    const SbxStoreTask *job, GError **error)
{
    g_autoptr(SbxBootImage) image = NULL;
    if (search(paths, name, since, &image, error))
        return g_steal_pointer(&image);
    g_autoptr(JsonObject) recipe = load_recipe(name, error);
    sbx_autofd int hold = recipe ? sbx_store_hold(job->store, job->wait, error) : -1;
    if (hold < 0)
        return NULL;
    g_autofree char *task = image ? g_strdup_printf("Refreshing the image %s", name)
                                  : g_strdup(sbx_json_get_string(recipe, "task"));
    sbx_report_progress(job->reporter, task, "locking the store");
    sbx_autofd int lock = sbx_store_lock_work(job->store, name, job->wait, error);
    if (lock < 0)
        return NULL;
    if (search(paths, name, since, &image, error))
        return g_steal_pointer(&image);
    if (build(&(SbxRecipeRun){recipe, task, image ? image->contents : NULL}, image, job, error))
        return sbx_boot_image_find(paths, name, error);
    sbx_error_add_prefix(error,
                         image ? "cannot refresh the image %s, which stays as it is"
                               : "cannot make the image %s",
                         name);
    return NULL;
}

const char *sbx_boot_image_get_name(const char *reference)
{
    static const char *const names[] = {SBX_DEFAULT_IMAGE, SBX_DOCKER_IMAGE};
    for (gsize i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *pattern =
            g_strdup_printf("%s|libsandbox/%s(:(latest|[0-9]+(-[0-9]+)?))?", names[i], names[i]);
        if (sbx_text_matches(reference, pattern))
            return names[i];
    }
    return NULL;
}

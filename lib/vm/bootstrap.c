#include "vm/bootstrap.h"

#include <string.h>

#include "base/arch.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/scratch.h"
#include "base/text.h"
#include "config/data.h"
#include "ipc/child.h"
#include "jail/bwrap.h"
#include "oci/root.h"
#include "vm/host-apt.h"
#include "vm/kernel.h"

#define OUT "/tmp/out"

void sbx_boot_image_free(SbxBootImage *image)
{
    g_free(image->reference);
    g_free(image->digest);
    g_free(image->kernel);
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
    *found = (SbxBootImage){g_strdup(reference), g_steal_pointer(&digest), g_strdup(kernel)};
    return found;
}

static const char *get_task(JsonObject *recipe)
{
    return sbx_json_get_string(recipe, "task");
}

typedef struct {
    const SbxReporter *reporter;
    const char *task;
    char *first_complaint;
} Progress;

static void report_step(const char *line, void *data)
{
    Progress *progress = data;
    if (g_str_has_prefix(line, "E: ") && !progress->first_complaint)
        progress->first_complaint = sbx_escape(line + 3);
    static const char *const steps[] = {"running apt-get", "downloading", "extracting",
                                        "installing",      "fetching",    "adding",
                                        "packing"};
    for (gsize i = 0; i < G_N_ELEMENTS(steps); i++)
        if (g_str_has_prefix(line, "I: ") && g_str_has_prefix(line + 3, steps[i]))
            sbx_report_progress(progress->reporter, progress->task, line + 3);
}

static gboolean write_input(const SbxScratch *scratch, const char *name, const char *text,
                            GError **error)
{
    g_autofree char *path = sbx_scratch_path(scratch, name);
    return text && sbx_file_replace(path, text, -1, 0600, error);
}

static gboolean write_inputs(const SbxScratch *scratch, JsonObject *recipe,
                             const SbxSettings *settings, SbxWait wait, GError **error)
{
    g_autofree char *sources =
        sbx_host_apt_sources(sbx_settings_get(settings, SBX_SETTING_IMAGE_MIRROR),
                             sbx_json_get_string(recipe, "suite"), wait);
    g_autofree char *options = sbx_host_apt_options(wait);
    const char *script = sbx_data_get_text(sbx_json_get_string(recipe, "script"));
    return write_input(scratch, "sources.list", sources, error) &&
           write_input(scratch, "apt.conf", options, error) &&
           write_input(scratch, "runc", sbx_data_get_text("images/runc.sh"), error) &&
           write_input(scratch, "trust-ca", sbx_data_get_text("images/trust-ca.py"), error) &&
           write_input(scratch, "build.sh", script, error);
}

static void describe_recipe(GPtrArray *environment, JsonObject *recipe)
{
    static const char *const passed[] = {"http_proxy", "https_proxy", "no_proxy"};
    g_autoptr(GPtrArray) packages = sbx_json_dup_strings(recipe, "packages");
    g_autoptr(GPtrArray) more = sbx_json_dup_strings(recipe, "more_packages");
    sbx_strings_add_all(packages, more ? sbx_strv(more) : NULL);
    g_autofree char *list = g_strjoinv(",", (char **)packages->pdata);
    sbx_strings_add(environment, "OUT=" OUT, "HOME=/tmp", "FAKEROOTDONTTRYCHOWN=1", NULL);
    sbx_strings_add_printf(environment, "SUITE=%s", sbx_json_get_string(recipe, "suite"));
    sbx_strings_add_printf(environment, "ARCH=%s", sbx_arch.debian);
    sbx_strings_add_printf(environment, "PACKAGES=%s", list);
    sbx_strings_add_printf(environment, "KERNEL_PACKAGE=linux-image-cloud-%s", sbx_arch.debian);
    for (gsize i = 0; i < G_N_ELEMENTS(passed); i++)
        if (g_getenv(passed[i]))
            sbx_strings_add_printf(environment, "%s=%s", passed[i], g_getenv(passed[i]));
}

static gboolean run_script(const SbxScratch *scratch, JsonObject *recipe,
                           const SbxReporter *reporter, SbxWait wait, GError **error)
{
    g_autofree char *mmdebstrap = sbx_find_program("mmdebstrap", "mmdebstrap", error);
    g_autofree char *fakeroot = mmdebstrap ? sbx_find_program("fakeroot", "fakeroot", error) : NULL;
    g_autofree char *bwrap = fakeroot ? sbx_bwrap_find(error) : NULL;
    if (!bwrap)
        return FALSE;
    g_autoptr(SbxLaunch) launch = sbx_launch_new(bwrap);
    describe_recipe(launch->environment, recipe);
    sbx_strings_add(launch->argv, "--unshare-user", "--unshare-pid", "--unshare-ipc",
                    "--die-with-parent", "--uid", "0", "--gid", "0", "--cap-add", "ALL",
                    "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp",
                    "--bind", scratch->path, OUT, "--chdir", "/tmp", fakeroot, "sh",
                    OUT "/build.sh", "build", NULL);
    Progress progress = {reporter, get_task(recipe), NULL};
    gboolean built =
        sbx_launch_run(launch, "the build failed", report_step, &progress, wait, error);
    g_autofree char *complaint = progress.first_complaint;
    return built || sbx_fail_prefix(error, "cannot make the default image (%s)",
                                    complaint ? complaint : "see sbx diagnose");
}

static gboolean build(const SbxPaths *paths, const SbxSettings *settings, JsonObject *recipe,
                      const SbxReporter *reporter, SbxWait wait, GError **error)
{
    sbx_report_progress(reporter, get_task(recipe), "reading the host's apt configuration");
    g_autoptr(SbxScratch) scratch = sbx_scratch_new(paths->store, error);
    if (!scratch || !write_inputs(scratch, recipe, settings, wait, error) ||
        !run_script(scratch, recipe, reporter, wait, error))
        return FALSE;
    sbx_report_progress(reporter, get_task(recipe), "storing the kernel");
    g_autofree char *kernel = sbx_kernel_import(paths->store, scratch->path, wait, error);
    if (!kernel)
        return FALSE;
    sbx_report_progress(reporter, get_task(recipe), "storing the image");
    g_autoptr(SbxImageDraft) draft = sbx_image_draft_new(sbx_json_get_object(recipe, "config"));
    sbx_json_copy_members(draft->config, recipe, "Labels");
    json_object_set_string_member(draft->annotations, SBX_KERNEL_ANNOTATION, kernel);
    g_autofree char *tar = sbx_scratch_path(scratch, "root.tar");
    SbxStoreTask job = {paths->store, settings, reporter, wait};
    g_autoptr(SbxImage) image = sbx_image_draft_add_tar(draft, tar, &job, error)
                                    ? sbx_image_draft_store(draft, paths->store, error)
                                    : NULL;
    const char *reference = sbx_json_get_string(recipe, "reference");
    g_autoptr(SbxRoot) root =
        image ? sbx_root_ensure(&(SbxRootPart){image, reference}, 1, &job, error) : NULL;
    return root && sbx_store_name(paths->store, reference, image->descriptor, wait, error);
}

/* Returns TRUE if the search has an answer: the image, or an error other than its absence. */
static gboolean search(const SbxPaths *paths, const char *name, SbxBootImage **image,
                       GError **error)
{
    g_autoptr(GError) cause = NULL;
    *image = sbx_boot_image_find(paths, name, &cause);
    if (sbx_error_is(cause, SBX_ERROR_NOT_FOUND))
        return FALSE;
    if (cause)
        g_propagate_error(error, g_steal_pointer(&cause));
    return TRUE;
}

SbxBootImage *sbx_boot_image_ensure(const SbxPaths *paths, const SbxSettings *settings,
                                    const char *name, const SbxReporter *reporter,
                                    SbxCancel *cancel, GError **error)
{
    SbxBootImage *image = NULL;
    if (search(paths, name, &image, error))
        return image;
    SbxWait wait = sbx_settings_wait(settings, SBX_SETTING_TIMEOUT_BUILD, cancel);
    g_autoptr(JsonObject) recipe = load_recipe(name, error);
    sbx_autofd int hold = recipe ? sbx_store_hold(paths->store, wait, error) : -1;
    if (hold < 0)
        return NULL;
    sbx_report_progress(reporter, get_task(recipe), "locking the store");
    sbx_autofd int lock = sbx_store_lock_work(paths->store, name, wait, error);
    if (lock < 0 || search(paths, name, &image, error))
        return image;
    return build(paths, settings, recipe, reporter, wait, error)
               ? sbx_boot_image_find(paths, name, error)
               : NULL;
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

/* From an agent, an image and kits to all that a VM needs to boot. */
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "base/trace.h"
#include "config/data.h"
#include "kit/capabilities/all.h"
#include "kit/publish.h"
#include "oci/reference.h"
#include "oci/root.h"
#include "provision/built-in.h"
#include "provision/checkout.h"
#include "provision/volumes.h"
#include "state/kit-reference.h"
#include "vm/bootstrap.h"
#include "workspace/mounts.h"

#define DOCKER_LABEL "com.docker.sandboxes.start-docker"

enum {
    LEAST_MEMORY_MIB = 256,
};

static const char *get_image_name(const SbxOptions *options, JsonObject *agent)
{
    return options->image ? options->image : sbx_json_get_string(agent, "image");
}

static gboolean open_all(const SbxLoader *loader, const SbxOptions *options, GPtrArray *kits,
                         GError **error)
{
    const GPtrArray *mixins = loader->kits ? loader->kits->references : NULL;
    g_autoptr(GPtrArray) references = sbx_strings_new();
    SbxKit *built_in =
        sbx_agent_is_built_in(options->agent) ? sbx_built_in_describe(options->agent, error) : NULL;
    if (*error)
        return FALSE;
    if (built_in)
        g_ptr_array_add(kits, built_in);
    else
        sbx_strings_add(references, options->agent, NULL);
    for (guint i = 0; mixins && i < mixins->len; i++) {
        const char *given = mixins->pdata[i];
        g_autofree char *normal = sbx_kit_normalize_reference(given, error);
        if (!normal)
            return FALSE;
        if (!sbx_reference_is_path(given) && access(given, F_OK) == 0)
            return sbx_fail(error, SBX_ERROR_INVALID,
                            "'%s' is a folder here, and an image's name too; write ./%s or %s",
                            given, given, normal);
        sbx_strings_add_once(references, normal);
    }
    for (guint i = 0; i < references->len; i++) {
        SbxKit *kit = sbx_loader_open(loader, references->pdata[i], error);
        if (!kit)
            return FALSE;
        g_ptr_array_add(kits, kit);
    }
    return TRUE;
}

/* What the descriptors alone show to be wrong is told before any long build. */
static gboolean check_early(const GPtrArray *kits, const SbxResolveInput *launch, GError **error)
{
    for (guint i = 0; i < kits->len; i++)
        if (sbx_kit_is(kits->pdata[i], "set"))
            return TRUE;
    g_autoptr(SbxResolution) resolution = sbx_resolve(
        &(SbxResolveInput){SBX_RESOLVE_CHECK, kits, launch->args, launch->rejected}, error);
    return resolution != NULL;
}

static gboolean needs_packages(const GPtrArray *kits)
{
    for (guint i = 0; i < kits->len; i++) {
        g_autoptr(JsonObject) relations = json_object_new();
        sbx_json_copy_members(relations, ((SbxKit *)kits->pdata[i])->descriptor,
                              "requires integrates conflicts");
        if (sbx_json_mentions(relations, "deb/") || sbx_json_mentions(relations, "apk/"))
            return TRUE;
    }
    return FALSE;
}

static gboolean build_all(const SbxLoader *loader, const char *image_name, const GPtrArray *kits,
                          GError **error)
{
    for (guint i = 0; i < kits->len; i++) {
        SbxKit *kit = kits->pdata[i];
        if (kit->is_built_in ? !(kit->image = sbx_loader_get_image(loader, image_name, error))
                             : !sbx_loader_build(loader, kit, error))
            return FALSE;
    }
    SbxKit *first = kits->pdata[0];
    const char *declared =
        sbx_json_get_string(first->image->annotations, SBX_KIT_ANNOTATION "descriptor");
    g_autoptr(SbxKit) given = first->is_built_in && declared ? sbx_kit_new(image_name) : NULL;
    if (given && sbx_kit_decode(given, declared, 1, error) && sbx_kit_is(given, "mixin"))
        sbx_error_set(error, SBX_ERROR_INVALID,
                      "%s is a mixin, not a whole image; give it with --kit", image_name);
    if (*error)
        return FALSE;
    if (!first->is_built_in || !needs_packages(kits))
        return TRUE;
    g_autoptr(SbxRootfs) rootfs = sbx_rootfs_read(first->image, &loader->job, error);
    return rootfs && sbx_derive_provides(first, first->descriptor, rootfs, error);
}

/* What the kits were made from. NULL for a built-in agent alone. */
static JsonObject *describe_inputs(const SbxLoader *loader, const GPtrArray *kits)
{
    g_autoptr(JsonObject) inputs = json_object_new();
    for (guint i = 0; i < kits->len; i++) {
        const SbxKit *kit = kits->pdata[i];
        if (!kit->is_built_in)
            json_object_set_string_member(sbx_json_ensure_object(inputs, "digests"), kit->reference,
                                          kit->image->digest);
    }
    if (!sbx_json_get(inputs, "digests"))
        return NULL;
    json_object_set_object_member(inputs, "args",
                                  sbx_json_copy(loader->kits ? loader->kits->args : NULL));
    sbx_json_set_strings(inputs, "rejected",
                         loader->kits ? sbx_strv(loader->kits->rejected) : (const char *[]){NULL});
    return g_steal_pointer(&inputs);
}

static gboolean has_same_inputs(JsonObject *inputs, JsonObject *earlier)
{
    g_autoptr(JsonObject) before = json_object_new();
    sbx_json_copy_members(before, earlier, "digests args rejected");
    g_autofree char *was = sbx_json_print_sorted(before);
    g_autofree char *is = sbx_json_print_sorted(inputs);
    return g_str_equal(was, is);
}

/* Returns NULL if the agent has no files of its own, or the image has them. */
static SbxImage *get_package(const SbxLoader *loader, const SbxKit *workload, JsonObject *agent,
                             GError **error)
{
    g_autofree char *label = g_strconcat(SBX_AGENT_LABEL, workload->reference, NULL);
    return sbx_json_get(agent, "package") &&
                   !sbx_json_get(sbx_json_get_object(workload->image->config, "Labels"), label)
               ? sbx_agent_get_package(loader, workload->reference, NULL,
                                       loader->pull == SBX_PULL_ALWAYS, error)
               : NULL;
}

/* `package` may be NULL. */
static SbxRoot *make_root(const SbxLoader *loader, const GPtrArray *layers, const SbxImage *package,
                          const char *image_name, SbxRecord *record, GError **error)
{
    g_autofree SbxRootPart *parts = g_new(SbxRootPart, layers->len + 1);
    guint count = layers->len;
    g_autoptr(JsonObject) config = sbx_assemble_config(layers, error);
    g_autoptr(SbxImageDraft) draft = sbx_image_draft_new(config);
    for (guint i = 0; i < layers->len; i++) {
        const SbxKit *kit = layers->pdata[i];
        parts[i] = (SbxRootPart){kit->image, kit->is_built_in && layers->len == 1 ? image_name
                                                                                  : kit->reference};
        sbx_image_draft_add_layers(draft, kit->image, 0);
    }
    if (package) {
        parts[count++] = (SbxRootPart){package, record->options->agent};
        sbx_image_draft_add_layers(draft, package, 0);
        sbx_json_fill(draft->config, package->config);
    }
    const SbxKit *workload = layers->pdata[0];
    g_autoptr(SbxImage) image = !config ? NULL
                                : count == 1
                                    ? sbx_image_ref(workload->image)
                                    : sbx_image_draft_store(draft, loader->job.store, error);
    g_autoptr(SbxRoot) root = image ? sbx_root_ensure(parts, count, &loader->job, error) : NULL;
    /* Any other image boots with the default one's kernel. */
    const char *built_in = workload->is_built_in ? sbx_boot_image_get_name(image_name) : NULL;
    g_autoptr(SbxBootImage) boot =
        root ? sbx_boot_image_ensure(loader->client->paths, built_in ? built_in : SBX_DEFAULT_IMAGE,
                                     0, &loader->job, error)
             : NULL;
    if (!boot)
        return NULL;
    record->image = g_strdup(image->digest);
    record->image_reference = g_strdup(built_in                ? boot->reference
                                       : workload->is_built_in ? image_name
                                                               : workload->reference);
    record->kernel = g_strdup(boot->kernel);
    record->disks = g_ptr_array_ref(root->disks);
    return g_steal_pointer(&root);
}

/* sbx@1 puts the workspace at the image's working folder, unless the user has chosen a place. */
static void place_workspace(SbxOptions *options, const SbxResolution *early)
{
    const SbxKit *workload = early->layers->pdata[0];
    SbxMount *workspace = options->mounts->len > 0 ? options->mounts->pdata[0] : NULL;
    if (!workspace || !g_str_equal(workspace->host, workspace->target) ||
        !early->plan->is_under_bash)
        return;
    char *target = sbx_options_resolve_target(options, workload->image->workdir, NULL);
    if (target) {
        g_free(workspace->target);
        workspace->target = target;
    }
}

static GPtrArray *list_overrides(const SbxRecord *record)
{
    const char *workspace = sbx_options_get_workspace_target(record->options);
    GPtrArray *overrides = sbx_strings_new();
    sbx_strings_add_all(overrides, sbx_strv(record->options->variables));
    sbx_strings_add_printf(overrides, "WORKSPACE_DIR%s%s", workspace ? "=" : "",
                           workspace ? workspace : "");
    sbx_strings_add_printf(overrides, "SANDBOX_NAME=%s", record->options->name);
    sbx_strings_add_printf(overrides, "SANDBOX_ID=%s", record->id);
    sbx_strings_add(overrides, "IS_SANDBOX=1", NULL);
    return overrides;
}

static void tell_skipped(const SbxLoader *loader, JsonObject *selection)
{
    JsonObject *item = NULL;
    for (guint i = 0; (item = sbx_json_object_at(selection, "skipped", i)); i++) {
        const char *reason = sbx_json_string_at(item, "reasons", 0);
        g_autofree char *kit = sbx_kit_dup_stem(sbx_json_get_string(item, "kit"));
        if (g_strcmp0(reason, SBX_OTHER_VERSION_CHOSEN) != 0)
            sbx_report_printf(loader->job.reporter, "the kit %s does without %s (%s): %s", kit,
                              sbx_json_string_at(item, "rejectedTypes", 0),
                              sbx_json_get_string(item, "path"), reason);
    }
}

static void complete_plan(SbxRecord *record, const SbxResolution *resolution, guint uid, guint gid)
{
    const SbxKit *workload = resolution->layers->pdata[0];
    sbx_plan_unref(record->plan);
    SbxPlan *plan = record->plan = sbx_plan_ref(resolution->plan);
    sbx_strings_add_all(plan->variables, (const char *const *)resolution->variables);
    plan->is_restricted = !workload->is_built_in;
    plan->uid = uid;
    plan->gid = gid;
    if (workload->is_built_in && plan->docker == SBX_DOCKER_NONE &&
        g_strcmp0(sbx_json_get_string(sbx_json_get_object(workload->image->config, "Labels"),
                                      DOCKER_LABEL),
                  "true") == 0)
        plan->docker = SBX_DOCKER_ON_USE;
    for (guint i = 0; i < resolution->requests->len; i++) {
        const SbxCapabilityRequest *request = resolution->requests->pdata[i];
        if (sbx_request_is(request, "credential@") &&
            g_strcmp0(request->refusal, SBX_TYPE_REJECTED) == 0)
            sbx_strings_add_sorted(plan->withheld, sbx_json_get_string(request->config, "service"));
    }
    if (!record->options->cpus)
        record->options->cpus = (guint)plan->cpus;
    if (!record->options->memory_mib && plan->memory_mib > 0)
        record->options->memory_mib = (guint64)MAX(plan->memory_mib, LEAST_MEMORY_MIB);
}

static gboolean launch(const SbxLoader *loader, SbxRecord *record, SbxResolveInput input,
                       JsonObject *agent, GError **error)
{
    SbxOptions *options = record->options;
    input.mode = SBX_RESOLVE_CHECK;
    g_autoptr(SbxResolution) early = sbx_resolve(&input, error);
    g_autoptr(SbxImage) package =
        early ? get_package(loader, early->layers->pdata[0], agent, error) : NULL;
    g_autoptr(SbxRoot) root = early && !*error
                                  ? make_root(loader, early->layers, package,
                                              get_image_name(options, agent), record, error)
                                  : NULL;
    g_autoptr(SbxOffer) offer = root ? sbx_offer_new(loader, record, input.kits, error) : NULL;
    if (!offer)
        return FALSE;
    const SbxImage *image = ((SbxKit *)early->layers->pdata[0])->image;
    guint uid = 0;
    guint gid = 0;
    g_autofree char *home = NULL;
    sbx_root_find_user(root, image->user, &uid, &gid, &home);
    place_workspace(options, early);
    SbxKitHost *host = sbx_offer_get_host(offer);
    host->home = sbx_json_get_string_or(image->config, "User", NULL) ? home : NULL;
    host->workspace =
        options->mounts->len > 0 ? sbx_options_get_workspace_target(options) : image->workdir;
    host->profile_name = sbx_json_get_string(agent, "profile");
    g_autoptr(GPtrArray) overrides = list_overrides(record);
    if (home && !g_environ_getenv(early->variables, "HOME"))
        g_ptr_array_insert(overrides, 0, g_strconcat("HOME=", home, NULL));
    input = (SbxResolveInput){SBX_RESOLVE_LAUNCH, input.kits, input.args,
                              input.rejected,     overrides,  host};
    g_autoptr(SbxResolution) resolution = sbx_resolve(&input, error);
    if (!resolution)
        return FALSE;
    complete_plan(record, resolution, uid, gid);
    sbx_checkout_plan_clone(record);
    const char *search_path = g_environ_getenv(resolution->variables, "PATH");
    g_autofree char *longer = g_strconcat("PATH=", search_path ? search_path : SBX_SYSTEM_PATH,
                                          ":" SBX_AGENTS_FOLDER "/bin", NULL);
    if (sbx_json_get(agent, "package"))
        sbx_strings_add(record->plan->variables, longer, NULL);
    if (agent)
        sbx_built_in_complete_plan(record, home ? home : "/", host->workspace, loader->earlier_plan,
                                   loader->settings, loader->job.wait);
    sbx_trace("%s boots from the image %s", record->options->name, record->image);
    if (record->kits)
        sbx_resolution_describe(resolution, record->kits);
    tell_skipped(loader, resolution->selection);
    return sbx_volumes_check(loader, record, error) &&
           sbx_consent_obtain(loader, resolution, error);
}

gboolean sbx_compose(const SbxLoader *loader, SbxRecord *record, const SbxRecord *earlier,
                     gboolean *is_same, GError **error)
{
    g_autoptr(JsonObject) agent =
        sbx_data_find("agents.json", record->options->agent, "agent", NULL);
    g_autoptr(GPtrArray) kits = sbx_kit_list_new();
    SbxResolveInput input = {.kits = kits,
                             .args = loader->kits ? loader->kits->args : NULL,
                             .rejected = loader->kits ? loader->kits->rejected : NULL};
    if (!open_all(loader, record->options, kits, error) || !check_early(kits, &input, error) ||
        !build_all(loader, get_image_name(record->options, agent), kits, error))
        return FALSE;
    record->kits = describe_inputs(loader, kits);
    if (earlier && has_same_inputs(record->kits, earlier->kits)) {
        *is_same = TRUE;
        return TRUE;
    }
    sbx_store_add_home(loader->client->paths);
    return launch(loader, record, input, agent, error);
}

#include "kit/resolve.h"
#include "kit/expand.h"
#include "kit/relations.h"

#define USUAL_HOME "/home/agent"

static GPtrArray *new_objects(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)json_object_unref);
}

void sbx_resolution_free(SbxResolution *resolution)
{
    g_clear_pointer(&resolution->order, g_ptr_array_unref);
    g_ptr_array_unref(resolution->layers);
    g_ptr_array_unref(resolution->selected);
    g_ptr_array_unref(resolution->requests);
    g_ptr_array_unref(resolution->descriptors);
    g_strfreev(resolution->variables);
    json_object_unref(resolution->selection);
    sbx_plan_unref(resolution->plan);
    g_free(resolution);
}

static JsonObject *bind(const SbxResolveInput *input, const SbxKit *kit, GError **error)
{
    return sbx_args_bind(kit, input->args,
                         SBX_ARGS_BUILD | SBX_ARGS_CREATE |
                             (input->mode == SBX_RESOLVE_REVIEW ? SBX_ARGS_MAY_LACK : 0),
                         error);
}

static gboolean put_in_order(SbxResolution *resolution, const SbxResolveInput *input,
                             GError **error)
{
    g_autoptr(GPtrArray) descriptors = new_objects();
    for (guint i = 0; i < input->kits->len; i++) {
        g_autoptr(JsonObject) args = bind(input, input->kits->pdata[i], error);
        JsonObject *descriptor =
            args ? sbx_expand_descriptor(&(SbxExpansion){input->kits->pdata[i], args}, error)
                 : NULL;
        if (!descriptor)
            return FALSE;
        g_ptr_array_add(descriptors, descriptor);
    }
    resolution->order =
        sbx_kits_order(input->kits, descriptors, input->mode != SBX_RESOLVE_REVIEW, error);
    for (guint i = 0; resolution->order && i < resolution->order->len; i++) {
        SbxKit *kit = resolution->order->pdata[i];
        g_ptr_array_insert(resolution->layers, sbx_kit_is(kit, "workload") ? 0 : -1, kit);
    }
    return resolution->order != NULL;
}

static char **set_entry(char **variables, const char *entry)
{
    g_auto(GStrv) sides = g_strsplit(entry, "=", 2);
    if (!sides[0] || !*sides[0])
        return variables;
    return sides[1] ? g_environ_setenv(variables, sides[0], sides[1], TRUE)
                    : g_environ_unsetenv(variables, sides[0]);
}

static gboolean gather_variables(SbxResolution *resolution, const SbxResolveInput *input,
                                 GError **error)
{
    g_autoptr(JsonObject) config = sbx_assemble_config(resolution->layers, error);
    const char *entry = NULL;
    for (guint i = 0; (entry = sbx_json_string_at(config, "Env", i)); i++)
        resolution->variables = set_entry(resolution->variables, entry);
    for (guint i = 0; config && i < resolution->order->len; i++) {
        const SbxKit *kit = resolution->order->pdata[i];
        g_autoptr(JsonObject) args = bind(input, kit, error);
        g_autoptr(GList) names = args ? json_object_get_members(args) : NULL;
        for (GList *name = names; name; name = name->next)
            if ((entry = sbx_json_get_string(sbx_args_get_declaration(kit, name->data), "env")))
                resolution->variables = g_environ_setenv(
                    resolution->variables, entry, sbx_json_get_string(args, name->data), TRUE);
    }
    return !*error;
}

/* What kit.env sees. Without a launch, the sandbox's own values are typical ones. */
static char **list_final_variables(const SbxResolution *resolution, const SbxResolveInput *input)
{
    static const char *const typical[] = {"WORKSPACE_DIR=" USUAL_HOME "/workspace",
                                          "SANDBOX_NAME=sandbox", "SANDBOX_ID=id", "IS_SANDBOX=1"};
    const char *home = input->host && input->host->home ? input->host->home : USUAL_HOME;
    char **variables = g_environ_setenv(g_strdupv(resolution->variables), "HOME", home, FALSE);
    for (gsize i = 0; input->mode != SBX_RESOLVE_LAUNCH && i < G_N_ELEMENTS(typical); i++)
        variables = set_entry(variables, typical[i]);
    for (guint i = 0; input->overrides && i < input->overrides->len; i++)
        variables = set_entry(variables, input->overrides->pdata[i]);
    return variables;
}

static gboolean expand_kit(SbxResolution *resolution, const SbxResolveInput *input,
                           const SbxKit *kit, char **variables, GError **error)
{
    g_autoptr(JsonObject) args = bind(input, kit, error);
    g_autoptr(GHashTable) spellings =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    SbxExpansion with = {kit, args, variables, spellings,
                         .guesses = input->mode != SBX_RESOLVE_LAUNCH};
    JsonObject *descriptor = args ? sbx_expand_descriptor(&with, error) : NULL;
    if (!descriptor)
        return FALSE;
    g_ptr_array_add(resolution->descriptors, descriptor);
    guint first = resolution->requests->len;
    sbx_requests_add(resolution->requests, kit, descriptor);
    for (guint i = first; i < resolution->requests->len; i++)
        if (sbx_request_has_reference(resolution->requests->pdata[i]))
            return sbx_request_fail(
                resolution->requests->pdata[i], NULL, error,
                "it uses an argument that has no value; give that with --kit-arg");
    return sbx_kit_validate_requests(kit, descriptor, spellings, error);
}

static gboolean check_among_own(const GPtrArray *selected, const SbxKit *kit, GError **error)
{
    g_autoptr(GPtrArray) own = g_ptr_array_new();
    for (guint i = 0; i < selected->len; i++)
        if (((SbxCapabilityRequest *)selected->pdata[i])->kit == kit)
            g_ptr_array_add(own, selected->pdata[i]);
    for (guint i = 0; i < own->len; i++) {
        const SbxCapabilityRequest *request = own->pdata[i];
        if (request->capability && request->capability->check_among &&
            !request->capability->check_among(request, own, error))
            return FALSE;
    }
    return TRUE;
}

static gboolean merge(SbxResolution *resolution, const SbxResolveInput *input, GError **error)
{
    static const SbxKitHost generous = {.workspace = USUAL_HOME "/workspace", .skills_access = 2};
    const SbxKitHost *host = input->host ? input->host : &generous;
    for (guint i = 0; i < resolution->order->len; i++)
        if (!check_among_own(resolution->selected, resolution->order->pdata[i], error))
            return FALSE;
    /* A request that the host will refuse can be in no conflict. */
    if (input->mode != SBX_RESOLVE_CHECK &&
        !sbx_requests_check_claims(resolution->selected, FALSE, error))
        return FALSE;
    for (guint i = 0; i < resolution->selected->len; i++) {
        const SbxCapabilityRequest *request = resolution->selected->pdata[i];
        if (request->capability && request->capability->apply)
            request->capability->apply(request, host, resolution->plan);
    }
    for (const SbxCapability *const *each = sbx_capabilities; *each; each++)
        if ((*each)->finish)
            (*each)->finish(resolution->selected, host, resolution->plan);
    return TRUE;
}

SbxResolution *sbx_resolve(const SbxResolveInput *input, GError **error)
{
    g_autoptr(SbxResolution) resolution = g_new(SbxResolution, 1);
    *resolution = (SbxResolution){
        .layers = g_ptr_array_new(),
        .descriptors = new_objects(),
        .requests = sbx_requests_new(),
        .selected = g_ptr_array_new(),
        .variables = g_new0(char *, 1),
        .selection = json_object_new(),
        .plan = sbx_plan_new(),
        .is_review = input->mode == SBX_RESOLVE_REVIEW,
    };
    if (!sbx_args_check_supplied(input->kits, input->args, error) ||
        !put_in_order(resolution, input, error) || !gather_variables(resolution, input, error))
        return NULL;
    g_auto(GStrv) variables = list_final_variables(resolution, input);
    for (guint i = 0; i < resolution->order->len; i++)
        if (!expand_kit(resolution, input, resolution->order->pdata[i], variables, error))
            return NULL;
    return sbx_select(resolution, input, error) && merge(resolution, input, error)
               ? g_steal_pointer(&resolution)
               : NULL;
}

/* A deny that a launch may skip is not one to count on. */
static void describe_request(const SbxCapabilityRequest *request, gboolean is_review,
                             JsonObject *surface)
{
    g_autoptr(JsonObject) before = json_object_new();
    gboolean may_be_skipped = is_review && request->is_optional && request->item != request->entry;
    g_autoptr(GList) earlier = may_be_skipped ? json_object_get_members(surface) : NULL;
    for (GList *key = earlier; key; key = key->next)
        json_object_set_member(before, key->data,
                               sbx_json_copy_node(json_object_get_member(surface, key->data)));
    if (!request->capability)
        sbx_describe_service(request, surface);
    else if (request->capability->describe)
        request->capability->describe(request, surface);
    g_autoptr(GList) keys = may_be_skipped ? json_object_get_members(surface) : NULL;
    for (GList *key = keys; key; key = key->next) {
        g_autofree char *name = g_strdup(key->data);
        if (!g_str_has_suffix(name, "Deny"))
            continue;
        json_object_remove_member(surface, name);
        sbx_json_copy_members(surface, before, name);
    }
}

JsonObject *sbx_resolution_dup_surface(const SbxResolution *resolution, const SbxKit *kit)
{
    g_autoptr(JsonObject) surface = json_object_new();
    for (guint i = 0; i < resolution->selected->len; i++) {
        const SbxCapabilityRequest *request = resolution->selected->pdata[i];
        if (!kit || request->kit == kit)
            describe_request(request, resolution->is_review, surface);
    }
    return sbx_json_copy_sorted(surface);
}

static void list_references(JsonObject *object, const char *name, const GPtrArray *kits)
{
    JsonArray *references = sbx_json_add_array(object, name);
    for (guint i = 0; i < kits->len; i++)
        json_array_add_string_element(references, ((SbxKit *)kits->pdata[i])->reference);
}

void sbx_resolution_describe(const SbxResolution *resolution, JsonObject *object)
{
    list_references(object, "order", resolution->order);
    list_references(object, "layers", resolution->layers);
    json_object_set_object_member(object, "selection", json_object_ref(resolution->selection));
    json_object_set_object_member(object, "surface", sbx_resolution_dup_surface(resolution, NULL));
}

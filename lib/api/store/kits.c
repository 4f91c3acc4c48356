/* What can be learnt of kits without a sandbox: inspecting, resolving and comparing grants. */
#include "base/error.h"
#include "base/text.h"
#include "config/data.h"
#include "oci/reference.h"
#include "provision/built-in.h"
#include "provision/loader.h"
#include "vm/bootstrap.h"

#include <string.h>

bool sbx_kits_reject(SbxKits *kits, const char *type, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    gboolean is_known =
        sbx_text_matches(type, "(?!com\\.docker\\.sandbox/)[a-z0-9.-]+/[a-z0-9-]+@[0-9]+");
    const char *name =
        type && g_str_has_prefix(type, SBX_CAPABILITY_NAMESPACE) ? strchr(type, '/') + 1 : type;
    for (const SbxCapability *const *each = sbx_capabilities; *each; each++)
        is_known |= g_strcmp0((*each)->name, name) == 0;
    if (is_known)
        sbx_strings_add_once(kits->rejected, type);
    return is_known ||
           sbx_fail(error, SBX_ERROR_INVALID,
                    "'%s' is not a capability's type, such as ssh-agent@1", type ? type : "");
}

char *sbx_kits_inspect(SbxClient *client, const char *reference, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(SbxLoader) loader = sbx_check_given(reference, "the kit", error)
                                      ? sbx_loader_new_peeking(client, NULL, cancel, error)
                                      : NULL;
    g_autoptr(SbxKit) kit = loader ? sbx_loader_open(loader, reference, error) : NULL;
    if (!kit)
        return NULL;
    g_autoptr(GPtrArray) requests = sbx_requests_new();
    sbx_requests_add(requests, kit, kit->descriptor);
    for (guint i = 0; i < requests->len; i++) {
        const SbxCapabilityRequest *request = requests->pdata[i];
        if (!request->capability || !request->capability->apply)
            sbx_strings_add_printf(kit->warnings, "%s: libsandbox does not give %s, so a launch %s",
                                   request->path, request->type,
                                   request->is_optional ? "skips it" : "is refused");
    }
    g_autoptr(JsonObject) object = json_object_new();
    json_object_set_string_member(object, "reference", reference);
    json_object_set_string_member(object, "name", kit->stem);
    sbx_json_copy_members(object, kit->descriptor, "kind");
    json_object_set_string_member(object, "digest", kit->image ? kit->image->digest : NULL);
    json_object_set_object_member(object, "descriptor", json_object_ref(kit->descriptor));
    sbx_json_set_strings(object, "warnings", sbx_strv(kit->warnings));
    return sbx_json_print_object(object);
}

static JsonObject *resolve(SbxClient *client, const SbxKits *kits, SbxResolveMode mode,
                           SbxCancel *cancel, GError **error)
{
    g_autoptr(SbxLoader) loader = sbx_loader_new_peeking(client, kits, cancel, error);
    g_autoptr(GPtrArray) opened = sbx_kit_list_new();
    for (guint i = 0; loader && i < kits->references->len; i++) {
        const char *reference = kits->references->pdata[i];
        g_autoptr(JsonObject) agent = sbx_data_find("agents.json", reference, "agent", NULL);
        SbxKit *kit = agent ? sbx_built_in_describe(reference, error)
                            : sbx_loader_open(loader, reference, error);
        if (kit)
            g_ptr_array_add(opened, kit);
        if (!kit || !sbx_loader_build(loader, kit, error))
            return NULL;
    }
    g_autoptr(SbxResolution) resolution =
        loader ? sbx_resolve(&(SbxResolveInput){mode, opened, kits->args, kits->rejected}, error)
               : NULL;
    if (!resolution)
        return NULL;
    JsonObject *object = json_object_new();
    sbx_resolution_describe(resolution, object);
    json_object_set_object_member(object, "plan", sbx_plan_save(resolution->plan));
    return object;
}

char *sbx_kits_resolve(SbxClient *client, const SbxKits *kits, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(JsonObject) object = resolve(client, kits, SBX_RESOLVE_COMPOSE, cancel, error);
    return object ? sbx_json_print_object(object) : NULL;
}

char *sbx_kits_describe_grants(SbxClient *client, const SbxKits *kits, SbxCancel *cancel,
                               SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(JsonObject) object = resolve(client, kits, SBX_RESOLVE_REVIEW, cancel, error);
    return object ? sbx_json_print_object(sbx_json_get_object(object, "surface")) : NULL;
}

char *sbx_kits_diff_grants(const char *granted, const char *wanted, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(JsonObject) before = sbx_json_parse(granted ? granted : "", error);
    g_autoptr(JsonObject) after = before ? sbx_json_parse(wanted ? wanted : "", error) : NULL;
    g_autoptr(JsonArray) rows = after ? sbx_surface_diff(before, after) : NULL;
    return rows ? sbx_json_print_array(rows) : NULL;
}

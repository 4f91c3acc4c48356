/* Which requests a sandbox gets. A group is taken whole or not at all. */
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "kit/capabilities/all.h"
#include "kit/resolve.h"

static gboolean is_rejected(const SbxCapabilityRequest *request, const GPtrArray *rejected)
{
    return rejected && (g_strv_contains(sbx_strv(rejected), request->type) ||
                        (request->capability &&
                         g_strv_contains(sbx_strv(rejected), request->capability->name)));
}

static char *judge_type(const SbxCapabilityRequest *request, const SbxResolveInput *input)
{
    if (is_rejected(request, input->rejected))
        return g_strdup(SBX_TYPE_REJECTED);
    if (!request->capability && input->mode != SBX_RESOLVE_REVIEW)
        return g_strdup("that type is unknown");
    return input->mode <= SBX_RESOLVE_CHECK && !request->capability->apply
               ? g_strdup("libsandbox does not support that type")
               : NULL;
}

/* The requests from `first` to `end` are one item's. */
static JsonObject *describe_item(const GPtrArray *requests, guint first, guint end)
{
    const SbxCapabilityRequest *leader = requests->pdata[first];
    JsonObject *record = json_object_new();
    g_autofree char *path = g_strndup(leader->path, strcspn(leader->path, "."));
    json_object_set_string_member(record, "kit", leader->kit->reference);
    json_object_set_string_member(record, "path", path);
    JsonObject *origin = sbx_json_add_object(record, "source");
    json_object_set_string_member(origin, "kit", leader->kit->reference);
    json_object_set_string_member(origin, "path", path);
    sbx_json_copy_members(origin, sbx_json_get_object(leader->item, "source"), "kit path");
    for (guint i = first; i < end; i++) {
        const SbxCapabilityRequest *request = requests->pdata[i];
        json_array_add_string_element(sbx_json_ensure_array(record, "members"), request->path);
        json_array_add_string_element(sbx_json_ensure_array(record, "types"), request->type);
        JsonObject *source = sbx_json_append_object(sbx_json_ensure_array(record, "memberSources"));
        g_autofree char *original =
            g_strconcat(sbx_json_get_string(origin, "path"), request->path + strlen(path), NULL);
        sbx_json_copy_members(source, origin, "kit");
        json_object_set_string_member(source, "path", original);
        sbx_json_copy_members(source, sbx_json_get_object(request->entry, "source"), "kit path");
        if (!request->refusal)
            continue;
        json_array_add_string_element(sbx_json_ensure_array(record, "rejected"), request->path);
        json_array_add_string_element(sbx_json_ensure_array(record, "rejectedTypes"),
                                      request->type);
        json_array_add_string_element(sbx_json_ensure_array(record, "reasons"), request->refusal);
    }
    return record;
}

static gboolean select_item(SbxResolution *resolution, guint first, guint end, GError **error)
{
    const SbxCapabilityRequest *refused = NULL;
    for (guint i = end; i-- > first;)
        if (((SbxCapabilityRequest *)resolution->requests->pdata[i])->refusal)
            refused = resolution->requests->pdata[i];
    g_autofree char *source = refused ? sbx_request_dup_source(refused) : NULL;
    if (refused && !refused->is_optional)
        return sbx_fail(error, SBX_ERROR_REFUSED, "the kit %s requires %s, which is refused: %s",
                        source, refused->type, refused->refusal);
    json_array_add_object_element(
        sbx_json_ensure_array(resolution->selection, refused ? "skipped" : "selected"),
        describe_item(resolution->requests, first, end));
    for (guint i = first; !refused && i < end; i++)
        g_ptr_array_add(resolution->selected, resolution->requests->pdata[i]);
    return TRUE;
}

gboolean sbx_select(SbxResolution *resolution, const SbxResolveInput *input, GError **error)
{
    const GPtrArray *requests = resolution->requests;
    SbxKitHost host = input->host ? *input->host : (SbxKitHost){0};
    host.requests = requests;
    for (guint i = 0; i < requests->len; i++)
        ((SbxCapabilityRequest *)requests->pdata[i])->refusal =
            judge_type(requests->pdata[i], input);
    for (guint i = 0; input->host && i < requests->len; i++) {
        SbxCapabilityRequest *request = requests->pdata[i];
        if (!request->refusal && request->capability->refuse)
            request->refusal = request->capability->refuse(request, &host);
    }
    sbx_agent_context_choose_version(requests);
    sbx_json_add_array(resolution->selection, "selected");
    sbx_json_add_array(resolution->selection, "skipped");
    for (guint first = 0, end = 0; first < requests->len; first = end) {
        while (end < requests->len && ((SbxCapabilityRequest *)requests->pdata[end])->item ==
                                          ((SbxCapabilityRequest *)requests->pdata[first])->item)
            end++;
        if (!select_item(resolution, first, end, error))
            return FALSE;
    }
    return TRUE;
}

/* Checks a descriptor against the specification. */
#include <string.h>

#include "base/text.h"
#include "kit/capability.h"
#include "kit/expand.h"
#include "kit/relations.h"
#include "oci/reference.h"

enum {
    REQUESTS_MAX = 1024,
    MEMBERS_MAX = 64,
};

static gboolean check_form(const SbxCapabilityRequest *request, GError **error)
{
    static const char *const own_keys[] = {"type", "config", "optional", "name", "description"};
    gboolean is_member = request->entry != request->item;
    if (is_member && sbx_json_get(request->entry, "group"))
        return sbx_request_fail(request, NULL, error, "groups cannot be nested");
    if (is_member && (json_object_has_member(request->entry, "optional") ||
                      json_object_has_member(request->entry, "declarationBlocks")))
        return sbx_request_fail(request, NULL, error,
                                "a group's member has no optional or declarationBlocks of its own");
    for (gsize i = 0; is_member && i < G_N_ELEMENTS(own_keys); i++)
        if (json_object_has_member(request->item, own_keys[i]))
            return sbx_request_fail(request, NULL, error, "'%s' cannot stand beside its 'group'",
                                    own_keys[i]);
    return *request->type || sbx_request_fail(request, NULL, error, "the key 'type' is missing");
}

static gboolean check_config(const SbxCapabilityRequest *request, GHashTable *spellings,
                             GError **error)
{
    const SbxCapability *capability = request->capability;
    g_autofree char *path = sbx_path_of_member(request->path, "config");
    if (!capability)
        return TRUE;
    if (!sbx_schema_exists(capability->name) && json_object_has_member(request->entry, "config"))
        return sbx_kit_fail(request->kit, path, error, "%s takes no config", capability->name);
    g_autoptr(JsonObject) none = json_object_new();
    g_autoptr(JsonNode) node =
        json_node_init_object(json_node_alloc(), request->config ? request->config : none);
    return (!sbx_schema_exists(capability->name) ||
            sbx_schema_check(request->kit, capability->name, node, path, spellings, error)) &&
           (!capability->check || sbx_request_has_reference(request) ||
            capability->check(request, error));
}

static void join_block(GHashTable *blocks, char *name, SbxCapabilityRequest *request)
{
    GPtrArray *block = g_hash_table_lookup(blocks, name);
    if (!block)
        g_hash_table_insert(blocks, g_strdup(name), block = g_ptr_array_new());
    g_ptr_array_add(block, request);
    g_free(name);
}

/* A block is the top list, one group, or the items that name the same ID. */
static gboolean check_blocks(const GPtrArray *requests, GError **error)
{
    g_autoptr(GHashTable) blocks =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);
    gboolean is_concrete = TRUE;
    for (guint i = 0; i < requests->len; i++) {
        SbxCapabilityRequest *request = requests->pdata[i];
        const char *id = NULL;
        is_concrete &= !sbx_request_has_reference(request);
        join_block(blocks,
                   request->entry == request->item
                       ? g_strdup("")
                       : g_strndup(request->path, strcspn(request->path, ".")),
                   request);
        for (guint j = 0; (id = sbx_json_string_at(request->item, "declarationBlocks", j)); j++)
            join_block(blocks, g_strconcat("#", id, NULL), request);
    }
    g_autoptr(GList) names = g_list_sort(g_hash_table_get_keys(blocks), (GCompareFunc)strcmp);
    for (GList *name = names; name; name = name->next)
        if (!sbx_requests_check_claims(g_hash_table_lookup(blocks, name->data), TRUE, error))
            return FALSE;
    /* What depends on a group is judged once that has been selected. */
    const GPtrArray *top = is_concrete ? g_hash_table_lookup(blocks, "") : NULL;
    for (guint i = 0; top && top->len == requests->len && i < top->len; i++) {
        const SbxCapabilityRequest *request = top->pdata[i];
        if (request->capability && request->capability->check_among &&
            !request->capability->check_among(request, top, error))
            return FALSE;
    }
    return TRUE;
}

gboolean sbx_kit_validate_requests(const SbxKit *kit, JsonObject *descriptor, GHashTable *spellings,
                                   GError **error)
{
    g_autoptr(GPtrArray) requests = sbx_requests_new();
    sbx_requests_add(requests, kit, descriptor);
    if (requests->len > REQUESTS_MAX)
        return sbx_kit_fail(kit, "capabilities", error, "over the limit of %d", REQUESTS_MAX);
    for (guint i = 0; i < requests->len; i++)
        if (!check_form(requests->pdata[i], error) ||
            !check_config(requests->pdata[i], spellings, error))
            return FALSE;
    return check_blocks(requests, error);
}

static gboolean check_members(const SbxKit *kit, GError **error)
{
    g_autoptr(GPtrArray) seen = sbx_strings_new();
    JsonObject *member = NULL;
    if (sbx_json_count(kit->descriptor, "kits") > MEMBERS_MAX)
        return sbx_kit_fail(kit, "kits", error, "over the limit of %d", MEMBERS_MAX);
    for (guint i = 0; (member = sbx_json_object_at(kit->descriptor, "kits", i)); i++) {
        const char *text = sbx_json_get_string(member, "ref");
        g_autofree char *path = g_strdup_printf("kits[%u].ref", i);
        g_autoptr(SbxReference) reference = sbx_reference_parse(text, NULL);
        if (!sbx_has_reference(text) && (!reference || sbx_reference_is_path(text)))
            return sbx_kit_fail(kit, path, error, "must be a reference to a registry");
        if (!sbx_strings_add_once(seen, reference ? reference->name : text))
            return sbx_kit_fail(kit, path, error, "it is listed twice");
    }
    return seen->len > 0 || !sbx_kit_is(kit, "set") ||
           sbx_kit_fail(kit, "kind", error, "a set needs kits");
}

gboolean sbx_kit_validate(SbxKit *kit, GHashTable *spellings, GError **error)
{
    g_autoptr(JsonNode) root = json_node_init_object(json_node_alloc(), kit->descriptor);
    if (!sbx_schema_check(kit, "descriptor", root, "", spellings, error))
        return FALSE;
    if (!!sbx_json_get(kit->descriptor, "build") + !!sbx_json_get(kit->descriptor, "dockerfile") +
            !!sbx_json_get(kit->descriptor, "kits") >
        1)
        return sbx_kit_fail(kit, "", error, "it can have only one of build, dockerfile and kits");
    g_autoptr(JsonObject) with_sound_references =
        sbx_expand_descriptor(&(SbxExpansion){kit}, error);
    return with_sound_references && sbx_args_validate(kit, error) &&
           sbx_relations_validate(kit, error) && check_members(kit, error) &&
           sbx_kit_validate_requests(kit, kit->descriptor, NULL, error);
}

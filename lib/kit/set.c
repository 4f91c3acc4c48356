/* A set becomes one kit. Its members' requests stay apart, each as a group of its own, so that they
 * are selected and merged when a sandbox is made, just as the members' would be. */
#include <string.h>

#include "base/text.h"
#include "kit/expand.h"
#include "kit/publish.h"
#include "kit/relations.h"
#include "kit/resolve.h"

/* The set's declaration is the only one that an installer will see. */
static gboolean check_restated(const SbxKit *set, const char *outer_name, const SbxKit *member,
                               const char *name, GError **error)
{
    JsonObject *outer = sbx_args_get_declaration(set, outer_name);
    JsonObject *inner = sbx_args_get_declaration(member, name);
    const char *pattern = sbx_json_get_string(inner, "pattern");
    gboolean is_restated =
        (sbx_json_get_bool(inner, "required", FALSE) <=
         sbx_json_get_bool(outer, "required", FALSE)) &&
        (!sbx_json_get(inner, "default") || sbx_json_get(outer, "default")) &&
        (!pattern || g_strcmp0(pattern, sbx_json_get_string(outer, "pattern")) == 0) &&
        (!sbx_json_get(inner, "enum") || sbx_json_get(outer, "enum")) &&
        (!sbx_json_get(inner, "env") ||
         g_strcmp0(sbx_json_get_string(inner, "env"), sbx_json_get_string(outer, "env")) == 0);
    for (guint i = 0; sbx_json_get(inner, "enum") && i < sbx_json_count(outer, "enum"); i++)
        is_restated &= sbx_json_lists(inner, "enum", sbx_json_string_at(outer, "enum", i));
    g_autofree char *path = sbx_path_of_member("args", outer_name);
    return is_restated ||
           sbx_kit_fail(set, path, error,
                        "it must restate required, default, enum, pattern and env of '%s' in %s",
                        name, member->reference);
}

/* `exports` gets NAME=VALUE for the arguments that the set fixes. */
static JsonObject *expand_member(const SbxKit *set, JsonObject *entry, const SbxKit *member,
                                 GPtrArray *exports, GError **error)
{
    g_autoptr(JsonObject) fixed = sbx_json_copy(sbx_json_get_object(entry, "args"));
    g_autoptr(JsonObject) passed = json_object_new();
    g_autoptr(GPtrArray) alone = g_ptr_array_new();
    g_ptr_array_add(alone, (void *)member);
    if (!sbx_args_check_supplied(alone, fixed, error))
        return NULL;
    g_autoptr(GList) given = sbx_json_get(entry, "args")
                                 ? json_object_get_members(sbx_json_get_object(entry, "args"))
                                 : NULL;
    for (GList *name = given; name; name = name->next) {
        g_autofree char *outer = sbx_dup_lone_argument(sbx_json_get_string(fixed, name->data));
        if (outer && !check_restated(set, outer, member, name->data, error))
            return NULL;
        if (outer) {
            sbx_json_copy_members(passed, fixed, name->data);
            json_object_remove_member(fixed, name->data);
        }
    }
    g_autoptr(JsonObject) values =
        sbx_args_bind(member, fixed, SBX_ARGS_CREATE | SBX_ARGS_MAY_LACK, error);
    JsonObject *declared = sbx_json_get_object(member->descriptor, "args");
    g_autoptr(GList) names = values && declared ? json_object_get_members(declared) : NULL;
    for (GList *name = names; name; name = name->next) {
        JsonObject *declaration = sbx_json_get_object(declared, name->data);
        const char *variable = sbx_json_get_string(declaration, "env");
        if (sbx_json_get(passed, name->data))
            sbx_json_copy_members(values, passed, name->data);
        else if (variable && sbx_json_get(values, name->data))
            sbx_strings_add_printf(exports, "%s=%s", variable,
                                   sbx_json_get_string(values, name->data));
        if (sbx_json_get_bool(declaration, "required", FALSE) &&
            !sbx_json_get(values, name->data) &&
            !sbx_kit_fail(set, "kits", error, "%s needs the argument '%s'", member->reference,
                          (char *)name->data))
            return NULL;
    }
    g_autoptr(GHashTable) spellings =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    SbxExpansion with = {member, values, NULL, spellings, .allows_references = TRUE};
    g_autoptr(JsonObject) descriptor = values ? sbx_expand_descriptor(&with, error) : NULL;
    return descriptor && sbx_kit_validate_requests(member, descriptor, spellings, error)
               ? g_steal_pointer(&descriptor)
               : NULL;
}

static void add_items(JsonArray *items, const SbxKit *kit, JsonObject *descriptor, guint position)
{
    JsonObject *given = NULL;
    for (guint i = 0; (given = sbx_json_object_at(descriptor, "capabilities", i)); i++) {
        JsonObject *item = sbx_json_append_object(items);
        g_autofree char *path = sbx_path_of_element("capabilities", i);
        sbx_json_copy_members(item, given, "group source");
        if (!sbx_json_get(item, "source")) {
            json_object_set_string_member(sbx_json_add_object(item, "source"), "kit",
                                          kit->image ? kit->reference : kit->stem);
            json_object_set_string_member(sbx_json_get_object(item, "source"), "path", path);
        }
        for (guint j = 0; j < sbx_json_count(given, "declarationBlocks"); j++)
            sbx_json_add_to_set(item, "declarationBlocks", "%u.%s", position,
                                sbx_json_string_at(given, "declarationBlocks", j));
        if (sbx_json_get(item, "group"))
            continue;
        JsonObject *group = sbx_json_add_object(item, "group");
        sbx_json_add_to_set(item, "declarationBlocks", "%u", position);
        sbx_json_copy_members(group, given, "optional");
        JsonObject *member = sbx_json_append_object(sbx_json_add_array(group, "capabilities"));
        sbx_json_copy_members(member, given, "type name description config");
        sbx_json_copy_members(member, item, "source");
    }
}

static void add_lists(JsonObject *merged, const SbxKit *kit, JsonObject *descriptor)
{
    static const char *const lists[] = {"provides", "requires", "integrates", "conflicts",
                                        "licenses"};
    const char *version = kit->tag ? kit->tag : sbx_json_get_string(descriptor, "version");
    const char *entry = NULL;
    for (gsize list = 0; list < G_N_ELEMENTS(lists); list++)
        for (guint i = 0; (entry = sbx_json_string_at(descriptor, lists[list], i)); i++) {
            gboolean lacks_version = list == 0 && version && !strchr(entry, '@');
            sbx_json_add_to_set(merged, lists[list], "%s%s%s", entry, lacks_version ? "@" : "",
                                lacks_version ? version : "");
        }
}

static void drop_what_is_met(JsonObject *merged, const char *list)
{
    for (guint i = sbx_json_count(merged, list); i-- > 0;) {
        g_auto(SbxRelation) wanted = {0};
        sbx_relation_parse(&wanted, sbx_json_string_at(merged, list, i));
        gboolean is_met = FALSE;
        for (guint j = 0; !is_met && j < sbx_json_count(merged, "provides"); j++) {
            g_auto(SbxRelation) offered = {0};
            sbx_relation_parse(&offered, sbx_json_string_at(merged, "provides", j));
            is_met = g_str_equal(offered.name, wanted.name);
        }
        if (is_met)
            json_array_remove_element(sbx_json_ensure_array(merged, list), i);
    }
}

/* Optional groups wait for their selection. */
static gboolean check_conflicts(const GPtrArray *kits, const GPtrArray *descriptors, GError **error)
{
    g_autoptr(GPtrArray) requests = sbx_requests_new();
    g_autoptr(GPtrArray) certain = g_ptr_array_new();
    for (guint i = 0; i < kits->len; i++)
        sbx_requests_add(requests, kits->pdata[i], descriptors->pdata[i]);
    for (guint i = 0; i < requests->len; i++) {
        SbxCapabilityRequest *request = requests->pdata[i];
        if (!request->is_optional ||
            (request->item == request->entry && !sbx_request_is(request, "agent-context@")))
            g_ptr_array_add(certain, request);
    }
    return sbx_requests_check_claims(certain, FALSE, error);
}

static SbxImageDraft *stack_layers(const GPtrArray *order, const GPtrArray *exports,
                                   JsonObject *descriptor, GError **error)
{
    g_autoptr(GPtrArray) layers = g_ptr_array_new();
    for (guint i = 0; i < order->len; i++)
        if (((SbxKit *)order->pdata[i])->image)
            g_ptr_array_insert(layers, sbx_kit_is(order->pdata[i], "workload") ? 0 : -1,
                               order->pdata[i]);
    g_autoptr(JsonObject) config = sbx_assemble_config(layers, error);
    if (!config)
        return NULL;
    json_object_set_string_member(descriptor, "kind",
                                  sbx_kit_is(layers->pdata[0], "workload") ? "workload" : "mixin");
    for (guint i = 0; i < exports->len; i++)
        json_array_add_string_element(sbx_json_ensure_array(config, "Env"), exports->pdata[i]);
    SbxImageDraft *draft = sbx_image_draft_new(config);
    for (guint i = 0; i < layers->len; i++)
        sbx_image_draft_add_layers(draft, ((SbxKit *)layers->pdata[i])->image, 0);
    return draft;
}

SbxImageDraft *sbx_set_merge(const SbxKit *set, JsonObject *descriptor, const GPtrArray *members,
                             GError **error)
{
    g_autoptr(GPtrArray) kits = g_ptr_array_new();
    g_autoptr(GPtrArray) descriptors =
        g_ptr_array_new_with_free_func((GDestroyNotify)json_object_unref);
    g_autoptr(GPtrArray) exports = sbx_strings_new();
    for (guint i = 0; i < members->len; i++) {
        const SbxKit *member = members->pdata[i];
        JsonObject *entry = sbx_json_object_at(descriptor, "kits", i);
        JsonObject *expanded = expand_member(set, entry, member, exports, error);
        if (!expanded)
            return NULL;
        json_object_set_string_member(entry, "digest", member->image->digest);
        g_ptr_array_add(kits, (void *)member);
        g_ptr_array_add(descriptors, expanded);
    }
    /* Its own declarations come last among equals, and it is no second workload. */
    g_autofree char *last = g_strconcat("~", set->stem, NULL);
    SbxKit own = *set;
    own.reference = last;
    own.descriptor = sbx_json_copy(descriptor);
    json_object_set_string_member(own.descriptor, "kind", "set");
    g_ptr_array_add(kits, &own);
    g_ptr_array_add(descriptors, own.descriptor);
    g_autoptr(GPtrArray) order = sbx_kits_order(kits, descriptors, FALSE, error);
    if (!order || !check_conflicts(kits, descriptors, error))
        return NULL;
    g_autoptr(JsonObject) merged = json_object_new();
    for (guint i = 0, index = 0; i < order->len; i++) {
        g_ptr_array_find(kits, order->pdata[i], &index);
        add_lists(merged, order->pdata[i], descriptors->pdata[index]);
        add_items(sbx_json_ensure_array(merged, "capabilities"), order->pdata[i],
                  descriptors->pdata[index], i);
    }
    drop_what_is_met(merged, "requires");
    drop_what_is_met(merged, "integrates");
    sbx_json_copy_members(descriptor, merged,
                          "provides requires integrates conflicts licenses capabilities");
    return stack_layers(order, exports, descriptor, error);
}

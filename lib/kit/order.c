/* Sorts kits so that each comes after those that it requires. */
#include <string.h>

#include "base/error.h"
#include "kit/relations.h"

typedef struct {
    guint kit;
    char *version;
    gboolean is_open; /* its version is known only once it is built */
} Offer;

typedef struct {
    const GPtrArray *kits;
    const GPtrArray *descriptors;
    GHashTable *offers; /* by name */
    gboolean *follows;  /* [kit * count + its provider] */
    int unbuilt;        /* a workload whose packages are not yet known, or -1 */
    gboolean is_closed;
} Graph;

static void free_offer(void *data)
{
    g_free(((Offer *)data)->version);
    g_free(data);
}

static const SbxKit *get_kit(const Graph *graph, guint index)
{
    return graph->kits->pdata[index];
}

static gboolean add_offer(Graph *graph, guint index, const char *text, gboolean is_open,
                          GError **error)
{
    const SbxKit *kit = get_kit(graph, index);
    g_auto(SbxRelation) relation = {0};
    const char *fault = sbx_relation_parse(&relation, text);
    if (fault)
        return sbx_kit_fail(kit, "provides", error, "'%s': %s", text, fault);
    const Offer *other = g_hash_table_lookup(graph->offers, relation.name);
    if (other)
        return sbx_fail(error, SBX_ERROR_INVALID, "the kits %s and %s both provide '%.*s'",
                        get_kit(graph, other->kit)->reference, kit->reference,
                        (int)strcspn(text, "@"), text);
    const char *fallback =
        kit->tag ? kit->tag : sbx_json_get_string(graph->descriptors->pdata[index], "version");
    Offer offer = {index, g_strdup(relation.version ? relation.version : fallback), is_open};
    g_hash_table_insert(graph->offers, g_strdup(relation.name), g_memdup2(&offer, sizeof offer));
    return TRUE;
}

static gboolean add_offers(Graph *graph, guint index, GError **error)
{
    JsonObject *descriptor = graph->descriptors->pdata[index];
    const char *text = NULL;
    for (guint i = 0; (text = sbx_json_string_at(descriptor, "provides", i)); i++)
        if (!add_offer(graph, index, text, FALSE, error))
            return FALSE;
    JsonObject *stated = sbx_json_get_object(descriptor, "providesFrom");
    g_autoptr(GList) names = stated ? json_object_get_members(stated) : NULL;
    for (GList *name = names; name; name = name->next)
        if (!add_offer(graph, index, name->data, TRUE, error))
            return FALSE;
    return TRUE;
}

static gboolean relate(Graph *graph, guint index, const char *list, const char *text,
                       GError **error)
{
    const char *own = get_kit(graph, index)->reference;
    g_auto(SbxRelation) relation = {0};
    sbx_relation_parse(&relation, text);
    const Offer *offer = g_hash_table_lookup(graph->offers, relation.name);
    Offer assumed = {(guint)graph->unbuilt, NULL, TRUE};
    gboolean is_required = g_str_equal(list, "requires");
    if (!offer && is_required && graph->unbuilt >= 0 && sbx_relation_is_derived(&relation))
        offer = &assumed;
    if (!offer || (offer->kit == index && offer != &assumed))
        return !is_required || !graph->is_closed ||
               sbx_fail(error, SBX_ERROR_INVALID,
                        "the kit %s requires '%s', which no other kit here provides", own, text);
    const char *other = get_kit(graph, offer->kit)->reference;
    if (g_str_equal(list, "conflicts"))
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "the kit %s conflicts with '%s', which %s provides", own, text, other);
    graph->follows[index * graph->kits->len + offer->kit] = offer->kit != index;
    return offer->is_open || sbx_relation_admits(&relation, offer->version) ||
           sbx_fail(error, SBX_ERROR_INVALID, "the kit %s %s '%s', and %s provides %s%s", own,
                    is_required ? "requires" : "integrates with", text, other,
                    offer->version ? "version " : "no version",
                    offer->version ? offer->version : "");
}

static gboolean add_relations(Graph *graph, guint index, GError **error)
{
    static const char *const lists[] = {"conflicts", "requires", "integrates"};
    const char *text = NULL;
    for (gsize list = 0; list < G_N_ELEMENTS(lists); list++)
        for (guint i = 0;
             (text = sbx_json_string_at(graph->descriptors->pdata[index], lists[list], i)); i++)
            if (!relate(graph, index, lists[list], text, error))
                return FALSE;
    return TRUE;
}

static gboolean check_kinds(Graph *graph, GError **error)
{
    const SbxKit *workload = NULL;
    g_autoptr(GString) all = g_string_new(NULL);
    for (guint i = 0; i < graph->kits->len; i++) {
        const SbxKit *kit = get_kit(graph, i);
        for (guint j = 0; j < i; j++)
            if (g_str_equal(kit->identity, get_kit(graph, j)->identity))
                return sbx_fail(error, SBX_ERROR_INVALID, "%s and %s are the same kit",
                                get_kit(graph, j)->reference, kit->reference);
        g_string_append_printf(all, "%s%s", i > 0 ? ", " : "", kit->reference);
        if (!sbx_kit_is(kit, "workload"))
            continue;
        if (workload)
            return sbx_fail(error, SBX_ERROR_INVALID,
                            "a sandbox has one workload, and %s and %s are two",
                            workload->reference, kit->reference);
        workload = kit;
        graph->unbuilt = kit->image ? -1 : (int)i;
    }
    return workload || !graph->is_closed ||
           sbx_fail(error, SBX_ERROR_INVALID,
                    "a sandbox needs a workload, and there is none among: %s", all->str);
}

/* Returns the first of a kit's providers that has no place yet, or -1. */
static int find_awaited(const Graph *graph, guint index, const GPtrArray *order)
{
    for (guint i = 0; i < graph->kits->len; i++)
        if (graph->follows[index * graph->kits->len + i] &&
            !g_ptr_array_find((GPtrArray *)order, get_kit(graph, i), NULL))
            return (int)i;
    return -1;
}

static void explain_cycle(const Graph *graph, guint stuck, const GPtrArray *order, GError **error)
{
    for (guint i = 0; i < graph->kits->len; i++)
        stuck = (guint)find_awaited(graph, stuck, order);
    g_autoptr(GString) cycle = g_string_new(get_kit(graph, stuck)->reference);
    guint at = stuck;
    do {
        at = (guint)find_awaited(graph, at, order);
        g_string_append_printf(cycle, " needs %s", get_kit(graph, at)->reference);
    } while (at != stuck);
    sbx_error_set(error, SBX_ERROR_INVALID, "the kits form a cycle: %s", cycle->str);
}

static GPtrArray *sort(const Graph *graph, GError **error)
{
    g_autoptr(GPtrArray) order = g_ptr_array_new();
    while (order->len < graph->kits->len) {
        const SbxKit *next = NULL;
        guint stuck = 0;
        for (guint i = 0; i < graph->kits->len; i++) {
            const SbxKit *kit = get_kit(graph, i);
            if (g_ptr_array_find(order, kit, NULL))
                continue;
            if (find_awaited(graph, i, order) >= 0)
                stuck = i;
            else if (!next || strcmp(kit->reference, next->reference) < 0)
                next = kit;
        }
        if (!next) {
            explain_cycle(graph, stuck, order, error);
            return NULL;
        }
        g_ptr_array_add(order, (void *)next);
    }
    return g_steal_pointer(&order);
}

GPtrArray *sbx_kits_order(const GPtrArray *kits, const GPtrArray *descriptors, gboolean is_closed,
                          GError **error)
{
    g_autoptr(GHashTable) offers =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_offer);
    g_autofree gboolean *follows = g_new0(gboolean, (gsize)kits->len * kits->len + 1);
    Graph graph = {kits, descriptors, offers, follows, -1, is_closed};
    gboolean is_sound = check_kinds(&graph, error);
    for (guint i = 0; is_sound && i < kits->len; i++)
        is_sound = add_offers(&graph, i, error);
    for (guint i = 0; is_sound && i < kits->len; i++)
        is_sound = add_relations(&graph, i, error);
    return is_sound ? sort(&graph, error) : NULL;
}

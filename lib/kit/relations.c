#include "kit/relations.h"

#include <string.h>

#include "base/text.h"
#include "kit/expand.h"

#define LABEL "[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
#define NAME "((" LABEL "(\\." LABEL ")+|deb|apk)/)?[a-z0-9]([a-z0-9+.-]{0,62}[a-z0-9+])?"
#define OWN_NAMESPACE "com.docker.kit/"

gboolean sbx_version_is_valid(const char *text)
{
    return sbx_text_matches(text, "[0-9]++(\\.[0-9A-Za-z-]++)*+");
}

static int compare_segments(const char *one, const char *other)
{
    if (one[strspn(one, G_CSET_DIGITS)] || other[strspn(other, G_CSET_DIGITS)])
        return strcmp(one, other);
    one += strspn(one, "0");
    other += strspn(other, "0");
    return strlen(one) == strlen(other) ? strcmp(one, other) : strlen(one) < strlen(other) ? -1 : 1;
}

static int compare_versions(const char *one, const char *other)
{
    g_auto(GStrv) ones = g_strsplit(one, ".", -1);
    g_auto(GStrv) others = g_strsplit(other, ".", -1);
    for (gsize i = 0;; i++) {
        if (!ones[i] || !others[i])
            return (ones[i] != NULL) - (others[i] != NULL);
        int order = compare_segments(ones[i], others[i]);
        if (order != 0)
            return order;
    }
}

void sbx_relation_clear(SbxRelation *relation)
{
    g_free(relation->name);
    g_free(relation->version);
    g_strfreev(relation->constraints);
}

static gboolean holds(const char *version, const char *sign, const char *bound)
{
    int order = compare_versions(version, bound);
    return strchr(sign, order < 0 ? '<' : order > 0 ? '>' : '=') != NULL;
}

gboolean sbx_relation_admits(const SbxRelation *relation, const char *version)
{
    for (char **pair = relation->constraints; *pair; pair += 2)
        if (!version || !holds(version, pair[0], pair[1]))
            return FALSE;
    return TRUE;
}

/* Each lower bound against each upper one. "=" is both. */
static gboolean can_be_met(char **constraints)
{
    for (char **low = constraints; *low; low += 2)
        for (char **high = constraints; **low != '<' && *high; high += 2)
            if (**high != '>' && !(holds(high[1], **low == '=' ? ">=" : low[0], low[1]) &&
                                   holds(low[1], **high == '=' ? "<=" : high[0], high[1])))
                return FALSE;
    return TRUE;
}

const char *sbx_relation_parse(SbxRelation *relation, const char *text)
{
    gsize length = strcspn(text, "@ <>=");
    g_autofree char *name = g_strndup(text, length);
    g_autoptr(GStrvBuilder) constraints = g_strv_builder_new();
    g_auto(GStrv) parts = g_strsplit(text[length] == '@' ? "" : text + length, ",", 32);
    gboolean is_sound = TRUE;
    for (char **part = parts; *part; part++) {
        g_strchug(*part);
        g_autofree char *sign = g_strndup(*part, strspn(*part, "<>="));
        const char *bound = g_strstrip(*part + (sign ? strlen(sign) : 0));
        is_sound &= sbx_text_matches(sign, "[<>]=?|=") && sbx_version_is_valid(bound);
        g_strv_builder_add_many(constraints, sign, bound, NULL);
    }
    relation->name = g_strconcat(strchr(name, '/') ? "" : OWN_NAMESPACE, name, NULL);
    relation->version = text[length] == '@' ? g_strdup(text + length + 1) : NULL;
    relation->constraints = g_strv_builder_end(constraints);
    if (!sbx_text_matches(name, NAME))
        return "a name is lower-case letters, digits, '+', '.' and '-', after any reverse-DNS "
               "namespace";
    if (!is_sound || (relation->version && !sbx_version_is_valid(relation->version)))
        return "a version is dotted, as in 1.4.2, and a constraint is >=, >, <=, < or = and a "
               "version";
    return can_be_met(relation->constraints) ? NULL : "no version meets all its constraints";
}

gboolean sbx_relation_is_derived(const SbxRelation *relation)
{
    return g_str_has_prefix(relation->name, "deb/") || g_str_has_prefix(relation->name, "apk/");
}

static const char *find_fault(const SbxKit *kit, const char *list, const char *text)
{
    g_auto(SbxRelation) relation = {0};
    const char *fault = sbx_relation_parse(&relation, text);
    gboolean provides = g_str_has_prefix(list, "provides");
    if (fault)
        return fault;
    if (provides && sbx_relation_is_derived(&relation) && !kit->image)
        return "deb/ and apk/ names are read from the image, and cannot be written";
    if (*relation.constraints && (provides || g_str_equal(list, "conflicts")))
        return "it takes no constraint";
    return relation.version && !g_str_equal(list, "provides") ? "it takes no '@'" : NULL;
}

gboolean sbx_relations_validate(const SbxKit *kit, GError **error)
{
    static const char *const lists[] = {"provides", "requires", "integrates", "conflicts"};
    const char *text = NULL;
    for (gsize list = 0; list < G_N_ELEMENTS(lists); list++) {
        for (guint i = 0; (text = sbx_json_string_at(kit->descriptor, lists[list], i)); i++) {
            const char *fault = sbx_has_reference(text) ? NULL : find_fault(kit, lists[list], text);
            g_autofree char *path = sbx_path_of_element(lists[list], i);
            if (fault)
                return sbx_kit_fail(kit, path, error, "'%s': %s", text, fault);
        }
    }
    JsonObject *stated = sbx_json_get_object(kit->descriptor, "providesFrom");
    g_autoptr(GList) names = stated ? json_object_get_members(stated) : NULL;
    if (stated && (!sbx_kit_is(kit, "workload") || sbx_json_get(kit->descriptor, "kits")))
        return sbx_kit_fail(kit, "providesFrom", error,
                            "only a workload with a recipe can have it");
    for (GList *name = names; name; name = name->next)
        if ((text = find_fault(kit, "providesFrom", name->data)))
            return sbx_kit_fail(kit, "providesFrom", error, "'%s': %s", (char *)name->data, text);
    return TRUE;
}

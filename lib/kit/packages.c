/* What a workload provides by way of its distribution's packages. */
#include <string.h>

#include "kit/publish.h"
#include "kit/relations.h"

#define DPKG_STATUS "/var/lib/dpkg/status"
#define DPKG_LISTS "/var/lib/dpkg/info"
#define APK_STATUS "/lib/apk/db/installed"

enum {
    SYMLINKS_MAX = 40
};

typedef struct {
    const SbxRootfs *rootfs;
    GHashTable *texts;
    JsonObject *versions; /* from a package to its version, or "" if none can be stated */
    GHashTable *owners;   /* from a file's node to its package, or "" if it has several */
    gboolean needs_owners;
} Inventory;

/* Drops the epoch and the packager's revision. A pre-release has no place in our order. */
static char *dup_upstream_version(const char *recorded)
{
    g_autoptr(GRegex) regex =
        g_regex_new("^(?:[0-9]+:)?([0-9]+(?:\\.[0-9]+){0,2})(.*?)(?:-[^-]*)?$", 0, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    g_autofree char *rest =
        g_regex_match(regex, recorded, 0, &match) ? g_match_info_fetch(match, 2) : NULL;
    return rest && !strchr(rest, '~') ? g_match_info_fetch(match, 1) : g_strdup("");
}

static void add_package(Inventory *inventory, const char *package, const char *recorded)
{
    g_autofree char *version = dup_upstream_version(recorded);
    const char *other = sbx_json_get_string(inventory->versions, package);
    json_object_set_string_member(inventory->versions, package,
                                  other && !g_str_equal(other, version) ? "" : version);
}

static void add_file(Inventory *inventory, const char *package, const char *path)
{
    SbxFileNode *node =
        inventory->needs_owners ? sbx_rootfs_find(inventory->rootfs, path, FALSE) : NULL;
    const char *other = node ? g_hash_table_lookup(inventory->owners, node) : NULL;
    if (node)
        g_hash_table_insert(inventory->owners, node,
                            g_strdup(other && !g_str_equal(other, package) ? "" : package));
}

static char **split_file(const Inventory *inventory, const char *path, const char *separator)
{
    const char *text =
        g_hash_table_lookup(inventory->texts, sbx_rootfs_find(inventory->rootfs, path, TRUE));
    return g_strsplit(text ? text : "", separator, -1);
}

static const char *get_field(char **lines, const char *prefix)
{
    for (; *lines; lines++)
        if (g_str_has_prefix(*lines, prefix))
            return *lines + strlen(prefix);
    return "";
}

static void read_dpkg(Inventory *inventory)
{
    g_auto(GStrv) stanzas = split_file(inventory, DPKG_STATUS, "\n\n");
    for (char **stanza = stanzas; *stanza; stanza++) {
        g_auto(GStrv) lines = g_strsplit(*stanza, "\n", -1);
        const char *name = get_field(lines, "Package: ");
        g_autofree char *package = g_strconcat("deb/", name, NULL);
        if (!g_str_has_suffix(get_field(lines, "Status: "), " installed"))
            continue;
        add_package(inventory, package, get_field(lines, "Version: "));
        gboolean is_qualified = g_str_equal(get_field(lines, "Multi-Arch: "), "same");
        g_autofree char *list =
            g_strconcat(DPKG_LISTS "/", name, is_qualified ? ":" : "",
                        is_qualified ? get_field(lines, "Architecture: ") : "", ".list", NULL);
        g_auto(GStrv) paths = split_file(inventory, list, "\n");
        for (char **path = paths; *path; path++)
            add_file(inventory, package, *path);
    }
}

static void read_apk(Inventory *inventory)
{
    g_auto(GStrv) stanzas = split_file(inventory, APK_STATUS, "\n\n");
    for (char **stanza = stanzas; *stanza; stanza++) {
        g_auto(GStrv) lines = g_strsplit(*stanza, "\n", -1);
        g_autofree char *package = g_strconcat("apk/", get_field(lines, "P:"), NULL);
        const char *folder = "";
        add_package(inventory, package, get_field(lines, "V:"));
        for (char **line = lines; *line; line++) {
            folder = g_str_has_prefix(*line, "F:") ? *line + 2 : folder;
            g_autofree char *path = g_str_has_prefix(*line, "R:")
                                        ? g_build_filename("/", folder, *line + 2, NULL)
                                        : NULL;
            if (path)
                add_file(inventory, package, path);
        }
    }
}

/* A symlink that no package owns leads on. */
static const char *find_version(const Inventory *inventory, const char *path)
{
    SbxFileNode *node = sbx_rootfs_find(inventory->rootfs, path, FALSE);
    for (guint links = 0; node && node->type == AE_IFLNK &&
                          !g_hash_table_contains(inventory->owners, node) && links < SYMLINKS_MAX;
         links++) {
        g_autofree char *folder = sbx_file_node_dup_path(node->parent);
        g_autofree char *target =
            g_strconcat(*node->symlink == '/' ? "" : folder, "/", node->symlink, NULL);
        node = sbx_rootfs_find(inventory->rootfs, target, FALSE);
    }
    const char *package =
        node && node->type != AE_IFDIR ? g_hash_table_lookup(inventory->owners, node) : NULL;
    return package ? sbx_json_get_string_or(inventory->versions, package, NULL) : NULL;
}

static gboolean add_provides(const SbxKit *kit, JsonObject *descriptor, const Inventory *inventory,
                             GError **error)
{
    JsonObject *stated = sbx_json_get_object(descriptor, "providesFrom");
    g_autoptr(GList) names = stated ? json_object_get_members(stated) : NULL;
    for (GList *name = names; name; name = name->next) {
        const char *path = sbx_json_get_string(stated, name->data);
        const char *version = find_version(inventory, path);
        if (!version)
            return sbx_kit_fail(kit, "providesFrom", error,
                                "%s belongs to no single package that has a release's version",
                                path);
        g_autofree char *entry = g_strconcat(name->data, "@", version, NULL);
        json_array_add_string_element(sbx_json_ensure_array(descriptor, "provides"), entry);
    }
    json_object_remove_member(descriptor, "providesFrom");
    g_autoptr(GList) packages = json_object_get_members(inventory->versions);
    for (GList *package = packages; package; package = package->next) {
        g_autofree char *entry = g_strconcat(
            package->data, "@", sbx_json_get_string(inventory->versions, package->data), NULL);
        g_auto(SbxRelation) relation = {0};
        if (!sbx_relation_parse(&relation, entry))
            json_array_add_string_element(sbx_json_ensure_array(descriptor, "provides"), entry);
    }
    return TRUE;
}

gboolean sbx_derive_provides(const SbxKit *kit, JsonObject *descriptor, const SbxRootfs *rootfs,
                             GError **error)
{
    gboolean needs_owners = sbx_json_get(descriptor, "providesFrom") != NULL;
    g_autoptr(GPtrArray) nodes = g_ptr_array_new();
    g_ptr_array_add(nodes, sbx_rootfs_find(rootfs, DPKG_STATUS, TRUE));
    g_ptr_array_add(nodes, sbx_rootfs_find(rootfs, APK_STATUS, TRUE));
    const SbxFileNode *lists = needs_owners ? sbx_rootfs_find(rootfs, DPKG_LISTS, TRUE) : NULL;
    g_autoptr(GList) files =
        lists && lists->children ? g_hash_table_get_values(lists->children) : NULL;
    for (GList *file = files; file; file = file->next)
        if (g_str_has_suffix(((SbxFileNode *)file->data)->name, ".list"))
            g_ptr_array_add(nodes, file->data);
    g_autoptr(GHashTable) texts = sbx_rootfs_read_texts(rootfs, nodes, error);
    g_autoptr(JsonObject) versions = json_object_new();
    g_autoptr(GHashTable) owners = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    Inventory inventory = {rootfs, texts, versions, owners, needs_owners};
    if (!texts)
        return FALSE;
    read_dpkg(&inventory);
    read_apk(&inventory);
    return add_provides(kit, descriptor, &inventory, error);
}

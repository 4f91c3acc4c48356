/* Finding a kit's descriptor and recipe among files. */
#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "kit/kit.h"
#include "kit/recipe.h"
#include "oci/reference.h"

#define YAML_NAME "(?i).*\\.ya?ml"
#define DOCKERFILE_NAME "(?i)(.*\\.)?dockerfile"

static char *read_text(const char *path, GError **error)
{
    if (access(path, F_OK) == 0 && !g_file_test(path, G_FILE_TEST_IS_REGULAR)) {
        sbx_error_set(error, SBX_ERROR_INVALID, "%s is not a file", path);
        return NULL;
    }
    g_autofree char *text = sbx_file_read_text(path, SBX_DESCRIPTOR_MAX, error);
    GString *plain = text ? g_string_new(text) : NULL;
    if (plain)
        g_string_replace(plain, "\r\n", "\n", 0);
    return plain ? g_string_free(plain, FALSE) : NULL;
}

char *sbx_kit_read_own_file(const SbxKit *kit, const char *relative, const char *path,
                            GError **error)
{
    g_autofree char *given = g_build_filename(kit->folder, relative, NULL);
    g_autofree char *real = sbx_path_resolve(given);
    g_autoptr(GError) cause = NULL;
    char *text = sbx_path_is_within(real, kit->folder) ? read_text(real, &cause) : NULL;
    if (!text)
        sbx_kit_fail(kit, path, error, "%s",
                     cause ? cause->message : "it leads out of the kit's folder");
    return text;
}

static gboolean has_descriptor(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    gboolean is_yaml = sbx_text_matches(name, YAML_NAME);
    g_autofree char *text =
        is_yaml || sbx_text_matches(name, DOCKERFILE_NAME) ? read_text(path, NULL) : NULL;
    g_autofree char *block = text && !is_yaml ? sbx_recipe_dup_descriptor(text, &(guint){0}) : NULL;
    return text && (is_yaml ? strstr(text, "schemaVersion") != NULL : block != NULL);
}

static char *find_descriptor(const char *folder, const char *stem, GError **error)
{
    g_auto(GStrv) names = sbx_dir_list(folder, error);
    g_autofree char *own = g_strconcat(stem, ".yaml", NULL);
    const char *const usual[] = {own, "kit.yaml", "spec.yaml"};
    for (gsize i = 0; names && i < G_N_ELEMENTS(usual); i++)
        if (g_strv_contains((const char *const *)names, usual[i]))
            return g_build_filename(folder, usual[i], NULL);
    g_autoptr(GPtrArray) found = sbx_strings_new();
    for (char **name = names; name && *name; name++)
        if (has_descriptor(folder, *name))
            sbx_strings_add(found, *name, NULL);
    if (found->len == 1)
        return g_build_filename(folder, found->pdata[0], NULL);
    if (names)
        sbx_error_set(error, SBX_ERROR_INVALID, "%s has %s", folder,
                      found->len > 0 ? "several descriptors; name one's file"
                                     : "no descriptor, such as kit.yaml");
    return NULL;
}

/* A bare descriptor can be judged without the files that it names. */
static gboolean find_recipe(SbxKit *kit, const char *file, gboolean is_bare, GError **error)
{
    const char *named = sbx_json_get_string(kit->descriptor, "dockerfile");
    g_autofree char *base = g_path_get_basename(file);
    g_autofree char *companion = g_strdup_printf(
        "%.*s.dockerfile", (int)(strrchr(base, '.') ? strrchr(base, '.') - base : NAME_MAX), base);
    g_autofree char *path = g_build_filename(kit->folder, named ? named : companion, NULL);
    kit->recipe = g_strdup(sbx_json_get_string(kit->descriptor, "build"));
    if (kit->recipe || kit->legacy || sbx_json_get(kit->descriptor, "kits") ||
        (access(path, F_OK) < 0 && (is_bare || !named)))
        return TRUE;
    kit->recipe = sbx_kit_read_own_file(kit, named ? named : companion, "dockerfile", error);
    return kit->recipe != NULL;
}

static gboolean read_comment(SbxKit *kit, const char *text, const char *block, guint line,
                             GError **error)
{
    static const char *const others[] = {"build", "dockerfile", "kits"};
    if (!sbx_kit_decode(kit, block, line, error))
        return FALSE;
    for (gsize i = 0; i < G_N_ELEMENTS(others); i++)
        if (sbx_json_get(kit->descriptor, others[i]))
            return sbx_kit_fail(kit, others[i], error, "this file is the recipe already");
    kit->recipe = g_strdup(text);
    return TRUE;
}

SbxKit *sbx_kit_read(const char *path, GError **error)
{
    g_autoptr(SbxKit) kit = sbx_kit_new(path);
    gboolean is_bare = !g_file_test(path, G_FILE_TEST_IS_DIR);
    g_free(kit->name);
    kit->name = is_bare ? g_strdup(path) : find_descriptor(path, kit->stem, error);
    g_autofree char *text = kit->name ? read_text(kit->name, error) : NULL;
    if (!text)
        return NULL;
    g_autofree char *folder = g_path_get_dirname(kit->name);
    kit->folder = sbx_path_resolve(folder);
    guint line = 0;
    g_autofree char *block =
        sbx_text_matches(kit->name, YAML_NAME) ? NULL : sbx_recipe_dup_descriptor(text, &line);
    gboolean is_read =
        block ? read_comment(kit, text, block, line, error)
              : sbx_kit_decode(kit, text, 1, error) && find_recipe(kit, kit->name, is_bare, error);
    return is_read ? g_steal_pointer(&kit) : NULL;
}

#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "oci/reference.h"
#include "state/kit-reference.h"

char *sbx_kit_normalize_reference(const char *reference, GError **error)
{
    if (!sbx_check_given(reference, "the kit", error) || !reference)
        return NULL;
    if (sbx_reference_is_path(reference)) {
        g_autofree char *path = sbx_path_resolve(reference);
        if (g_utf8_validate(path, -1, NULL))
            return g_steal_pointer(&path);
    }
    g_autoptr(SbxReference) parsed = sbx_reference_parse(reference, error);
    if (parsed && parsed->tag && parsed->digest)
        return g_strdup_printf("%s/%s:%s@%s", parsed->registry, parsed->repository, parsed->tag,
                               parsed->digest);
    return parsed ? g_strdup(parsed->name) : NULL;
}

char *sbx_kit_dup_identity(const char *reference)
{
    g_autoptr(SbxReference) parsed =
        sbx_reference_is_path(reference) ? NULL : sbx_reference_parse(reference, NULL);
    return parsed ? g_strconcat(parsed->registry, "/", parsed->repository, NULL)
                  : sbx_path_resolve(reference);
}

char *sbx_kit_dup_stem(const char *reference)
{
    g_autofree char *identity = sbx_kit_dup_identity(reference);
    g_autofree char *base = g_path_get_basename(identity);
    if (sbx_text_matches(base, "(?i)(spec|kit)\\.ya?ml|dockerfile")) {
        g_autofree char *folder = g_path_get_dirname(identity);
        g_free(base);
        base = g_path_get_basename(folder);
    } else if (sbx_text_matches(base, "(?i).+\\.(ya?ml|json|dockerfile)")) {
        *strrchr(base, '.') = '\0';
    }
    return g_strcanon(g_steal_pointer(&base), G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-", '-');
}

#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "config/json.h"
#include "state/kit-list.h"
#include "state/kit-reference.h"
#include "state/variables.h"

enum {
    KITS_MAX = 64,
    ARGUMENT_MAX = 64 << 10,
    SECRET_MAX = 500 << 10,
};

SbxKits *sbx_kits_new(void)
{
    SbxKits *kits = g_atomic_rc_box_new0(SbxKits);
    *kits = (SbxKits){
        sbx_strings_new(), json_object_new(), sbx_strings_new(),
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_bytes_unref)};
    return kits;
}

static void clear_kits(void *data)
{
    SbxKits *kits = data;
    sbx_kits_set_consent_handler(kits, NULL, NULL, NULL);
    g_ptr_array_unref(kits->references);
    json_object_unref(kits->args);
    g_ptr_array_unref(kits->rejected);
    g_hash_table_unref(kits->secrets);
}

void sbx_kits_free(SbxKits *kits)
{
    if (kits)
        g_atomic_rc_box_release_full(kits, clear_kits);
}

bool sbx_kits_add(SbxKits *kits, const char *reference, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    gboolean is_here = reference && access(reference, F_OK) == 0;
    g_autofree char *normal =
        is_here ? g_strdup(reference) : sbx_kit_normalize_reference(reference, error);
    if (normal && kits->references->len == KITS_MAX)
        return sbx_fail(error, SBX_ERROR_LIMIT, "over the limit of %d kits", KITS_MAX);
    if (normal && !g_utf8_validate(reference, -1, NULL))
        return sbx_fail(error, SBX_ERROR_INVALID, "the kit's path is not UTF-8");
    if (normal)
        sbx_strings_add_once(kits->references, reference);
    return normal != NULL;
}

static gboolean check_argument(const char *name, const char *value, GError **error)
{
    if (!sbx_text_matches(name, "([A-Za-z0-9._-]+\\.)?[A-Za-z_][A-Za-z0-9_]*"))
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "a kit's argument is NAME or KIT.NAME, of letters, digits and '_'");
    return (value && strlen(value) <= ARGUMENT_MAX && g_utf8_validate(value, -1, NULL)) ||
           sbx_fail(error, SBX_ERROR_INVALID, "the argument '%s' needs UTF-8 text of up to %d KiB",
                    name, ARGUMENT_MAX >> 10);
}

bool sbx_kits_set_arg(SbxKits *kits, const char *name, const char *value, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (!check_argument(name, value, error))
        return false;
    json_object_set_string_member(kits->args, name, value);
    return true;
}

bool sbx_kits_read_args_file(SbxKits *kits, const char *path, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(GPtrArray) lines = sbx_strings_new();
    g_autoptr(JsonObject) args = sbx_json_copy(kits->args);
    if (!sbx_variables_read_file(lines, path, error))
        return false;
    for (guint i = 0; i < lines->len; i++) {
        g_auto(GStrv) sides = g_strsplit(lines->pdata[i], "=", 2);
        if (!check_argument(sides[0], sides[1], error))
            return sbx_fail_prefix(error, "%s", path);
        json_object_set_string_member(args, sides[0], sides[1]);
    }
    json_object_unref(kits->args);
    kits->args = g_steal_pointer(&args);
    return true;
}

bool sbx_kits_set_build_secret(SbxKits *kits, const char *id, const void *value, size_t size,
                               SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (!sbx_text_matches(id, "[A-Za-z_][A-Za-z0-9_]{0,127}") || !value || size > SECRET_MAX)
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "a build secret has an ID of letters, digits and '_', and up to %d KiB",
                        SECRET_MAX >> 10);
    g_hash_table_insert(kits->secrets, g_strdup(id), g_bytes_new(value, size));
    return true;
}

gboolean sbx_check_pull(SbxPull pull, GError **error)
{
    if (pull != SBX_PULL_MISSING && pull != SBX_PULL_ALWAYS && pull != SBX_PULL_NEVER)
        return sbx_fail(error, SBX_ERROR_INVALID, "unknown way to pull: %d", pull);
    return TRUE;
}

bool sbx_kits_set_pull(SbxKits *kits, SbxPull pull, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (!sbx_check_pull(pull, error))
        return false;
    kits->pull = pull;
    return true;
}

void sbx_kits_set_consent_handler(SbxKits *kits, SbxConsentFunc handler, void *user_data,
                                  SbxDestroyFunc destroy)
{
    if (kits->destroy_consent_data)
        kits->destroy_consent_data(kits->consent_data);
    kits->consent = handler;
    kits->consent_data = user_data;
    kits->destroy_consent_data = destroy;
}

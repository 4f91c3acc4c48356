/* Finds the files of a tar file that hold a secret's value. */
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "oci/tar.h"
#include "programs/secret-helper/secret-helper.h"
#include "secret/secret.h"

enum {
    /* A shorter value would be found by chance. */
    VALUE_MIN = 8,
    FOUND_MAX = 10000,
};

typedef struct {
    GPtrArray *values;
    GByteArray *window;
    gboolean is_found;
    GPtrArray *paths;
} Search;

static GPtrArray *list_values(const SbxSecret *secret)
{
    GPtrArray *values = sbx_strings_new();
    g_autoptr(JsonObject) tokens =
        secret->kind == SBX_SECRET_SIGN_IN ? sbx_json_parse(secret->value, NULL) : NULL;
    g_autoptr(GList) names = tokens ? json_object_get_members(tokens) : NULL;
    for (GList *name = names; name; name = name->next)
        if (sbx_text_matches(name->data, "(?i)(access|refresh|id)_?token"))
            sbx_strings_add(values, sbx_json_get_string(tokens, name->data), NULL);
    g_auto(GStrv) words =
        g_strsplit(secret->value, secret->kind == SBX_SECRET_AWS ? " " : "\n", -1);
    sbx_strings_add_all(values, (const char *const *)words);
    for (guint i = values->len; i-- > 0;)
        if (strlen(values->pdata[i]) < VALUE_MIN)
            g_ptr_array_remove_index(values, i);
    return values;
}

static gboolean search_piece(const void *piece, gsize size, void *data, GError **error)
{
    Search *search = data;
    GByteArray *window = g_byte_array_append(search->window, piece, (guint)size);
    guint longest = 0;
    for (const char *const *value = sbx_strv(search->values); *value; value++) {
        search->is_found |= memmem(window->data, window->len, *value, strlen(*value)) != NULL;
        longest = MAX(longest, (guint)strlen(*value));
    }
    g_byte_array_remove_range(window, 0, window->len - MIN(window->len, longest));
    return TRUE;
}

static gboolean search_entry(const SbxTarEntry *entry, void *data, GError **error)
{
    Search *search = data;
    search->is_found = FALSE;
    g_byte_array_set_size(search->window, 0);
    if (!sbx_tar_entry_copy(entry, search_piece, search, error))
        return FALSE;
    if (search->is_found)
        sbx_strings_add(search->paths, entry->path, NULL);
    return search->paths->len <= FOUND_MAX ||
           sbx_fail(error, SBX_ERROR_LIMIT, "over %d files hold it", FOUND_MAX);
}

GPtrArray *sbx_search_tar(const char *tar, const SbxSecret *secret, GError **error)
{
    g_autoptr(GPtrArray) values = list_values(secret);
    g_autoptr(GByteArray) window = g_byte_array_new();
    g_autoptr(GPtrArray) paths = sbx_strings_new();
    return sbx_tar_read(tar, search_entry, &(Search){values, window, FALSE, paths}, NULL,
                        sbx_wait_unlimited(NULL), error)
               ? g_steal_pointer(&paths)
               : NULL;
}

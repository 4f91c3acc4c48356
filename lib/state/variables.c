#include "state/variables.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"

enum {
    VARIABLES_MAX = 4096
};

static gboolean put(GPtrArray *variables, const char *entry)
{
    gsize prefix = strcspn(entry, "=") + 1;
    for (guint i = 0; i < variables->len; i++) {
        char **old = (char **)&variables->pdata[i];
        if (strncmp(*old, entry, prefix) != 0)
            continue;
        gboolean changed = !g_str_equal(*old, entry);
        g_free(*old);
        *old = g_strdup(entry);
        return changed;
    }
    sbx_strings_add(variables, entry, NULL);
    return TRUE;
}

gboolean sbx_variables_merge(GPtrArray *variables, const GPtrArray *later)
{
    gboolean changed = FALSE;
    for (guint i = 0; i < later->len; i++)
        changed |= put(variables, later->pdata[i]);
    return changed;
}

gboolean sbx_variables_set(GPtrArray *variables, const char *name, const char *value,
                           GError **error)
{
    if (!sbx_check_given(name, "the variable's name", error))
        return FALSE;
    if (!sbx_text_check_variable_name(name, error))
        return FALSE;
    value = value ? value : g_getenv(name);
    if (!value)
        return TRUE;
    g_autofree char *entry = g_strconcat(name, "=", value, NULL);
    if (strlen(entry) >= SBX_STRING_MAX)
        return sbx_fail(error, SBX_ERROR_LIMIT, "the variable %s is over the limit of %zu KiB",
                        name, SBX_STRING_MAX >> 10);
    if (variables->len >= VARIABLES_MAX)
        return sbx_fail(error, SBX_ERROR_LIMIT, "over the limit of %d variables", VARIABLES_MAX);
    if (!g_utf8_validate(value, -1, NULL))
        return sbx_fail(error, SBX_ERROR_INVALID, "the value of %s is not UTF-8", name);
    put(variables, entry);
    return TRUE;
}

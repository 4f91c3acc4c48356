#include "policy/environment.h"

#include <string.h>

#include "config/data.h"

struct SbxEnvironmentFilter {
    GRegex *host_only;
    GRegex *harmless;
    GRegex *secret_name;
    GRegex *secret_value;
};

static GRegex *compile(JsonObject *table, const char *key)
{
    g_autoptr(GPtrArray) choices = sbx_json_dup_strings(table, key);
    g_autofree char *pattern = g_strjoinv("|", (char **)choices->pdata);
    return g_regex_new(pattern, G_REGEX_CASELESS | G_REGEX_RAW, 0, NULL);
}

SbxEnvironmentFilter *sbx_environment_filter_new(void)
{
    g_autoptr(JsonObject) table = sbx_data_find("protections.json", "variables", "table", NULL);
    SbxEnvironmentFilter *filter = g_new(SbxEnvironmentFilter, 1);
    *filter = (SbxEnvironmentFilter){compile(table, "host_only"), compile(table, "harmless"),
                                     compile(table, "secret_name"), compile(table, "secret_value")};
    return filter;
}

void sbx_environment_filter_free(SbxEnvironmentFilter *filter)
{
    g_regex_unref(filter->host_only);
    g_regex_unref(filter->harmless);
    g_regex_unref(filter->secret_name);
    g_regex_unref(filter->secret_value);
    g_free(filter);
}

SbxVariableKind sbx_environment_classify(const SbxEnvironmentFilter *filter, const char *entry)
{
    g_autofree char *name = g_strndup(entry, strcspn(entry, "="));
    if (g_regex_match(filter->host_only, name, 0, NULL))
        return SBX_VARIABLE_HOST_ONLY;
    if (g_regex_match(filter->harmless, name, 0, NULL))
        return SBX_VARIABLE_ORDINARY;
    return g_regex_match(filter->secret_name, name, 0, NULL) ||
                   g_regex_match(filter->secret_value, entry + strlen(name), 0, NULL)
               ? SBX_VARIABLE_SECRET
               : SBX_VARIABLE_ORDINARY;
}

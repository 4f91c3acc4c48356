/* Compares two permission surfaces, to find what needs the user's consent again. */
#include <string.h>

#include "base/text.h"
#include "kit/resolve.h"

static const struct {
    const char *key;
    const char *category;
} categories[] = {
    {"networkInstallAllow", "network.install.allow"},
    {"networkRuntimeAllow", "network.runtime.allow"},
    {"networkInstallHTTPAllow", "network.install.http.allow"},
    {"networkRuntimeHTTPAllow", "network.runtime.http.allow"},
    {"networkInstallDeny", "network.install.deny-removed"},
    {"networkRuntimeDeny", "network.runtime.deny-removed"},
    {"networkInstallHTTPDeny", "network.install.http.deny-removed"},
    {"networkRuntimeHTTPDeny", "network.runtime.http.deny-removed"},
    {"credentialsInstall", "credentials.install"},
    {"credentialsRuntime", "credentials.runtime"},
    {"credentialHosts", "credentials.host"},
    {"sshAgent", "ssh-agent"},
    {"storagePaths", "storage"},
    {"hostMountPaths", "host-mount"},
    {"skillsPaths", "skills"},
    {"skillsWritePaths", "skills.write"},
    {"ports", "ports"},
    {"hostPorts", "host-ports"},
    {"usb", "usb"},
    {"services", "services"},
};

/* `entry` is "METHOD HOST/PATH". */
static char *dup_host(const char *entry)
{
    const char *host = entry + strcspn(entry, " ");
    host += *host != '\0';
    return g_strndup(host, strcspn(host, "/"));
}

static gboolean covers_request(JsonObject *surface, const char *key, const char *entry)
{
    g_autofree char *host = dup_host(entry);
    int method = (int)strcspn(entry, " ");
    g_autofree char *any_path = g_strdup_printf("%.*s %s/**", method, entry, host);
    g_autofree char *any_method = g_strconcat("ANY", entry + method, NULL);
    g_autofree char *anything = g_strdup_printf("ANY %s/**", host);
    return sbx_json_lists(surface, key, any_path) || sbx_json_lists(surface, key, any_method) ||
           sbx_json_lists(surface, key, anything);
}

static gboolean covers(JsonObject *surface, const char *key, const char *entry)
{
    g_autofree char *phase = g_strndup(entry, strcspn(entry, " "));
    g_autofree char *any_port = g_strndup(entry, strcspn(entry, ":"));
    return sbx_json_lists(surface, key, entry) ||
           (sbx_text_is_one_of(key, "networkInstallAllow networkRuntimeAllow") &&
            sbx_json_lists(surface, key, any_port)) ||
           (strstr(key, "HTTP") && covers_request(surface, key, entry)) ||
           (g_str_equal(key, "sshAgent") && sbx_json_lists(surface, key, phase));
}

/* A whole host is told of once, and not again for its requests. */
static gboolean is_told_by_host(JsonObject *has, JsonObject *lacks, const char *key,
                                const char *entry)
{
    g_autoptr(GString) host_key = g_string_new(key);
    g_autofree char *host = dup_host(entry);
    return g_string_replace(host_key, "HTTP", "", 1) > 0 &&
           sbx_json_lists(has, host_key->str, host) && !sbx_json_lists(lacks, host_key->str, host);
}

static void add_row(JsonArray *rows, const char *category, const char *detail)
{
    JsonObject *row = sbx_json_append_object(rows);
    json_object_set_string_member(row, "category", category);
    json_object_set_string_member(row, "detail", detail);
}

JsonArray *sbx_surface_diff(JsonObject *granted, JsonObject *wanted)
{
    JsonArray *rows = json_array_new();
    for (gsize i = 0; i < G_N_ELEMENTS(categories); i++) {
        const char *key = categories[i].key;
        JsonObject *has = g_str_has_suffix(key, "Deny") ? granted : wanted;
        JsonObject *lacks = has == granted ? wanted : granted;
        const char *entry = NULL;
        for (guint j = 0; (entry = sbx_json_string_at(has, key, j)); j++)
            if (!covers(lacks, key, entry) && !is_told_by_host(has, lacks, key, entry))
                add_row(rows, categories[i].category, entry);
    }
    if (sbx_json_get_bool(wanted, "privileged", FALSE) &&
        !sbx_json_get_bool(granted, "privileged", FALSE))
        add_row(rows, "privileged", "all of root's powers inside");
    return rows;
}

#include "net/roots.h"

#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/host.h"

#define BUNDLE_MAX ((gsize)16 << 20)

char *sbx_system_roots_find(GError **error)
{
    static const char *const places[] = {
        "/etc/ssl/certs/ca-certificates.crt",                /* Debian and Arch */
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Fedora */
        "/etc/pki/tls/certs/ca-bundle.crt",
        "/etc/ssl/ca-bundle.pem", /* openSUSE */
        "/etc/ssl/cert.pem",
    };
    for (gsize i = 0; i < G_N_ELEMENTS(places); i++)
        if (access(places[i], R_OK) == 0)
            return sbx_path_resolve(places[i]);
    sbx_host_fail_missing("this host has no CA bundle, so no server's TLS is trusted",
                          "ca-certificates", error);
    return NULL;
}

char *sbx_extra_roots_read(const SbxSettings *settings)
{
    static const char last_line[] = "-----END CERTIFICATE-----";
    const char *path = sbx_settings_get(settings, SBX_SETTING_CA_FILE);
    g_autofree char *text = *path ? sbx_file_read_text(path, SBX_CA_FILE_MAX, NULL) : NULL;
    GString *roots = g_string_new(NULL);
    for (const char *next = text, *end;
         next && (next = strstr(next, "-----BEGIN CERTIFICATE-----")) &&
         (end = strstr(next + 1, "\n-----"));
         next = end)
        if (g_str_has_prefix(end + 1, last_line))
            g_string_append_printf(roots, "%.*s%s\n", (int)(end + 1 - next), next, last_line);
    g_string_replace(roots, "\r", "", 0);
    return g_string_free(roots, FALSE);
}

char *sbx_roots_read(const SbxSettings *settings)
{
    g_autofree char *extra = sbx_extra_roots_read(settings);
    g_autofree char *path = sbx_system_roots_find(NULL);
    g_autofree char *system = path ? sbx_file_read(path, BUNDLE_MAX, NULL, NULL) : NULL;
    return g_strconcat(extra, system, NULL);
}

/* Makes the HTTPS request that refreshes a token. */
#include <string.h>

#include "net/fetch.h"
#include "programs/secret-helper/secret-helper.h"
#include "secret/secret.h"

char *sbx_post(const char *host, const char *path, const char *type, const char *body, long *status,
               GError **error)
{
    g_autofree char *url = g_strconcat("https://", host, path, NULL);
    g_autofree char *type_line = g_strconcat("Content-Type: ", type, NULL);
    g_autoptr(GBytes) bytes = g_bytes_new_static(body, strlen(body));
    SbxFetch fetch = {"POST", url, (const char *[]){type_line, "Accept: application/json", NULL},
                      bytes, SBX_SECRET_MAX};
    g_autoptr(SbxFetcher) fetcher = sbx_fetcher_new(sbx_secret_helper_settings, error);
    g_auto(SbxResponse) answer = {0};
    SbxWait wait = sbx_settings_wait(sbx_secret_helper_settings, SBX_SETTING_TIMEOUT_SECRET, NULL);
    if (!fetcher || !sbx_fetch(fetcher, &fetch, &answer, wait, error))
        return NULL;
    *status = answer.status;
    return g_strdup(answer.body->str);
}

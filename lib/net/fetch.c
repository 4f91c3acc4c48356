#include "net/fetch.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/trace.h"
#include "config/upstream-proxy.h"
#include "net/libcurl.h"
#include "net/roots.h"

#include <string.h>

enum {
    CANCEL_CHECK_MS = 50,
    CONNECT_SECONDS = 30,
    STALL_SECONDS = 60,
};

struct SbxFetcher {
    const SbxSettings *settings;
    CURLM *multi;
    int roots; /* a file in memory, or -1 for libcurl's own choice */
};

typedef struct curl_slist Lines;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CURL, curl_easy_cleanup)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Lines, curl_slist_free_all)

typedef struct {
    CURL *curl;
    const SbxFetch *fetch;
    SbxResponse *answer;
    GError **error;
} Transfer;

SbxFetcher *sbx_fetcher_new(const SbxSettings *settings, GError **error)
{
    if (!sbx_lazy_load(&sbx_libcurl, error))
        return NULL;
    /* libcurl takes one file in place of the system's roots, so that file must include them. */
    g_autofree char *roots =
        *sbx_settings_get(settings, SBX_SETTING_CA_FILE) ? sbx_roots_read(settings) : NULL;
    int file = roots ? sbx_fd_from_data(roots, strlen(roots), error) : -1;
    if (roots && file < 0)
        return NULL;
    return g_memdup2(&(SbxFetcher){settings, curl_multi_init(), file}, sizeof(SbxFetcher));
}

void sbx_fetcher_free(SbxFetcher *fetcher)
{
    curl_multi_cleanup(fetcher->multi);
    sbx_fd_close(&fetcher->roots);
    g_free(fetcher);
}

void sbx_response_clear(SbxResponse *answer)
{
    if (answer->body)
        g_string_free(answer->body, TRUE);
    g_free(answer->location);
    g_free(answer->challenge);
    g_free(answer->wanted);
    *answer = (SbxResponse){0};
}

static size_t take_piece(char *piece, size_t unit, size_t size, void *data)
{
    Transfer *transfer = data;
    const SbxFetch *fetch = transfer->fetch;
    long status = 0;
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
    if (fetch->take && status / 100 == 2)
        return fetch->take(status, piece, size, fetch->data, transfer->error) ? size : 0;
    if (g_string_append_len(transfer->answer->body, piece, (gssize)size)->len <= fetch->answer_max)
        return size;
    sbx_error_set(transfer->error, SBX_ERROR_LIMIT, "the answer is over the limit of %zu KiB",
                  fetch->answer_max >> 10);
    return 0;
}

/* Returns what the handle borrows. */
static Lines *choose_route(CURL *curl, const SbxFetcher *fetcher, const SbxEndpoint *server)
{
    const SbxSettings *settings = fetcher->settings;
    g_autoptr(GArray) connect_to =
        sbx_connect_to_parse(sbx_settings_get(settings, SBX_SETTING_CONNECT_TO), NULL);
    const SbxEndpoint *route = sbx_connect_to_find(connect_to, server);
    const char *upstream =
        route || sbx_endpoint_is_loopback(server)
            ? NULL
            : sbx_upstream_proxy_choose(sbx_settings_get(settings, SBX_SETTING_PROXY),
                                        sbx_settings_get(settings, SBX_SETTING_NO_PROXY), server);
    g_autofree char *target = route ? sbx_endpoint_print(route) : NULL;
    g_autofree char *line = g_strconcat("::", target, NULL);
    Lines *detour = route ? curl_slist_append(NULL, line) : NULL;
    curl_easy_setopt(curl, CURLOPT_CONNECT_TO, detour);
    curl_easy_setopt(curl, CURLOPT_PROXY, upstream ? upstream : "");
    curl_easy_setopt(curl, CURLOPT_NOPROXY, "");
    if (fetcher->roots >= 0) {
        SbxFdLink roots = sbx_fd_link(fetcher->roots);
        curl_easy_setopt(curl, CURLOPT_CAINFO, roots.path);
        curl_easy_setopt(curl, CURLOPT_PROXY_CAINFO, roots.path);
    }
    return detour;
}

static Lines *describe_request(CURL *curl, const SbxFetch *fetch)
{
    Lines *headers = curl_slist_append(NULL, "Expect:");
    for (const char *const *line = fetch->headers; line && *line; line++)
        headers = curl_slist_append(headers, *line);
    curl_easy_setopt(curl, CURLOPT_URL, fetch->url);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "libsandbox");
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, fetch->may_stall ? 0L : (long)STALL_SECONDS);
    curl_easy_setopt(curl, CURLOPT_NOBODY, (long)g_str_equal(fetch->method, "HEAD"));
    if (fetch->body) {
        gsize size = 0;
        const char *data = g_bytes_get_data(fetch->body, &size);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)size);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, data ? data : "");
    }
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, fetch->method);
    return headers;
}

static gboolean run(SbxFetcher *fetcher, Transfer *transfer, CURLcode *result, SbxWait wait)
{
    int running = 0;
    while (curl_multi_perform(fetcher->multi, &running) == CURLM_OK && running > 0) {
        curl_off_t sent = 0;
        curl_easy_getinfo(transfer->curl, CURLINFO_SIZE_UPLOAD_T, &sent);
        if (transfer->fetch->sent)
            transfer->fetch->sent((guint64)sent, transfer->fetch->data);
        if (!sbx_wait_check(wait, transfer->error))
            return FALSE;
        curl_multi_poll(fetcher->multi, NULL, 0, CANCEL_CHECK_MS, NULL);
    }
    const CURLMsg *end = curl_multi_info_read(fetcher->multi, &(int){0});
    *result = end ? end->data.result : CURLE_FAILED_INIT;
    return !*transfer->error;
}

static char *dup_header(CURL *curl, const char *name)
{
    struct curl_header *header = NULL;
    return curl_easy_header(curl, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK
               ? g_strdup(header->value)
               : NULL;
}

/* A list may come in several fields. */
static char *dup_joined_header(CURL *curl, const char *name)
{
    GString *list = g_string_new(NULL);
    struct curl_header *header = NULL;
    for (size_t i = 0; curl_easy_header(curl, name, i, CURLH_HEADER, -1, &header) == CURLHE_OK; i++)
        g_string_append_printf(list, "%s%s", i > 0 ? ", " : "", header->value);
    return g_string_free(list, FALSE);
}

static void read_answer(CURL *curl, const char *url, SbxResponse *answer)
{
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &answer->status);
    answer->challenge = dup_joined_header(curl, "WWW-Authenticate");
    g_autofree char *location = dup_header(curl, "Location");
    /* A signed URL must stay as it is spelled. */
    if (location && g_uri_peek_scheme(location))
        answer->location = g_steal_pointer(&location);
    else if (location)
        answer->location = g_uri_resolve_relative(url, location, G_URI_FLAGS_ENCODED, NULL);
}

static gboolean find_server(const char *url, SbxEndpoint *server, GError **error)
{
    g_autofree char *scheme = NULL;
    g_autofree char *host = NULL;
    int port = -1;
    if (!g_uri_split_network(url, G_URI_FLAGS_ENCODED, &scheme, &host, &port, NULL))
        return sbx_fail(error, SBX_ERROR_FAILED, "the server named a malformed URL");
    port = port > 0 ? port : g_str_equal(scheme, "http") ? 80 : 443;
    return sbx_endpoint_init(server, host, (guint16)port, error);
}

gboolean sbx_fetch(SbxFetcher *fetcher, const SbxFetch *fetch, SbxResponse *answer, SbxWait wait,
                   GError **error)
{
    SbxEndpoint server;
    sbx_response_clear(answer);
    answer->body = g_string_new(NULL);
    if (!find_server(fetch->url, &server, error))
        return FALSE;
    g_autoptr(CURL) curl = curl_easy_init();
    g_autoptr(Lines) detour = choose_route(curl, fetcher, &server);
    g_autoptr(Lines) headers = describe_request(curl, fetch);
    Transfer transfer = {curl, fetch, answer, error};
    char detail[CURL_ERROR_SIZE] = "";
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_piece);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
    CURLcode result = CURLE_OK;
    curl_multi_add_handle(fetcher->multi, curl);
    gboolean has_ended = run(fetcher, &transfer, &result, wait);
    read_answer(curl, fetch->url, answer);
    answer->wanted = fetch->wanted_header ? dup_header(curl, fetch->wanted_header) : NULL;
    curl_multi_remove_handle(fetcher->multi, curl);
    sbx_trace("%s to %s:%u: status %ld, %s", fetch->method, server.host, server.port,
              answer->status, has_ended ? curl_easy_strerror(result) : "given up");
    if (!has_ended || result == CURLE_OK)
        return has_ended;
    gboolean is_lasting = result == CURLE_PEER_FAILED_VERIFICATION ||
                          result == CURLE_SSL_CACERT_BADFILE || result == CURLE_URL_MALFORMAT ||
                          result == CURLE_UNSUPPORTED_PROTOCOL;
    return sbx_fail(error, is_lasting ? SBX_ERROR_FAILED : SBX_ERROR_PROTOCOL, "%s: %s",
                    server.host, *detail ? detail : curl_easy_strerror(result));
}

#include "oci/registry.h"

#include <string.h>

#include "base/endpoint.h"
#include "base/error.h"
#include "base/text.h"
#include "oci/login.h"

enum {
    REDIRECTS_MAX = 10,
    FIRST_PAUSE_MS = 200,
};

struct SbxRegistry {
    const SbxReference *reference;
    const SbxStoreTask *job;
    gboolean pushes;
    SbxFetcher *fetcher;
    char *origin; /* SCHEME://HOST[:PORT]/ */
    gboolean may_be_plain;
    gboolean has_answered;
    gboolean has_looked_for_login;
    SbxLogin login;
    GError *login_problem; /* told only if the registry then refuses */
    char *authorization;
};

static gboolean may_be_plain(const char *registry, const SbxSettings *settings)
{
    SbxEndpoint server;
    g_autofree char *listed =
        g_ascii_strdown(sbx_settings_get(settings, SBX_SETTING_PLAIN_REGISTRIES), -1);
    g_auto(GStrv) plain = sbx_text_split_list(listed);
    return g_strv_contains((const char *const *)plain, registry) ||
           (sbx_endpoint_parse(&server, registry, NULL) && sbx_endpoint_is_loopback(&server));
}

static void set_origin(SbxRegistry *registry, const char *scheme)
{
    const char *host = registry->reference->registry;
    g_free(registry->origin);
    registry->origin =
        g_strconcat(scheme, "://", g_str_equal(host, SBX_DEFAULT_REGISTRY) ? "registry-1." : "",
                    host, "/", NULL);
}

SbxRegistry *sbx_registry_new(const SbxReference *reference, gboolean pushes,
                              const SbxStoreTask *job, GError **error)
{
    SbxRegistry registry = {reference, job, pushes, sbx_fetcher_new(job->settings, error),
                            .may_be_plain = may_be_plain(reference->registry, job->settings)};
    if (!registry.fetcher)
        return NULL;
    set_origin(&registry, "https");
    return g_memdup2(&registry, sizeof registry);
}

void sbx_registry_free(SbxRegistry *registry)
{
    sbx_fetcher_free(registry->fetcher);
    sbx_login_clear(&registry->login);
    g_clear_error(&registry->login_problem);
    g_free(registry->origin);
    g_free(registry->authorization);
    g_free(registry);
}

gboolean sbx_registry_pause(guint tries, SbxWait wait, GError **error)
{
    sbx_wait_poll(sbx_wait_for(wait.cancel, (guint64)FIRST_PAUSE_MS << (tries - 1)), NULL, 0, NULL);
    return sbx_wait_check(wait, error);
}

static gboolean check_url(const SbxRegistry *registry, const char *url, GError **error)
{
    const char *scheme = g_uri_peek_scheme(url);
    return g_strcmp0(scheme, "https") == 0 ||
           (g_strcmp0(scheme, "http") == 0 && registry->may_be_plain) ||
           sbx_fail(error, SBX_ERROR_FAILED, "%s points to a URL that is not HTTPS",
                    registry->reference->registry);
}

static gboolean is_own_url(const SbxRegistry *registry, const char *url)
{
    return g_ascii_strncasecmp(url, registry->origin, strlen(registry->origin)) == 0;
}

/* The sign-in goes to the registry alone, and not to where it redirects. */
static gboolean follow(SbxRegistry *registry, SbxFetch fetch, SbxResponse *answer, gboolean *is_own,
                       GError **error)
{
    g_autofree char *url = g_strdup(fetch.url);
    const char *const *given = fetch.headers;
    for (guint hops = 0; hops <= REDIRECTS_MAX; hops++) {
        g_autoptr(GPtrArray) headers = sbx_strings_new();
        sbx_strings_add_all(headers, given);
        *is_own = is_own_url(registry, url);
        if (*is_own && registry->authorization)
            sbx_strings_add_printf(headers, "Authorization: %s", registry->authorization);
        fetch.url = url;
        fetch.headers = sbx_strv(headers);
        if (!check_url(registry, url, error) ||
            !sbx_fetch(registry->fetcher, &fetch, answer, registry->job->wait, error))
            return FALSE;
        if (answer->status / 100 != 3 || !answer->location)
            return TRUE;
        g_free(url);
        url = g_steal_pointer(&answer->location);
    }
    return sbx_fail(error, SBX_ERROR_FAILED, "the registry redirects more than %d times",
                    REDIRECTS_MAX);
}

static char *dup_parameter(const char *challenge, const char *name)
{
    g_autofree char *pattern = g_strdup_printf("[ ,]%s=(?|\"([^\"]*)\"|([^, ]*))", name);
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_CASELESS | G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    return g_regex_match(regex, challenge, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
}

static void add_field(GString *form, const char *name, const char *value)
{
    if (value)
        g_string_append_uri_escaped(
            g_string_append(g_string_append(form, form->len > 0 ? "&" : ""), name), value, NULL,
            FALSE);
}

/* Leaves the status of a refusal in `answer`. */
static gboolean fetch_token(SbxRegistry *registry, const char *challenge, SbxResponse *answer,
                            GError **error)
{
    const SbxLogin *login = &registry->login;
    g_autofree char *realm = dup_parameter(challenge, "realm");
    g_autofree char *service = dup_parameter(challenge, "service");
    g_autofree char *scope = g_strconcat("repository:", registry->reference->repository,
                                         registry->pushes ? ":pull,push" : ":pull", NULL);
    g_autoptr(GString) form = g_string_new(NULL);
    add_field(form, "service=", service);
    add_field(form, "scope=", scope);
    if (!check_url(registry, realm ? realm : "", error) || !realm)
        return FALSE;
    g_autofree char *url = g_strconcat(realm, strchr(realm, '?') ? "&" : "?", form->str, NULL);
    g_autofree char *header =
        login->basic ? g_strconcat("Authorization: Basic ", login->basic, NULL) : NULL;
    add_field(form, "grant_type=refresh_token&client_id=libsandbox&refresh_token=",
              login->identity_token);
    g_autoptr(GBytes) body = g_bytes_new(form->str, form->len);
    SbxFetch fetch =
        login->identity_token ? (SbxFetch){"POST", realm, .body = body} : (SbxFetch){"GET", url};
    fetch.headers = (const char *[]){login->identity_token ? NULL : header, NULL};
    fetch.answer_max = SBX_DOCUMENT_MAX;
    if (!sbx_fetch(registry->fetcher, &fetch, answer, registry->job->wait, error))
        return FALSE;
    g_autoptr(JsonObject) grant = sbx_json_parse(answer->body->str, NULL);
    const char *token =
        sbx_json_get_string_or(grant, "token", sbx_json_get_string(grant, "access_token"));
    if (answer->status == 200 && sbx_text_matches(token, "[!-~]++"))
        registry->authorization = g_strconcat("Bearer ", token, NULL);
    else if (answer->status / 100 == 2)
        return sbx_fail(error, SBX_ERROR_FAILED, "the registry's sign-in gave no token");
    return TRUE;
}

static gboolean sign_in(SbxRegistry *registry, SbxResponse *answer, GError **error)
{
    if (!registry->has_looked_for_login)
        sbx_login_find(&registry->login, registry->reference->registry, registry->job->wait,
                       &registry->login_problem);
    registry->has_looked_for_login = TRUE;
    g_clear_pointer(&registry->authorization, g_free);
    /* It may offer several schemes. */
    const char *bearer = answer->challenge ? strcasestr(answer->challenge, "Bearer ") : NULL;
    if (bearer && strcasestr(bearer, "realm="))
        return fetch_token(registry, bearer, answer, error);
    if (registry->login.basic)
        registry->authorization = g_strconcat("Basic ", registry->login.basic, NULL);
    return TRUE;
}

static gboolean try_once(SbxRegistry *registry, SbxFetch fetch, SbxResponse *answer, GError **error)
{
    g_autofree char *url = g_uri_peek_scheme(fetch.url)
                               ? g_strdup(fetch.url)
                               : g_strconcat(registry->origin, "v2/",
                                             registry->reference->repository, "/", fetch.url, NULL);
    gboolean is_own = FALSE;
    fetch.url = url;
    if (!follow(registry, fetch, answer, &is_own, error))
        return FALSE;
    registry->has_answered = TRUE;
    if (answer->status != 401 || !is_own)
        return TRUE;
    return sign_in(registry, answer, error) &&
           (!registry->authorization || follow(registry, fetch, answer, &is_own, error));
}

static gboolean explain(const SbxRegistry *registry, const SbxResponse *answer, GError **error)
{
    const char *host = registry->reference->registry;
    g_autoptr(JsonObject) body = sbx_json_parse(answer->body->str, NULL);
    const char *said = sbx_json_get_string_or(sbx_json_object_at(body, "errors", 0), "message", "");
    gboolean is_refusal = answer->status == 401 || answer->status == 403;
    gboolean has_login = registry->login.basic || registry->login.identity_token;
    g_autofree char *advice =
        !is_refusal ? g_strdup("")
        : registry->login_problem
            ? g_strconcat("; ", registry->login_problem->message, NULL)
            : g_strconcat(has_login ? "; it refused your login" : "; check the name, or sign in",
                          " with: docker login ", host, NULL);
    return sbx_fail(error, answer->status == 404 ? SBX_ERROR_NOT_FOUND : SBX_ERROR_FAILED,
                    "%s answered %ld%s%.200s%s", host, answer->status, *said ? ": " : "", said,
                    advice);
}

gboolean sbx_registry_request(SbxRegistry *registry, SbxFetch fetch, SbxResponse *answer,
                              GError **error)
{
    fetch.answer_max = SBX_DOCUMENT_MAX;
    for (guint tries = 1;; tries++) {
        g_autoptr(GError) cause = NULL;
        gboolean has_answer = try_once(registry, fetch, answer, &cause);
        if (has_answer && answer->status / 100 == 2)
            return TRUE;
        gboolean is_broken = sbx_error_is(cause, SBX_ERROR_PROTOCOL);
        if (is_broken && registry->may_be_plain && !registry->has_answered && tries == 1) {
            set_origin(registry, "http");
            continue;
        }
        gboolean may_pass =
            has_answer ? answer->status == 408 || answer->status == 429 || answer->status / 100 == 5
                       : is_broken && !(fetch.take && answer->status / 100 == 2);
        if (may_pass && tries < SBX_REGISTRY_TRIES) {
            if (!sbx_registry_pause(tries, registry->job->wait, error))
                return FALSE;
        } else if (has_answer) {
            return explain(registry, answer, error);
        } else {
            g_propagate_error(error, g_steal_pointer(&cause));
            return FALSE;
        }
    }
}

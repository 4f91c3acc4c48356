#include "secret/service.h"

#include "base/error.h"
#include "base/text.h"
#include "config/data.h"

static GPtrArray *dup_list(JsonObject *entry, const char *name, const char *fallback)
{
    GPtrArray *list = sbx_json_dup_strings(entry, name);
    if (!list)
        sbx_strings_add(list = sbx_strings_new(), fallback, NULL);
    return list;
}

static SbxSignIn *read_sign_in(JsonObject *entry)
{
    JsonObject *exchange = sbx_json_get_object(entry, "exchange");
    SbxSignIn sign_in = {
        .host = sbx_json_get_string_or(entry, "host", ""),
        .path = sbx_json_get_string_or(entry, "path", "/"),
        .access = sbx_json_get_string_or(entry, "access", "oat-" SBX_STAND_IN),
        .refresh = sbx_json_get_string_or(entry, "refresh", "ort-" SBX_STAND_IN),
        .token_prefix = sbx_json_get_string(entry, "token_prefix"),
        .can_refresh = sbx_json_get_string_or(entry, "host", NULL) &&
                       !sbx_json_get_bool(entry, "cannot_refresh", FALSE),
        .variables = dup_list(entry, "variables", NULL),
        .gives = dup_list(entry, "gives", NULL),
        .hosts = sbx_json_dup_strings(entry, "hosts"),
        .keeps_key = sbx_json_get_bool(entry, "keeps_key", FALSE),
        .is_busy = sbx_json_get_bool(entry, "is_busy", FALSE),
        .clients = sbx_json_get_string(entry, "clients"),
        .stays_own = sbx_json_get_bool(entry, "stays_own", FALSE),
        .needs_scope = sbx_json_get_string(entry, "needs_scope"),
        .exchange_host = sbx_json_get_string(exchange, "host"),
        .exchange_path = sbx_json_get_string(exchange, "path"),
        .exchanged_key = sbx_json_get_string(exchange, "key"),
    };
    return g_memdup2(&sign_in, sizeof sign_in);
}

static SbxService read_service(const char *name, JsonObject *entry)
{
    JsonObject *oauth = sbx_json_get_object(entry, "oauth");
    return (SbxService){
        .name = name,
        .variables = dup_list(entry, "variables", NULL),
        .hosts = dup_list(entry, "hosts", NULL),
        .headers = dup_list(entry, "headers", "authorization"),
        .in_query = sbx_json_get_bool(entry, "query", FALSE),
        .signs = sbx_json_get_bool(entry, "signs", FALSE),
        .git_user = sbx_json_get_string(entry, "git_user"),
        .sign_in = oauth ? read_sign_in(oauth) : NULL,
    };
}

static void *read_table(void *unused)
{
    static JsonObject *table;
    table = sbx_json_parse(sbx_data_get_text("services.json"), NULL);
    g_autoptr(GList) names = json_object_get_members(table);
    SbxService *services = g_new0(SbxService, g_list_length(names) + 1);
    SbxService *service = services;
    for (GList *name = names; name; name = name->next)
        *service++ = read_service(name->data, sbx_json_get_object(table, name->data));
    return services;
}

const SbxService *sbx_service_define(const char *name, JsonObject *oauth)
{
    static GMutex lock;
    static GHashTable *defined;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    g_autoptr(JsonObject) entry = json_object_new();
    json_object_set_string_member(entry, "name", name);
    if (oauth)
        sbx_json_copy_members(sbx_json_add_object(entry, "oauth"), oauth,
                              "host path access refresh");
    g_autofree char *key = sbx_json_print_sorted(entry);
    defined = defined ? defined : g_hash_table_new(g_str_hash, g_str_equal);
    SbxService *service = g_hash_table_lookup(defined, key);
    if (!service) {
        service = g_new(SbxService, 1);
        *service = read_service(sbx_json_get_string(entry, "name"), entry);
        service->definition = g_steal_pointer(&entry);
        g_hash_table_insert(defined, g_steal_pointer(&key), service);
    }
    return service;
}

gboolean sbx_service_name_is_valid(const char *name)
{
    return sbx_text_matches(name, "[a-z0-9]([a-z0-9-]{0,62}[a-z0-9])?");
}

JsonObject *sbx_sign_in_describe(const SbxSignIn *sign_in)
{
    JsonObject *object = json_object_new();
    json_object_set_string_member(object, "host", sign_in->host);
    json_object_set_string_member(object, "path", sign_in->path);
    json_object_set_string_member(object, "access", sign_in->access);
    json_object_set_string_member(object, "refresh", sign_in->refresh);
    return object;
}

const SbxService *sbx_services_list(void)
{
    static GOnce once = G_ONCE_INIT;
    return g_once(&once, read_table, NULL);
}

const SbxService *sbx_service_find(const char *name, GError **error)
{
    g_autoptr(GString) known = g_string_new(NULL);
    for (const SbxService *service = sbx_services_list(); service->name; service++) {
        if (g_ascii_strcasecmp(service->name, name) == 0)
            return service;
        g_string_append_printf(known, "%s%s", known->len > 0 ? ", " : "", service->name);
    }
    /* The name is not quoted, since it may be a secret that was typed in the wrong place. */
    sbx_error_set(error, SBX_ERROR_INVALID,
                  "unknown service (known: %s); any other takes a custom secret", known->str);
    return NULL;
}

const SbxService *sbx_service_find_by_token_host(const char *host, const char *client)
{
    for (const SbxService *service = sbx_services_list(); service->name; service++) {
        const SbxSignIn *sign_in = service->sign_in;
        if (sign_in && g_str_equal(sign_in->host, host) &&
            (!client || !sign_in->clients || sbx_text_matches(client, sign_in->clients)))
            return service;
    }
    return NULL;
}

const SbxService *sbx_service_find_by_exchange(const char *host, const char *path)
{
    for (const SbxService *service = sbx_services_list(); service->name; service++)
        if (service->sign_in && g_strcmp0(service->sign_in->exchange_host, host) == 0 &&
            g_ascii_strcasecmp(service->sign_in->exchange_path, path) == 0)
            return service;
    return NULL;
}

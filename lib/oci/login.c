#include "oci/login.h"

#include <string.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/paths.h"
#include "base/text.h"
#include "config/json.h"
#include "ipc/child.h"
#include "oci/reference.h"

/* What `docker login` calls its default registry. */
#define DEFAULT_SERVER "https://index." SBX_DEFAULT_REGISTRY "/v1/"

enum {
    HELPER_OUTPUT_MAX = 1 << 20
};

void sbx_login_clear(SbxLogin *login)
{
    g_clear_pointer(&login->basic, g_free);
    g_clear_pointer(&login->identity_token, g_free);
}

/* Keys may be URLs. */
static JsonNode *find_member(JsonObject *table, const char *registry)
{
    g_autoptr(GList) keys = table ? json_object_get_members(table) : NULL;
    for (GList *key = keys; key; key = key->next) {
        const char *start = strstr(key->data, "://") ? strstr(key->data, "://") + 3 : key->data;
        g_autofree char *host = g_ascii_strdown(start, (gssize)strcspn(start, "/"));
        if (g_str_equal(host, registry) || (g_str_equal(registry, SBX_DEFAULT_REGISTRY) &&
                                            g_str_equal(host, "index." SBX_DEFAULT_REGISTRY)))
            return json_object_get_member(table, key->data);
    }
    return NULL;
}

static void set_password(SbxLogin *login, const char *user, const char *password)
{
    g_autofree char *pair = user && password ? g_strconcat(user, ":", password, NULL) : NULL;
    if (pair && g_str_equal(user, "<token>"))
        login->identity_token = g_strdup(password);
    else if (pair && *password)
        login->basic = g_base64_encode((guchar *)pair, strlen(pair));
}

/* On the caller's PATH, as Docker does: cloud SDKs keep theirs in their own folders. */
static char *find_helper(const char *name)
{
    g_auto(GStrv) folders =
        g_strsplit(g_getenv("PATH") ? g_getenv("PATH") : SBX_SYSTEM_PATH, ":", -1);
    for (char **folder = folders; *folder; folder++) {
        g_autofree char *path = g_build_filename(*folder, name, NULL);
        if (**folder == '/' && !strchr(name, '/') && access(path, X_OK) == 0)
            return g_steal_pointer(&path);
    }
    return NULL;
}

static void keep_line(const char *line, void *text)
{
    if (((GString *)text)->len < HELPER_OUTPUT_MAX)
        g_string_append(text, line);
}

static gboolean ask_helper(SbxLogin *login, const char *suffix, const char *registry, SbxWait wait,
                           GError **error)
{
    g_autofree char *name = g_strconcat("docker-credential-", suffix, NULL);
    g_autofree char *program = find_helper(name);
    if (!program)
        return sbx_fail(error, SBX_ERROR_HOST,
                        "Docker's config.json names %s, which is not on PATH", name);
    const char *server = g_str_equal(registry, SBX_DEFAULT_REGISTRY) ? DEFAULT_SERVER : registry;
    g_autoptr(SbxLaunch) launch = sbx_launch_new(program);
    g_auto(GStrv) own = g_get_environ();
    g_ptr_array_set_size(launch->environment, 0);
    sbx_strings_add_all(launch->environment, (const char *const *)own);
    sbx_strings_add(launch->argv, "get", NULL);
    int input = sbx_fd_from_data(server, strlen(server), error);
    if (input < 0)
        return FALSE;
    sbx_launch_take_stdio(launch, STDIN_FILENO, input);
    g_autoptr(GString) output = g_string_new(NULL);
    /* Its own error would quote the output, which may hold the password. */
    gboolean has_run = sbx_launch_run(launch, name, keep_line, output, wait, NULL);
    char *start = strchr(output->str, '{');
    char *end = strrchr(output->str, '}');
    g_autofree char *text =
        start && end > start ? g_strndup(start, (gsize)(end + 1 - start)) : NULL;
    g_autoptr(JsonObject) answer = has_run && text ? sbx_json_parse(text, NULL) : NULL;
    set_password(login, sbx_json_get_string(answer, "Username"),
                 sbx_json_get_string(answer, "Secret"));
    return answer || strstr(output->str, "not found") ||
           (sbx_wait_check(wait, error) &&
            sbx_fail(error, SBX_ERROR_FAILED, "%s failed; to see why, run: echo %s | %s get", name,
                     server, name));
}

gboolean sbx_login_find(SbxLogin *login, const char *registry, SbxWait wait, GError **error)
{
    g_autofree char *home = sbx_find_user_home();
    const char *folder = g_getenv("DOCKER_CONFIG");
    g_autofree char *path = folder && *folder ? g_build_filename(folder, "config.json", NULL)
                                              : g_build_filename(home, ".docker/config.json", NULL);
    if (access(path, F_OK) < 0)
        return TRUE;
    g_autoptr(JsonObject) config = sbx_json_read(path, NULL);
    if (!config)
        return sbx_fail(error, SBX_ERROR_INVALID, "%s cannot be read as JSON", path);
    JsonNode *stored = find_member(sbx_json_get_object(config, "auths"), registry);
    JsonObject *entry =
        stored && JSON_NODE_HOLDS_OBJECT(stored) ? json_node_get_object(stored) : NULL;
    JsonNode *own = find_member(sbx_json_get_object(config, "credHelpers"), registry);
    const char *helper = own && json_node_get_value_type(own) == G_TYPE_STRING
                             ? json_node_get_string(own)
                             : sbx_json_get_string_or(config, "credsStore", "");
    if (*helper && !ask_helper(login, helper, registry, wait, error))
        return FALSE;
    if (login->basic || login->identity_token)
        return TRUE;
    login->identity_token = g_strdup(sbx_json_get_string_or(entry, "identitytoken", NULL));
    if (sbx_text_matches(sbx_json_get_string(entry, "auth"), "[A-Za-z0-9+/=]+"))
        login->basic = g_strdup(sbx_json_get_string(entry, "auth"));
    else if (!login->identity_token)
        set_password(login, sbx_json_get_string(entry, "username"),
                     sbx_json_get_string(entry, "password"));
    return TRUE;
}

#include "config/settings.h"

#include <string.h>

#include "base/endpoint.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "config/upstream-proxy.h"

enum {
    FORMAT_VERSION = 1,
    LOCK_TIMEOUT_MS = 10000,
    VALUE_MAX = 65536,
    CONNECTIONS_MAX = 65536,
    AUDIT_MAX_MIB = 4096,
    HISTORY_MAX_MIB = 1 << 30,
};

typedef gboolean (*Parser)(const char *text, guint64 *number, GError **error);

static gboolean is_auto(const char *text)
{
    return g_ascii_strcasecmp(text, "auto") == 0;
}

static gboolean parse_switch(const char *text, guint64 *number, GError **error)
{
    *number = g_ascii_strcasecmp(text, "true") == 0;
    return *number || g_ascii_strcasecmp(text, "false") == 0 ||
           sbx_fail(error, SBX_ERROR_INVALID, "'%s' is not true or false", text);
}

static gboolean parse_mirror(const char *text, guint64 *number, GError **error)
{
    if (is_auto(text) || g_regex_match_simple("^https?://[!-~]+\\z", text, 0, 0))
        return TRUE;
    return sbx_fail(error, SBX_ERROR_INVALID, "'%s' is not auto or an http(s) URL", text);
}

static gboolean parse_routes(const char *text, guint64 *number, GError **error)
{
    g_autoptr(GArray) connect_to = sbx_connect_to_parse(text, error);
    return connect_to != NULL;
}

static gboolean parse_cpus(const char *text, guint64 *number, GError **error)
{
    if (is_auto(text))
        return TRUE;
    if (!g_ascii_string_to_unsigned(text, 10, 0, G_MAXUINT64, number, NULL))
        return sbx_fail(error, SBX_ERROR_INVALID, "'%s' is not auto or a whole number", text);
    return sbx_check_cpus(*number, error);
}

static gboolean parse_memory(const char *text, guint64 *number, GError **error)
{
    return is_auto(text) ||
           (sbx_size_parse(text, number, error) && sbx_check_memory_mib(*number, error));
}

static gboolean parse_disk(const char *text, guint64 *number, GError **error)
{
    return sbx_size_parse(text, number, error) && sbx_check_disk_mib(*number, error);
}

static gboolean parse_timeout(const char *text, guint64 *number, GError **error)
{
    if (!sbx_duration_parse(text, number, error))
        return FALSE;
    return (*number > 0 && *number <= (guint64)24 * 3600 * 1000) ||
           sbx_fail(error, SBX_ERROR_INVALID, "a timeout must be from 1ms to 24h");
}

static gboolean parse_accel(const char *text, guint64 *number, GError **error)
{
    if (g_regex_match_simple("^(auto|kvm|tcg)\\z", text, G_REGEX_CASELESS, 0))
        return TRUE;
    return sbx_fail(error, SBX_ERROR_INVALID, "'%s' is not auto, kvm or tcg", text);
}

static gboolean parse_store(const char *text, guint64 *number, GError **error)
{
    return g_regex_match_simple("^(auto|keyring|file)\\z", text, G_REGEX_CASELESS, 0) ||
           sbx_fail(error, SBX_ERROR_INVALID, "'%s' is not auto, keyring or file", text);
}

static gboolean parse_access(const char *text, guint64 *number, GError **error)
{
    static const char *const modes[] = {"off", "readonly", "readwrite"};
    for (*number = 0; *number < G_N_ELEMENTS(modes); ++*number)
        if (g_ascii_strcasecmp(text, modes[*number]) == 0)
            return TRUE;
    return sbx_fail(error, SBX_ERROR_INVALID, "'%s' is not off, readonly or readwrite", text);
}

static gboolean parse_audit_size(const char *text, guint64 *number, GError **error)
{
    return sbx_size_parse(text, number, error) &&
           ((*number >= 1 && *number <= AUDIT_MAX_MIB) ||
            sbx_fail(error, SBX_ERROR_INVALID, "it must be from 1m to 4g"));
}

static gboolean parse_history_size(const char *text, guint64 *number, GError **error)
{
    return sbx_size_parse(text, number, error) &&
           ((*number >= 1 && *number <= HISTORY_MAX_MIB) ||
            sbx_fail(error, SBX_ERROR_INVALID, "it must be from 1m to 1024t"));
}

static gboolean parse_age(const char *text, guint64 *number, GError **error)
{
    return sbx_duration_parse(text, number, error) &&
           ((*number >= 1000 && *number <= (guint64)87600 * 3600 * 1000) ||
            sbx_fail(error, SBX_ERROR_INVALID, "it must be from 1s to 87600h"));
}

static gboolean parse_path(const char *text, guint64 *number, GError **error)
{
    return !*text || g_path_is_absolute(text) ||
           sbx_fail(error, SBX_ERROR_INVALID, "'%s' is not an absolute path", text);
}

static gboolean parse_connections(const char *text, guint64 *number, GError **error)
{
    return g_ascii_string_to_unsigned(text, 10, 1, CONNECTIONS_MAX, number, NULL) ||
           sbx_fail(error, SBX_ERROR_INVALID, "'%s' is not a number from 1 to %d", text,
                    CONNECTIONS_MAX);
}

static gboolean parse_mode(const char *text, guint64 *number, GError **error)
{
    *number = g_ascii_strcasecmp(text, "ask") == 0;
    return *number || g_ascii_strcasecmp(text, "strict") == 0 ||
           sbx_fail(error, SBX_ERROR_INVALID, "'%s' is not strict or ask", text);
}

static gboolean parse_line(const char *text, guint64 *number, GError **error)
{
    return !g_regex_match_simple("\\p{Cc}", text, 0, 0) ||
           sbx_fail(error, SBX_ERROR_INVALID, "it holds a control character");
}

static gboolean is_proxy_word(const char *text)
{
    return g_ascii_strcasecmp(text, "system") == 0 || g_ascii_strcasecmp(text, "direct") == 0;
}

static gboolean parse_proxy(const char *text, guint64 *number, GError **error)
{
    g_autoptr(SbxUpstreamProxy) upstream =
        is_proxy_word(text) ? NULL : sbx_upstream_proxy_parse(text, error);
    return upstream || is_proxy_word(text);
}

static const struct {
    const char *key;
    const char *fallback;
    Parser parse;
    const char *description;
} table[SBX_SETTING_COUNT] = {
    [SBX_SETTING_AUDIT_SIZE] = {"audit.max_size", "32m", parse_audit_size,
                                "What a sandbox may add to its audit record in a day"},
    [SBX_SETTING_BLOCK_PIPES] = {"files.block_pipes", "true", parse_switch,
                                 "Keep a process sandbox from writing to the host's named pipes"},
    [SBX_SETTING_HISTORY] = {"history.enabled", "true", parse_switch,
                             "Keep what sandboxes change, for diff and undo"},
    [SBX_SETTING_HISTORY_AGE] = {"history.max_age", "720h", parse_age,
                                 "How long a run stays in the history"},
    [SBX_SETTING_HISTORY_SIZE] = {"history.max_size", "10g", parse_history_size,
                                  "Size of the history, and so the most that one run may change"},
    [SBX_SETTING_IMAGE_BASE] = {"image.base", "debian:13", parse_line,
                                "Where the built-in images are made on a host without mmdebstrap"},
    [SBX_SETTING_IMAGE_SECURITY_MIRROR] =
        {"image.security_mirror", "auto", parse_mirror,
         "Mirror of Debian's security updates; auto goes with image.mirror"},
    [SBX_SETTING_IMAGE_MIRROR] = {"image.mirror", "auto", parse_mirror,
                                  "Debian mirror for the default image; auto is the host's"},
    [SBX_SETTING_CA_FILE] = {"network.ca_file", "", parse_path,
                             "More CA certificates to trust for servers, as PEM"},
    [SBX_SETTING_CONNECT_TO] = {"network.connect_to", "", parse_routes,
                                "HOST:PORT=ADDRESS:PORT,...: where to dial for a name"},
    [SBX_SETTING_MAX_CONNECTIONS] = {"network.max_connections", "4096", parse_connections,
                                     "Limit on connections, and on requests, at once"},
    [SBX_SETTING_NETWORK_MODE] = {"network.mode", "strict", parse_mode,
                                  "For an unlisted host: strict refuses, and ask waits for you"},
    [SBX_SETTING_NO_PROXY] = {"no_proxy", "", parse_line,
                              "Hosts to reach without the upstream proxy"},
    [SBX_SETTING_PROXY] = {"proxy", "system", parse_proxy,
                           "Upstream proxy: a URL, direct, or system for HTTPS_PROXY"},
    [SBX_SETTING_CPUS] = {"sandbox.cpus", "auto", parse_cpus,
                          "CPUs of a new sandbox; auto is the host's, or 1 under emulation"},
    [SBX_SETTING_DISK] = {"sandbox.disk", "20g", parse_disk, "Disk size of a new sandbox"},
    [SBX_SETTING_MEMORY] = {"sandbox.memory", "auto", parse_memory,
                            "Memory of a new sandbox; auto is half the host's"},
    [SBX_SETTING_SECRET_STORE] = {"secrets.store", "auto", parse_store,
                                  "Where new secrets are kept: auto, keyring or file"},
    [SBX_SETTING_SSH_AGENT] = {"ssh.agentForwardingEnabled", "true", parse_switch,
                               "Forward the SSH agent, unless a sandbox says otherwise"},
    [SBX_SETTING_SSH_AGENT_SOCKET] = {"ssh.agentSocketPath", "", parse_path,
                                      "The SSH agent's socket, if not SSH_AUTH_SOCK"},
    [SBX_SETTING_SSH_UNRESTRICTED] = {"ssh.unrestricted", "false", parse_switch,
                                      "Let a forwarded SSH agent sign anything"},
    [SBX_SETTING_TIMEOUT_APPROVAL] = {"timeout.approval", "2m", parse_timeout,
                                      "Limit on a connection's wait for approval"},
    [SBX_SETTING_TIMEOUT_BOOT] = {"timeout.boot", "2m", parse_timeout, "Limit on a boot"},
    [SBX_SETTING_TIMEOUT_BUILD] = {"timeout.build", "30m", parse_timeout,
                                   "Limit on a pull, a build, or a kit's install hooks"},
    [SBX_SETTING_TIMEOUT_IDLE] = {"timeout.idle", "1h", parse_timeout,
                                  "Limit on a connection on which nothing moves"},
    [SBX_SETTING_TIMEOUT_REQUEST] = {"timeout.request", "15s", parse_timeout,
                                     "Limit on a running sandbox's answer"},
    [SBX_SETTING_TIMEOUT_SECRET] = {"timeout.secret", "1m", parse_timeout,
                                    "Limit on a keyring, a secret's command or a refresh"},
    [SBX_SETTING_TIMEOUT_STOP] = {"timeout.stop", "30s", parse_timeout,
                                  "Limit on a shutdown, after which the power is cut"},
    [SBX_SETTING_TIMEOUT_UNUSED] = {"timeout.unused", "1h", parse_timeout,
                                    "How long a sandbox keeps running with no client and no job"},
    [SBX_SETTING_RUN_HOOKS] = {"kits.run_hooks", "true", parse_switch,
                               "false starts a sandbox without its kits' set-up, to mend it"},
    [SBX_SETTING_PLAIN_REGISTRIES] = {"registry.plain_http", "", parse_line,
                                      "HOST:PORT,...: registries that may lack TLS"},
    [SBX_SETTING_DOCKER_DISK] = {"sandbox.docker_disk", "10g", parse_disk,
                                 "Size of a new sandbox's disk for Docker"},
    [SBX_SETTING_SKILLS_MODE] = {"skills.defaultMode", "readonly", parse_access,
                                 "What a sandbox gets of your skills: off, readonly, readwrite"},
    [SBX_SETTING_ACCEL] = {"vm.accel", "auto", parse_accel, "Accelerator: auto, kvm or tcg"},
    [SBX_SETTING_NESTING] = {"vm.nested_virtualization", "false", parse_switch,
                             "Let a guest run VMs of its own, which exposes more of KVM"},
};

typedef enum {
    FROM_DEFAULT,
    FROM_FILE,
    FROM_VARIABLE,
} Source;

struct SbxSettings {
    struct {
        char *text;
        guint64 number;
        Source source;
    } values[SBX_SETTING_COUNT];
};

static char *variable_name(SbxSetting setting)
{
    g_autofree char *upper = g_ascii_strup(table[setting].key, -1);
    return g_strconcat("SBX_", g_strdelimit(upper, ".", '_'), NULL);
}

/* Checks a value and returns it in its usual spelling. */
static char *parse_value(SbxSetting setting, const char *value, guint64 *number, GError **error)
{
    if (strlen(value) > VALUE_MAX || !g_utf8_validate(value, -1, NULL)) {
        sbx_error_set(error, SBX_ERROR_INVALID, "a value must be UTF-8 text of at most 64 KiB");
        return NULL;
    }
    g_autofree char *text = g_strstrip(g_strdup(value));
    if (!table[setting].parse(text, number, error))
        return NULL;
    gboolean keeps_case = (table[setting].parse == parse_mirror && !is_auto(text)) ||
                          (setting == SBX_SETTING_PROXY && !is_proxy_word(text)) ||
                          setting == SBX_SETTING_IMAGE_BASE || table[setting].parse == parse_path;
    return keeps_case ? g_steal_pointer(&text) : g_ascii_strdown(text, -1);
}

char *sbx_settings_path(const SbxPaths *paths)
{
    return g_build_filename(paths->config, "settings.json", NULL);
}

static JsonObject *read_file(const char *path, GError **error)
{
    g_autoptr(GError) cause = NULL;
    JsonObject *file = sbx_json_read_versioned(path, FORMAT_VERSION, &cause);
    if (sbx_error_is(cause, SBX_ERROR_NOT_FOUND)) {
        file = json_object_new();
        json_object_set_int_member(file, "version", FORMAT_VERSION);
    } else if (!file) {
        g_propagate_error(error, g_steal_pointer(&cause));
    }
    return file;
}

/* People who edit the file write numbers without quotes. */
static char *dup_stored(JsonObject *file, const char *key)
{
    JsonNode *node = json_object_get_member(file, key);
    const char *text = sbx_json_get_string(file, key);
    return node && !text ? sbx_json_print_node(node, FALSE) : g_strdup(text);
}

SbxSettings *sbx_settings_load(const SbxPaths *paths, GError **error)
{
    g_autofree char *path = sbx_settings_path(paths);
    g_autoptr(JsonObject) file = read_file(path, error);
    if (!file)
        return NULL;
    g_autoptr(SbxSettings) settings = g_atomic_rc_box_new0(SbxSettings);
    for (SbxSetting i = 0; i < SBX_SETTING_COUNT; i++) {
        g_autofree char *variable = variable_name(i);
        g_autofree char *stored = dup_stored(file, table[i].key);
        const char *given = g_getenv(variable);
        Source source = given && *given ? FROM_VARIABLE : stored ? FROM_FILE : FROM_DEFAULT;
        const char *by_source[] = {table[i].fallback, stored, given};
        settings->values[i].source = source;
        settings->values[i].text =
            parse_value(i, by_source[source], &settings->values[i].number, error);
        if (!settings->values[i].text) {
            sbx_error_add_prefix(error, "setting %s, from %s", table[i].key,
                                 source == FROM_VARIABLE ? variable : path);
            return NULL;
        }
    }
    return g_steal_pointer(&settings);
}

SbxSettings *sbx_settings_ref(SbxSettings *settings)
{
    return g_atomic_rc_box_acquire(settings);
}

static void clear_settings(void *settings)
{
    for (SbxSetting i = 0; i < SBX_SETTING_COUNT; i++)
        g_free(((SbxSettings *)settings)->values[i].text);
}

void sbx_settings_free(SbxSettings *settings)
{
    g_atomic_rc_box_release_full(settings, clear_settings);
}

char *sbx_settings_dup_shown(const SbxSettings *settings, SbxSetting setting)
{
    const char *text = settings->values[setting].text;
    return setting == SBX_SETTING_PROXY ? sbx_upstream_proxy_redact(text) : g_strdup(text);
}

const char *sbx_settings_get(const SbxSettings *settings, SbxSetting setting)
{
    return settings->values[setting].text;
}

guint64 sbx_settings_get_number(const SbxSettings *settings, SbxSetting setting)
{
    return settings->values[setting].number;
}

SbxWait sbx_settings_wait(const SbxSettings *settings, SbxSetting timeout, SbxCancel *cancel)
{
    return sbx_wait_for(cancel, sbx_settings_get_number(settings, timeout));
}

char *sbx_settings_advise_reset(const SbxSettings *settings, SbxSetting setting)
{
    g_autofree char *variable = variable_name(setting);
    return settings->values[setting].source == FROM_VARIABLE
               ? g_strconcat("unset ", variable, NULL)
               : g_strconcat("sbx settings unset ", table[setting].key, NULL);
}

JsonArray *sbx_settings_describe(const SbxSettings *settings)
{
    static const char *const sources[] = {"default", "stored", "env"};
    JsonArray *rows = json_array_new();
    for (SbxSetting i = 0; i < SBX_SETTING_COUNT; i++) {
        g_autofree char *variable = variable_name(i);
        g_autofree char *value = sbx_settings_dup_shown(settings, i);
        JsonObject *row = sbx_json_append_object(rows);
        json_object_set_string_member(row, "key", table[i].key);
        json_object_set_string_member(row, "value", value);
        json_object_set_string_member(row, "source", sources[settings->values[i].source]);
        json_object_set_string_member(row, "default", table[i].fallback);
        json_object_set_string_member(row, "env", variable);
        json_object_set_string_member(row, "description", table[i].description);
    }
    return rows;
}

void sbx_settings_export(const SbxSettings *settings, GPtrArray *environment)
{
    for (SbxSetting i = 0; i < SBX_SETTING_COUNT; i++) {
        g_autofree char *variable = variable_name(i);
        if (settings->values[i].source == FROM_VARIABLE)
            sbx_strings_add_printf(environment, "%s=%s", variable, settings->values[i].text);
    }
    sbx_upstream_proxy_export(environment);
}

gboolean sbx_setting_find(const char *key, SbxSetting *setting, GError **error)
{
    for (SbxSetting i = 0; i < SBX_SETTING_COUNT; i++) {
        if (g_ascii_strcasecmp(key, table[i].key) == 0) {
            *setting = i;
            return TRUE;
        }
    }
    return sbx_fail(error, SBX_ERROR_NOT_FOUND,
                    "no setting is named '%s'; `sbx settings ls` lists them", key);
}

static gboolean check_roots(const char *path, GError **error)
{
    g_autofree char *text = sbx_file_read_text(path, SBX_CA_FILE_MAX, error);
    return text && (strstr(text, "-----BEGIN CERTIFICATE-----") ||
                    sbx_fail(error, SBX_ERROR_INVALID, "%s holds no PEM certificate", path));
}

gboolean sbx_setting_store(const SbxPaths *paths, SbxSetting setting, const char *value,
                           SbxCancel *cancel, GError **error)
{
    guint64 number = 0;
    g_autofree char *text = value ? parse_value(setting, value, &number, error) : NULL;
    if (value && !text)
        return sbx_fail_prefix(error, "%s", table[setting].key);
    if (setting == SBX_SETTING_CA_FILE && text && *text && !check_roots(text, error))
        return FALSE;
    if (!sbx_dir_make(paths->config, 0700, error))
        return FALSE;
    sbx_autofd int lock =
        sbx_lock_take(paths->config, sbx_wait_for(cancel, LOCK_TIMEOUT_MS), error);
    g_autofree char *path = sbx_settings_path(paths);
    g_autoptr(JsonObject) file = lock < 0 ? NULL : read_file(path, error);
    if (!file)
        return FALSE;
    if (text)
        json_object_set_string_member(file, table[setting].key, text);
    else
        json_object_remove_member(file, table[setting].key);
    /* The file may be a link into the user's dotfiles. */
    g_autofree char *real_path = sbx_path_resolve(path);
    return sbx_json_write(real_path, file, 0600, error);
}

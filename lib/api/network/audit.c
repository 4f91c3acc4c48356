/* Reads the audit records of one sandbox, or of all. */
#include <sandbox/audit.h>
#include <string.h>

#include "audit/archive.h"
#include "audit/chain.h"
#include "base/error.h"
#include "base/text.h"
#include "client/handle.h"
#include "state/folder.h"

#define SHARED_RECORDS "wrap proxy"

typedef struct {
    GPtrArray *names;
    GPtrArray *folders;
    char *only; /* in a shared record, the text that marks one sandbox's lines; or NULL */
} Sources;

static void clear_sources(Sources *sources)
{
    g_clear_pointer(&sources->names, g_ptr_array_unref);
    g_clear_pointer(&sources->folders, g_ptr_array_unref);
    g_free(sources->only);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Sources, clear_sources)

static void add_source(Sources *sources, const char *name, char *folder)
{
    sbx_strings_add(sources->names, name, NULL);
    g_ptr_array_add(sources->folders, folder);
}

/* A NULL `name` adds the records of all removed sandboxes. */
static void add_removed(Sources *sources, const SbxPaths *paths, const char *name)
{
    g_autoptr(GPtrArray) folders = sbx_audit_list_archived(paths);
    for (guint i = 0; i < folders->len; i++) {
        const char *owner = sbx_audit_get_archived_name(folders->pdata[i]);
        if (!name || g_str_equal(owner, name))
            add_source(sources, owner, g_strdup(folders->pdata[i]));
    }
}

static gboolean find_one(Sources *sources, SbxClient *client, const char *name, GError **error)
{
    g_autoptr(SbxSandbox) sandbox = sbx_sandbox_open_internal(client, name, error);
    g_autoptr(SbxRecord) record = sandbox ? sbx_sandbox_load_record(sandbox, NULL) : NULL;
    if (!sandbox)
        add_removed(sources, client->paths, name);
    if (sandbox || sbx_text_is_one_of(name, SHARED_RECORDS))
        add_source(sources, name,
                   record ? sbx_record_dup_audit_folder(record, client->paths)
                          : sbx_folder_audit_path(client->paths, name, !sandbox));
    if (sources->folders->len == 0)
        return sbx_fail_prefix(
            error, "an ended wrap's records are under 'wrap', and a proxy's under 'proxy'");
    g_clear_error(error);
    if (record && sbx_options_is_throwaway(record->options))
        sources->only = g_strdup_printf(",\"sandbox\":\"%s\",", name);
    return TRUE;
}

static gboolean find_sources(Sources *sources, SbxClient *client, const char *name, GError **error)
{
    *sources = (Sources){sbx_strings_new(), sbx_strings_new()};
    /* This also moves the record of a throwaway sandbox whose owner was killed. */
    g_auto(GStrv) own = sbx_folder_list(client->paths, error);
    if (!own || name)
        return own && find_one(sources, client, name, error);
    g_auto(GStrv) shared = g_strsplit(SHARED_RECORDS, " ", -1);
    add_removed(sources, client->paths, NULL);
    for (gboolean is_shared = FALSE; is_shared <= TRUE; is_shared++) {
        for (char **each = is_shared ? shared : own; *each; each++) {
            g_autofree char *folder = sbx_folder_audit_path(client->paths, *each, is_shared);
            if (access(folder, F_OK) == 0)
                add_source(sources, *each, g_steal_pointer(&folder));
        }
    }
    return TRUE;
}

/* The main chain, and then the overflow chains. */
static GPtrArray *list_chains(const char *folder)
{
    sbx_audit_expire_overflows(folder);
    GPtrArray *chains = sbx_audit_list_overflows(folder);
    g_ptr_array_insert(chains, 0, g_strdup(folder));
    return chains;
}

static gboolean keep_line(const char *line, void *lines)
{
    g_ptr_array_add(lines, g_utf8_make_valid(line, -1));
    return TRUE;
}

static int compare_times(const void *first, const void *second)
{
    static const char key[] = "\"time\":\"";
    const char *times[] = {strstr(*(char *const *)first, key), strstr(*(char *const *)second, key)};
    return strncmp(times[0] ? times[0] : "", times[1] ? times[1] : "",
                   strlen(key) + strlen("2000-01-01T00:00:00.000Z"));
}

static GPtrArray *read_lines(SbxClient *client, const char *name, GError **error)
{
    g_auto(Sources) sources = {0};
    g_autoptr(GPtrArray) all = g_ptr_array_new_with_free_func(g_free);
    if (!find_sources(&sources, client, name, error))
        return NULL;
    g_autoptr(GPtrArray) chains = sbx_strings_new();
    for (guint i = 0; i < sources.folders->len; i++)
        g_ptr_array_extend_and_steal(chains, list_chains(sources.folders->pdata[i]));
    for (guint i = 0; i < chains->len; i++)
        if (!sbx_audit_each_line(chains->pdata[i], keep_line, all, error))
            return NULL;
    GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < all->len; i++)
        if (!sources.only || strstr(all->pdata[i], sources.only))
            g_ptr_array_add(lines, g_steal_pointer(&all->pdata[i]));
    if (chains->len > 1)
        g_ptr_array_sort(lines, compare_times);
    return lines;
}

char *sbx_audit_read(SbxClient *client, const char *name, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(GPtrArray) lines = read_lines(client, name, error);
    if (!lines)
        return NULL;
    GString *text = g_string_new(NULL);
    for (guint i = 0; i < lines->len; i++)
        g_string_append_c(g_string_append(text, lines->pdata[i]), '\n');
    return g_string_free(text, FALSE);
}

char *sbx_audit_verify(SbxClient *client, const char *name, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_auto(Sources) sources = {0};
    g_autoptr(JsonArray) rows = json_array_new();
    if (!find_sources(&sources, client, name, error))
        return NULL;
    for (guint i = 0; i < sources.folders->len; i++) {
        JsonObject *row = sbx_json_append_object(rows);
        json_object_set_string_member(row, "name", sources.names->pdata[i]);
        g_autoptr(GPtrArray) chains = list_chains(sources.folders->pdata[i]);
        for (guint j = 0; j < chains->len; j++)
            if (!sbx_audit_check_chain(chains->pdata[j], row, error))
                return NULL;
    }
    return sbx_json_print_array(rows);
}

/* The names that Docker's sbx has for the ways through its proxy. */
static const char *name_proxy_type(JsonObject *record)
{
    if (g_strcmp0(sbx_json_get_string(record, "entry"), "transparent") == 0)
        return "transparent";
    return g_strcmp0(sbx_json_get_string(record, "handling"), "spliced") == 0 ? "forward-bypass"
                                                                              : "forward";
}

/* Records come latest first. */
static void count_record(JsonObject *summary, GHashTable *rows, JsonObject *record)
{
    const char *decision = sbx_json_get_string(record, "decision");
    gboolean is_allowed = g_strcmp0(decision, "allow") == 0;
    if (!sbx_text_is_one_of(sbx_json_get_string_or(record, "type", ""), "connection request"))
        return;
    /* Its requests are counted instead. */
    if (!decision || g_strcmp0(sbx_json_get_string(record, "handling"), "opened") == 0)
        return;
    const char *fields[][2] = {{"sandbox_id", sbx_json_get_string(record, "sandbox")},
                               {"host", sbx_json_get_string(record, "host")},
                               {"proxy_type", name_proxy_type(record)},
                               {"rule", sbx_json_get_string(record, "rule")},
                               {"reason", sbx_json_get_string(record, "reason")}};
    g_autoptr(GString) key = g_string_new(decision);
    for (gsize i = 0; i < G_N_ELEMENTS(fields); i++)
        g_string_append_printf(key, "\n%s", fields[i][1] ? fields[i][1] : "");
    JsonObject *row = g_hash_table_lookup(rows, key->str);
    if (!row) {
        row = sbx_json_append_object(
            json_object_get_array_member(summary, is_allowed ? "allowed" : "blocked"));
        g_hash_table_insert(rows, g_strdup(key->str), row);
        for (gsize i = 0; i < G_N_ELEMENTS(fields); i++)
            json_object_set_string_member(row, fields[i][0], fields[i][1]);
        json_object_set_string_member(row, "last_seen", sbx_json_get_string(record, "time"));
    }
    json_object_set_string_member(row, "first_seen", sbx_json_get_string(record, "time"));
    json_object_set_int_member(row, "count", sbx_json_get_int(row, "count", 0) + 1);
}

char *sbx_audit_summarize(SbxClient *client, const char *name, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(GPtrArray) lines = read_lines(client, name, error);
    if (!lines)
        return NULL;
    g_autoptr(JsonObject) summary = json_object_new();
    g_autoptr(GHashTable) rows = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autofree char *now = sbx_text_timestamp(g_get_real_time() / G_USEC_PER_SEC);
    json_object_set_string_member(summary, "updated_at", now);
    sbx_json_add_array(summary, "allowed");
    sbx_json_add_array(summary, "blocked");
    for (guint i = lines->len; i-- > 0;) {
        g_autoptr(JsonObject) record = sbx_json_parse(lines->pdata[i], NULL);
        count_record(summary, rows, record);
    }
    return sbx_json_print_object(summary);
}

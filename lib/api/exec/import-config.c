/* Brings an agent's instructions, commands and settings from the user's home folder. */
#include <fcntl.h>
#include <string.h>

#include "api/exec/action.h"
#include "base/error.h"
#include "base/file.h"
#include "base/scratch.h"
#include "base/text.h"
#include "config/data.h"
#include "config/document.h"

#define FILE_MAX ((gsize)1 << 20)
/* What holds credentials, or leads to them. */
#define WITHHELD_KEYS                                                                              \
    "(?i)env|environment|headers|auth|provider|mcp|mcpServers|sandbox|aws.*|gcp.*|.*Helper|.*("    \
    "key|token|secret|password|credential)s?"
#define PLAIN_TOML "(?!model_provider|profile)[a-z_]+ *= *(\"[^\"]*\"|true|false|[0-9]+)\\s*(#.*)?"

enum {
    DEPTH_MAX = 8,
    FILES_MAX = 2000,
};

typedef struct {
    const char *home;
    const char *draft;
    const SbxPlan *plan;
    GRegex *tokens;
    JsonArray *rows;
} Import;

static void note(const Import *import, const char *path, const char *reason)
{
    JsonObject *row = sbx_json_append_object(import->rows);
    g_autofree char *shown = g_utf8_make_valid(path, -1);
    json_object_set_string_member(row, "path", shown);
    json_object_set_string_member(row, "result", reason ? "left-out" : "copied");
    json_object_set_string_member(row, "reason", reason);
}

static void find_withheld(const Import *import, const char *path, JsonNode *node,
                          GHashTable *withheld)
{
    for (guint i = 0;
         JSON_NODE_HOLDS_ARRAY(node) && i < json_array_get_length(json_node_get_array(node)); i++)
        find_withheld(import, path, json_array_get_element(json_node_get_array(node), i), withheld);
    JsonObject *object = JSON_NODE_HOLDS_OBJECT(node) ? json_node_get_object(node) : NULL;
    g_autoptr(GList) names = object ? json_object_get_members(object) : NULL;
    for (GList *name = names; name; name = name->next) {
        JsonNode *member = json_object_get_member(object, name->data);
        gboolean is_plain =
            JSON_NODE_HOLDS_VALUE(member) && json_node_get_value_type(member) != G_TYPE_STRING;
        g_autofree char *place = g_strdup_printf("%s: %s", path, (char *)name->data);
        if (is_plain || !sbx_text_matches(name->data, WITHHELD_KEYS)) {
            find_withheld(import, path, member, withheld);
            continue;
        }
        note(import, place, "it may hold a credential, or it is for the host");
        g_hash_table_add(withheld, member);
    }
}

static char *clean_json(const Import *import, const char *path, const char *text)
{
    g_autoptr(SbxDocument) document = sbx_document_parse(text, NULL);
    if (!document || !JSON_NODE_HOLDS_OBJECT(document->root))
        return NULL;
    g_autoptr(GHashTable) withheld = g_hash_table_new(NULL, NULL);
    find_withheld(import, path, document->root, withheld);
    /* Comments go too, since people comment out keys that they no longer use. */
    g_autofree char *stripped = sbx_document_strip(document, withheld);
    g_autoptr(SbxDocument) clean = sbx_document_parse(stripped, NULL);
    const GPtrArray *steps = import->plan->steps[SBX_STAGE_FILES];
    for (guint i = 0; clean && i < steps->len; i++) {
        const SbxStep *step = steps->pdata[i];
        if (step->merge && g_str_equal(sbx_strings_get(step->argv, 1) + strlen("~/"), path))
            return sbx_document_fill(clean, step->merge);
    }
    return clean ? g_steal_pointer(&stripped) : NULL;
}

/* Keeps only the plain values before the first table. */
static char *clean_toml(const char *text)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    GString *kept = g_string_new(NULL);
    for (char **line = lines;
         *line && *g_strstrip(*line) != '[' && !strstr(*line, "\"\"\"") && !strstr(*line, "\'\'\'");
         line++) {
        g_autofree char *key = g_strndup(*line, strcspn(*line, " ="));
        if (sbx_text_matches(*line, PLAIN_TOML) && !sbx_text_matches(key, WITHHELD_KEYS))
            g_string_append_printf(kept, "%s\n", *line);
    }
    return g_string_free(kept, FALSE);
}

static gboolean take_file(const Import *import, const char *path, const char *source,
                          gboolean is_settings, GError **error)
{
    gsize size = 0;
    g_autofree char *bytes = sbx_file_read_regular(source, FILE_MAX, &size);
    g_autofree char *text = bytes ? sbx_text_decode(bytes, size, NULL) : NULL;
    g_autofree char *clean = !text                             ? NULL
                             : g_str_has_suffix(path, ".json") ? clean_json(import, path, text)
                             : is_settings && g_str_has_suffix(path, ".toml") ? clean_toml(text)
                                                                              : g_strdup(text);
    const char *reason = !clean ? "it is large, malformed or no text"
                         : g_regex_match(import->tokens, clean, 0, NULL)
                             ? "it holds what looks like a token"
                             : NULL;
    g_autofree char *target = g_build_filename(import->draft, path, NULL);
    g_autofree char *folder = g_path_get_dirname(target);
    note(import, path, reason);
    return reason ||
           (sbx_dir_make(folder, 0755, error) &&
            sbx_file_write(target, clean, -1, access(source, X_OK) == 0 ? 0755 : 0644, error));
}

static gboolean take(const Import *import, const char *path, guint depth, GError **error)
{
    g_autofree char *source = g_build_filename(import->home, path, NULL);
    g_autofree char *real = sbx_path_resolve(source);
    if (json_array_get_length(import->rows) > FILES_MAX)
        return sbx_fail(error, SBX_ERROR_LIMIT,
                        "the agent's configuration is over the limit of %d files", FILES_MAX);
    if (access(source, F_OK) < 0)
        return TRUE;
    /* A link may lead to a folder of dotfiles, and not to a file of another kind. */
    if (!g_file_test(source, G_FILE_TEST_IS_DIR) &&
        strcmp(strrchr(real, '/'), strrchr(source, '/')) != 0 &&
        !(g_str_has_suffix(real, ".md") && g_str_has_suffix(path, ".md"))) {
        note(import, path, "it is a link to a file of another name");
        return TRUE;
    }
    if (!g_file_test(source, G_FILE_TEST_IS_DIR))
        return take_file(import, path, source, depth == 0, error);
    g_auto(GStrv) names = depth < DEPTH_MAX ? sbx_dir_list(source, NULL) : NULL;
    for (char **name = names; name && *name; name++) {
        g_autofree char *inner = g_build_filename(path, *name, NULL);
        if (**name != '.' && !take(import, inner, depth + 1, error))
            return FALSE;
    }
    return TRUE;
}

char *sbx_sandbox_import_config(SbxSandbox *sandbox, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(SbxRecord) record = sbx_sandbox_load_record(sandbox, error);
    g_autoptr(JsonObject) agent =
        record ? sbx_data_find("agents.json", record->options->agent, "agent", NULL) : NULL;
    if (record && !sbx_json_get(agent, "config"))
        sbx_error_set(error, SBX_ERROR_INVALID, "the agent %s has no configuration to import",
                      record->options->agent);
    g_autoptr(SbxScratch) scratch =
        record && !*error ? sbx_scratch_new(sandbox->client->paths->state, error) : NULL;
    if (!scratch)
        return NULL;
    g_autoptr(JsonObject) table = sbx_data_find("protections.json", "templates", "table", NULL);
    g_autoptr(GRegex) tokens =
        g_regex_new(sbx_json_get_string(table, "tokens"), G_REGEX_RAW, 0, NULL);
    g_autofree char *home = sbx_find_user_home();
    g_autoptr(JsonArray) rows = json_array_new();
    Import import = {home, scratch->path, record->plan, tokens, rows};
    const char *path = NULL;
    for (guint i = 0; (path = sbx_json_string_at(agent, "config", i)); i++)
        if (!take(&import, path, 0, error))
            return NULL;
    return sbx_action_give_tree(sandbox, (const char *[]){"receive", ".", "~/.", NULL}, AT_FDCWD,
                                scratch->path, cancel, error)
               ? sbx_json_print_array(rows)
               : NULL;
}

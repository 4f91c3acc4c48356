/* The shared store of skills. A sandbox may have written it, so no link in it is followed. */
#include <fcntl.h>
#include <sandbox/agent.h>
#include <string.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/scratch.h"
#include "base/text.h"
#include "client/client.h"
#include "config/data.h"
#include "ipc/child.h"
#include "ipc/tree.h"
#include "kit/yaml.h"
#include "state/volume.h"

#define MANIFEST "SKILL.md"
#define NAME_FORM "[A-Za-z0-9][A-Za-z0-9._ -]{0,127}"
#define SKILL_MAX ((guint64)256 << 20)

enum {
    SEARCH_DEPTH = 4,
    HEAD_MAX = 16 << 10,
};

typedef struct {
    char *store;
    SbxScratch *scratch;
    const char *wanted; /* or NULL */
    guint32 flags;
    SbxWait wait;
    GPtrArray *seen;
    JsonArray *rows;
} Intake;

static gboolean is_skill(const char *folder)
{
    g_autofree char *manifest = g_build_filename(folder, MANIFEST, NULL);
    return g_file_test(manifest, G_FILE_TEST_IS_REGULAR);
}

static char *read_description(const char *folder)
{
    g_autofree char *path = g_build_filename(folder, MANIFEST, NULL);
    sbx_autofd int fd = sbx_path_open(path);
    g_autofree char *same = g_strdup_printf("/proc/self/fd/%d", fd);
    gsize size = 0;
    g_autofree char *bytes = fd < 0 ? NULL : sbx_file_read_regular(same, 1 << 20, &size);
    g_autofree char *text = bytes ? sbx_text_decode(bytes, size, NULL) : NULL;
    char *end =
        text && g_str_has_prefix(text, "---") ? g_strstr_len(text, HEAD_MAX, "\n---") : NULL;
    if (end)
        *end = '\0';
    g_autoptr(GError) ignored = NULL;
    g_autoptr(SbxYaml) head = end ? sbx_yaml_parse(MANIFEST, text, 1, &ignored) : NULL;
    return g_strstrip(
        g_strdup(sbx_json_get_string_or(head ? head->root : NULL, "description", "")));
}

char *sbx_skills_list(SbxClient *client, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autofree char *store = sbx_skills_dup_folder(client->paths);
    g_auto(GStrv) names = sbx_dir_list(store, error);
    g_autoptr(JsonArray) rows = json_array_new();
    for (char **name = names; name && *name; name++) {
        g_autofree char *path = g_build_filename(store, *name, NULL);
        if (**name == '.' || !g_utf8_validate(path, -1, NULL))
            continue;
        g_autofree char *description = read_description(path);
        JsonObject *row = sbx_json_append_object(rows);
        json_object_set_string_member(row, "name", *name);
        json_object_set_string_member(row, "description", description);
        json_object_set_string_member(row, "path", path);
    }
    return names ? sbx_json_print_array(rows) : NULL;
}

static gboolean is_content(const char *path, void *unused)
{
    return !g_str_equal(path, ".git");
}

static gboolean copy_skill(const Intake *intake, const char *folder, const char *name,
                           const char *place, GError **error)
{
    g_autofree char *real = sbx_path_resolve(folder);
    g_autofree char *draft = sbx_scratch_path(intake->scratch, name);
    if (sbx_tree_measure(real) > SKILL_MAX)
        return sbx_fail(error, SBX_ERROR_LIMIT, "%s is over the limit of %lu MiB", folder,
                        SKILL_MAX >> 20);
    g_autoptr(SbxTreeSink) sink =
        sbx_tree_extractor_new(sbx_path_open(intake->scratch->path), name, (uid_t)-1, (gid_t)-1);
    return sbx_tree_walk(&(SbxTreeWalk){sink, intake->wait, is_content}, AT_FDCWD, real, error) &&
           sbx_dir_make(intake->store, 0755, error) && sbx_tree_remove(place, error) &&
           sbx_file_commit(draft, place, error);
}

/* The first skill of each name wins. */
static gboolean take(Intake *intake, const char *folder, const char *source, GError **error)
{
    g_autofree char *name = g_path_get_basename(folder);
    if (!sbx_text_matches(name, NAME_FORM) ||
        (intake->wanted && !g_str_equal(name, intake->wanted)) ||
        !sbx_strings_add_once(intake->seen, name))
        return TRUE;
    g_autofree char *place = g_build_filename(intake->store, name, NULL);
    g_autofree char *shown = g_utf8_make_valid(source ? source : folder, -1);
    struct stat info;
    gboolean stays = !(intake->flags & SBX_SKILL_ADD_REPLACE) && lstat(place, &info) == 0;
    gboolean copies = !stays && !(intake->flags & SBX_SKILL_ADD_DRY_RUN);
    JsonObject *row = sbx_json_append_object(intake->rows);
    json_object_set_string_member(row, "name", name);
    json_object_set_string_member(row, "source", shown);
    json_object_set_string_member(row, "result", stays ? "exists" : copies ? "added" : "found");
    return !copies || copy_skill(intake, folder, name, place, error);
}

/* Links are followed only among the user's own skills, where installers make them. */
static gboolean search(Intake *intake, const char *folder, const char *source, guint depth,
                       GError **error)
{
    if (is_skill(folder))
        return take(intake, folder, source, error);
    g_auto(GStrv) names = depth > 0 ? sbx_dir_list(folder, NULL) : NULL;
    for (char **name = names; name && *name; name++) {
        g_autofree char *inner = g_build_filename(folder, *name, NULL);
        if (!sbx_text_is_one_of(*name, ".git node_modules") &&
            (!source || !g_file_test(inner, G_FILE_TEST_IS_SYMLINK)) &&
            !search(intake, inner, source, depth - 1, error))
            return FALSE;
    }
    return TRUE;
}

static gboolean search_home(Intake *intake, GError **error)
{
    g_autofree char *home = sbx_find_user_home();
    g_autoptr(JsonObject) agents = sbx_json_parse(sbx_data_get_text("agents.json"), NULL);
    g_autoptr(GList) names = json_object_get_members(agents);
    for (GList *name = names; name; name = name->next) {
        g_autofree char *folder = g_build_filename(
            home, sbx_json_get_string(sbx_json_get_object(agents, name->data), "skills") + 1, NULL);
        if (!search(intake, folder, NULL, 1, error))
            return FALSE;
    }
    return TRUE;
}

/* With the user's own settings, which may hold the way to a private repository. */
static char *clone_repository(const Intake *intake, const char *url, GError **error)
{
    g_autoptr(SbxLaunch) launch = sbx_launch_new_tool("git", "git", error);
    g_autofree char *name = g_path_get_basename(url);
    if (g_str_has_suffix(name, ".git"))
        *strrchr(name, '.') = '\0';
    g_autofree char *folder = g_build_filename(
        intake->scratch->path, ".clone", sbx_text_matches(name, NAME_FORM) ? name : "skill", NULL);
    if (!launch)
        return NULL;
    g_auto(GStrv) own = g_get_environ();
    for (char **entry = own; *entry; entry++)
        if (sbx_text_matches(
                *entry,
                "(?is)(HOME|XDG_CONFIG_HOME|SSH_AUTH_SOCK|GIT_SSL_CAINFO|(https?|no)_proxy)=.*"))
            sbx_strings_add(launch->environment, *entry, NULL);
    sbx_strings_add(launch->environment, "GIT_TERMINAL_PROMPT=0",
                    "GIT_ALLOW_PROTOCOL=https:http:ssh:git:file", NULL);
    sbx_strings_add(launch->argv, "clone", "--quiet", "--depth=1", "--", url, folder, NULL);
    return sbx_launch_run(launch, "cannot clone the repository", NULL, NULL, intake->wait, error)
               ? g_steal_pointer(&folder)
               : NULL;
}

static gboolean search_source(Intake *intake, const char *source, GError **error)
{
    gboolean is_here = g_file_test(source, G_FILE_TEST_IS_DIR);
    if (!is_here && !sbx_text_matches(source, "[a-z+]+://.+|[\\w.-]+@[\\w.-]+:.+"))
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "'%s' is neither a folder nor the URL of a git repository", source);
    g_autofree char *folder =
        is_here ? sbx_path_resolve(source) : clone_repository(intake, source, error);
    if (!folder || !search(intake, folder, source, SEARCH_DEPTH, error))
        return FALSE;
    return intake->seen->len > 0 || intake->wanted ||
           sbx_fail(error, SBX_ERROR_NOT_FOUND, "%s has no folder with a " MANIFEST, source);
}

char *sbx_skills_add(SbxClient *client, const char *source, const char *skill, uint32_t flags,
                     SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(SbxSettings) settings =
        sbx_check_flags(flags, SBX_SKILL_ADD_REPLACE | SBX_SKILL_ADD_DRY_RUN, error)
            ? sbx_settings_load(client->paths, error)
            : NULL;
    g_autoptr(SbxScratch) scratch = settings ? sbx_scratch_new(client->paths->state, error) : NULL;
    if (!scratch)
        return NULL;
    g_autofree char *store = sbx_skills_dup_folder(client->paths);
    g_autoptr(GPtrArray) seen = sbx_strings_new();
    g_autoptr(JsonArray) rows = json_array_new();
    Intake intake = {store,
                     scratch,
                     skill,
                     flags,
                     sbx_settings_wait(settings, SBX_SETTING_TIMEOUT_BUILD, cancel),
                     seen,
                     rows};
    if ((source ? search_source(&intake, source, error) : search_home(&intake, error)) && skill &&
        seen->len == 0)
        sbx_error_set(error, SBX_ERROR_NOT_FOUND, "there is no skill '%s' to add", skill);
    return *error ? NULL : sbx_json_print_array(rows);
}

bool sbx_skills_remove(SbxClient *client, const char *skill, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autofree char *store = sbx_skills_dup_folder(client->paths);
    g_auto(GStrv) names = sbx_dir_list(store, error);
    g_autofree char *path = g_build_filename(store, skill, NULL);
    if (names && (!skill || !g_strv_contains((const char *const *)names, skill)))
        return sbx_fail(error, SBX_ERROR_NOT_FOUND,
                        "no skill is named '%s'; `sbx skills ls` lists them", skill ? skill : "");
    return names && sbx_tree_remove(path, error);
}

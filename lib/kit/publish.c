#include "kit/publish.h"
#include "base/file.h"
#include "base/scratch.h"
#include "base/text.h"
#include "config.h"
#include "kit/capability.h"
#include "kit/expand.h"

#include <string.h>

enum {
    AGENT_UID = 1000
};

/* The published kit must say what it was built with. */
static void record_build_args(JsonObject *descriptor, JsonObject *values)
{
    g_autoptr(GList) names = json_object_get_members(values);
    for (GList *name = names; name; name = name->next) {
        JsonObject *declaration =
            sbx_json_get_object(sbx_json_get_object(descriptor, "args"), name->data);
        json_object_remove_member(declaration, "required");
        json_object_set_string_member(declaration, "default",
                                      sbx_json_get_string(values, name->data));
    }
}

JsonObject *sbx_publish_expand(const SbxKit *kit, JsonObject *supplied, JsonObject **values,
                               GError **error)
{
    g_autoptr(GHashTable) spellings =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    *values = sbx_args_bind(kit, supplied, SBX_ARGS_BUILD, error);
    g_autoptr(JsonObject) descriptor =
        *values ? sbx_expand_descriptor(&(SbxExpansion){kit, *values, NULL, spellings}, error)
                : NULL;
    if (descriptor)
        record_build_args(descriptor, *values);
    return descriptor && sbx_kit_validate_requests(kit, descriptor, spellings, error)
               ? g_steal_pointer(&descriptor)
               : NULL;
}

static char *subtract_path(const char *entry, const SbxImage *base)
{
    const char *before = base ? g_environ_getenv((char **)base->environment->pdata, "PATH") : NULL;
    g_auto(GStrv) known = g_strsplit(before ? before : SBX_SYSTEM_PATH, ":", -1);
    g_auto(GStrv) all = g_strsplit(strchr(entry, '=') + 1, ":", -1);
    g_autoptr(GString) added = g_string_new(NULL);
    for (char **folder = all; *folder; folder++)
        if (!g_strv_contains((const char *const *)known, *folder))
            g_string_append_printf(added, "%s%s", added->len > 0 ? ":" : "PATH=", *folder);
    return added->len > 0 ? g_strdup(added->str) : NULL;
}

static void subtract_members(JsonObject *object, JsonObject *base)
{
    g_autoptr(GList) names = object && base ? json_object_get_members(base) : NULL;
    for (GList *name = names; name; name = name->next) {
        JsonNode *own = json_object_get_member(object, name->data);
        if (own && json_node_equal(own, json_object_get_member(base, name->data)))
            json_object_remove_member(object, name->data);
        else if (own)
            subtract_members(sbx_json_get_object(object, name->data),
                             sbx_json_get_object(base, name->data));
    }
}

SbxImageDraft *sbx_publish_take_content(const SbxKit *kit, const SbxImage *built,
                                        const SbxImage *base, GError **error)
{
    gboolean is_mixin = sbx_kit_is(kit, "mixin");
    guint shared = base ? sbx_image_count_layers(base) : 0;
    g_autoptr(SbxImageDraft) draft = sbx_image_draft_new(built->config);
    for (guint i = 0; i < shared; i++) {
        if (g_strcmp0(sbx_image_get_diff_id(built, i), sbx_image_get_diff_id(base, i)) != 0) {
            sbx_kit_fail(kit, "", error,
                         "what was built does not begin with the layers of its base");
            return NULL;
        }
    }
    if (base && !is_mixin)
        sbx_image_draft_add_layers(draft, base, 0);
    sbx_image_draft_add_layers(draft, built, shared);
    if (!is_mixin)
        return g_steal_pointer(&draft);
    subtract_members(draft->config, base ? base->config : NULL);
    JsonArray *variables = sbx_json_add_array(draft->config, "Env");
    for (guint i = 0; i < built->environment->len; i++) {
        const char *entry = built->environment->pdata[i];
        g_autofree char *own =
            g_str_has_prefix(entry, "PATH=") ? subtract_path(entry, base) : g_strdup(entry);
        if (own && !(base && g_strv_contains(sbx_strv(base->environment), entry)))
            json_array_add_string_element(variables, own);
    }
    return g_steal_pointer(&draft);
}

static gboolean stage(SbxTarWriter *writer, const SbxKit *kit, const char *name, const char *text,
                      GError **error)
{
    g_autofree char *path = g_build_filename(&SBX_KIT_SOURCES[1], kit->stem, name, NULL);
    return text && sbx_tar_add_bytes(writer, path, text, -1, error);
}

static gboolean stage_context(SbxTarWriter *writer, const SbxKit *kit, const GPtrArray *requests,
                              GError **error)
{
    for (guint i = 0; i < requests->len; i++) {
        const SbxCapabilityRequest *request = requests->pdata[i];
        const char *given = sbx_request_is(request, "agent-context@")
                                ? sbx_json_get_string(request->config, "contentFile")
                                : NULL;
        if (!given || g_str_has_prefix(given, SBX_KIT_SOURCES "/"))
            continue;
        g_autofree char *path = sbx_path_of_member(request->path, "config.contentFile");
        g_autofree char *text = sbx_kit_read_own_file(kit, given, path, error);
        g_autofree char *name = g_strdup_printf("context-%u.md", i);
        g_autofree char *staged = g_build_filename(SBX_KIT_SOURCES, kit->stem, name, NULL);
        if (!stage(writer, kit, name, text, error))
            return FALSE;
        json_object_set_string_member(request->config, "contentFile", staged);
    }
    return TRUE;
}

static gboolean stage_old_files(SbxTarWriter *writer, const SbxKit *kit, GError **error)
{
    g_autofree char *home = g_build_filename(kit->folder, "files/home", NULL);
    g_autofree char *workspace = g_build_filename(kit->folder, "files/workspace", NULL);
    g_autofree char *real = sbx_path_resolve(home);
    if (access(workspace, F_OK) == 0)
        return sbx_kit_fail(kit, "", error, "its files/workspace cannot be converted");
    if (!g_str_equal(real, home))
        return sbx_kit_fail(kit, "", error, "its files/home is behind a symlink");
    return access(home, F_OK) < 0 || sbx_tar_add_path(writer, "home/agent", home, AGENT_UID, error);
}

static gboolean check_skills(const GPtrArray *requests, const SbxRootfs *rootfs, GError **error)
{
    for (guint i = 0; i < requests->len; i++) {
        const SbxCapabilityRequest *request = requests->pdata[i];
        if (!sbx_request_is(request, "agent-skill@"))
            continue;
        g_autofree char *path =
            g_build_filename(sbx_json_get_string(request->config, "path"), "SKILL.md", NULL);
        const SbxFileNode *file = sbx_rootfs_find(rootfs, path, TRUE);
        if (!file || file->type != AE_IFREG)
            return sbx_request_fail(request, "path", error, "the kit has no file %s", path);
    }
    return TRUE;
}

static gboolean check_owner(const SbxKit *kit, const SbxRootfs *rootfs, const char *path,
                            gint64 uid, GError **error)
{
    const SbxFileNode *folder = sbx_rootfs_find(rootfs, path, FALSE);
    return !folder || !folder->header || archive_entry_uid(folder->header) == uid ||
           sbx_kit_fail(kit, "", error,
                        "a mixin's %s must belong to uid %ld, or it takes that from "
                        "its owner; use COPY --chown, or leave the folder out",
                        path, uid);
}

static gboolean read_content(const SbxKit *kit, JsonObject *descriptor, const GPtrArray *requests,
                             SbxImageDraft *draft, const SbxStoreTask *job, GError **error)
{
    g_autoptr(SbxImage) content = sbx_image_draft_store(draft, job->store, error);
    g_autoptr(SbxRootfs) rootfs = content ? sbx_rootfs_read(content, job, error) : NULL;
    if (!rootfs || !check_skills(requests, rootfs, error))
        return FALSE;
    if (sbx_kit_is(kit, "mixin"))
        return check_owner(kit, rootfs, "/home", 0, error) &&
               check_owner(kit, rootfs, "/home/agent", AGENT_UID, error);
    return sbx_json_get(descriptor, "kits") || sbx_derive_provides(kit, descriptor, rootfs, error);
}

/* The one version that all its own names agree on. */
static char *dup_version(JsonObject *descriptor)
{
    g_autoptr(GPtrArray) versions = sbx_strings_new();
    const char *entry = NULL;
    for (guint i = 0; (entry = sbx_json_string_at(descriptor, "provides", i)); i++)
        if (strchr(entry, '@') && !g_str_has_prefix(entry, "deb/") &&
            !g_str_has_prefix(entry, "apk/"))
            sbx_strings_add_once(versions, strchr(entry, '@') + 1);
    return g_strdup(sbx_json_get_string_or(descriptor, "version",
                                           versions->len == 1 ? versions->pdata[0] : NULL));
}

static char *dup_joined(JsonObject *object, const char *name)
{
    g_autoptr(GPtrArray) list = sbx_json_dup_strings(object, name);
    return list ? g_strjoinv(",", (char **)list->pdata) : NULL;
}

static void annotate(JsonObject *annotations, JsonObject *descriptor, const GPtrArray *requests)
{
    g_autoptr(JsonObject) index = json_object_new();
    for (guint i = 0; i < requests->len; i++)
        sbx_json_add_to_set(index, "types", "%s",
                            ((SbxCapabilityRequest *)requests->pdata[i])->type);
    g_autofree char *text = sbx_json_print_sorted(descriptor);
    g_autofree char *types = dup_joined(index, "types");
    g_autofree char *licenses = dup_joined(descriptor, "licenses");
    g_autofree char *version = dup_version(descriptor);
    const char *const pairs[][2] = {
        {SBX_KIT_ANNOTATION "descriptor", text},
        {SBX_KIT_ANNOTATION "schema-version", "3"},
        {SBX_KIT_ANNOTATION "capabilities", types},
        {SBX_KIT_ANNOTATION "built-by",
         "{\"name\":\"libsandbox\",\"version\":\"" SBX_VERSION "\"}"},
        {"org.opencontainers.image.title", sbx_json_get_string(descriptor, "displayName")},
        {"org.opencontainers.image.description", sbx_json_get_string(descriptor, "description")},
        {"org.opencontainers.image.authors", sbx_json_get_string(descriptor, "author")},
        {"org.opencontainers.image.source", sbx_json_get_string(descriptor, "sourceUrl")},
        {"org.opencontainers.image.licenses", licenses},
        {"org.opencontainers.image.version", version},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(pairs); i++)
        if (pairs[i][1] && *pairs[i][1])
            json_object_set_string_member(annotations, pairs[i][0], pairs[i][1]);
}

SbxImage *sbx_publish(const SbxKit *kit, JsonObject *descriptor, SbxImageDraft *draft,
                      const SbxStoreTask *job, GError **error)
{
    g_autoptr(GPtrArray) requests = sbx_requests_new();
    sbx_requests_add(requests, kit, descriptor);
    g_autoptr(SbxScratch) scratch = sbx_scratch_new(job->store, error);
    g_autofree char *tar = scratch ? sbx_scratch_path(scratch, "sources.tar") : NULL;
    g_autoptr(SbxTarWriter) writer = tar ? sbx_tar_writer_new(tar, job->wait, error) : NULL;
    if (!writer || !read_content(kit, descriptor, requests, draft, job, error) ||
        !stage_context(writer, kit, requests, error))
        return NULL;
    g_autofree char *text = sbx_json_print_object(descriptor);
    if (!stage(writer, kit, "kit.yaml", text, error) ||
        (kit->recipe && !stage(writer, kit, "kit.dockerfile", kit->recipe, error)) ||
        (kit->legacy && !stage_old_files(writer, kit, error)) ||
        !sbx_tar_writer_finish(writer, error) || !sbx_image_draft_add_tar(draft, tar, job, error))
        return NULL;
    annotate(draft->annotations, descriptor, requests);
    return sbx_image_draft_store(draft, job->store, error);
}

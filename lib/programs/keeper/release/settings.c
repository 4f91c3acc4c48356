/* Releases git's configuration key by key. Git itself reads and edits the files, in a jail. */
#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "held/git-config.h"
#include "held/listing.h"
#include "held/stage.h"
#include "programs/keeper/release/release-private.h"
#include "workspace/git.h"

enum {
    SETTINGS_MAX = 1 << 20,
    PARSED_MAX = 64,
};

/* Tools make many repositories with the same configuration, so the latest ones are remembered. */
static GHashTable *parse(GBytes *content)
{
    static GHashTable *parsed;
    if (!parsed)
        parsed = g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref,
                                       (GDestroyNotify)g_hash_table_unref);
    if (!content || g_bytes_get_size(content) > SETTINGS_MAX)
        return NULL;
    GHashTable *settings = g_hash_table_lookup(parsed, content);
    if (settings)
        return g_hash_table_ref(settings);
    g_autoptr(GBytes) output = g_bytes_get_size(content) == 0
                                   ? g_bytes_ref(content)
                                   : sbx_git_ask((const char *[]){"settings", NULL}, NULL, content,
                                                 sbx_keeper_wait(), NULL);
    g_autoptr(GPtrArray) records = sbx_git_split_records(output);
    if (!records)
        return NULL;
    if (g_hash_table_size(parsed) >= PARSED_MAX)
        g_hash_table_remove_all(parsed);
    settings = sbx_git_settings_new(records);
    g_hash_table_insert(parsed, g_bytes_ref(content), g_hash_table_ref(settings));
    return settings;
}

static GBytes *load(const SbxVersion *version)
{
    if (!version->stamp.mode)
        return g_bytes_new("", 0);
    return S_ISREG(version->stamp.mode) ? sbx_version_load(version, SETTINGS_MAX) : NULL;
}

/* A submodule's git folder names its work tree, where the host's git would write files. */
static gboolean is_plain_work_tree(const GPtrArray *values, const char *file)
{
    if (!values)
        return TRUE;
    g_autofree char *folder = g_path_get_dirname(file);
    g_autofree char *tree = g_canonicalize_filename(values->pdata[0], folder);
    SbxTarget target = sbx_target_decide(tree, sbx_use_to_place(S_IFLNK));
    struct stat info;
    return values->len == 1 && strstr(file, "/modules/") &&
           sbx_text_matches(values->pdata[0], "(\\.\\./)+[^./][^/]*(/[^./][^/]*)*") &&
           target.verdict.effect == SBX_FILE_PASS && *target.relative &&
           sbx_stat_beneath(target.holds->root->fd, target.relative, &info) &&
           S_ISDIR(info.st_mode);
}

static gboolean is_harmless(GHashTable *settings, const char *key, const char *file)
{
    return g_str_equal(key, "core.worktree")
               ? is_plain_work_tree(g_hash_table_lookup(settings, key), file)
               : sbx_git_setting_is_harmless(settings, key);
}

gboolean sbx_settings_are_harmless(GBytes *content, const char *path)
{
    g_autoptr(GHashTable) settings = parse(content);
    g_autoptr(GList) keys = settings ? g_hash_table_get_keys(settings) : NULL;
    for (const GList *key = keys; key; key = key->next)
        if (!is_harmless(settings, key->data, path))
            return FALSE;
    return settings != NULL;
}

typedef struct {
    GPtrArray *edits;  /* the arguments of edit_settings */
    gboolean has_rest; /* Some change must wait for the user. */
} Merge;

static Merge plan_merge(GHashTable *base, GHashTable *own, GHashTable *host, const char *file)
{
    Merge merge = {sbx_strings_new()};
    g_autoptr(GPtrArray) keys = sbx_git_settings_compare(base, own);
    sbx_strings_add(merge.edits, "edit_settings", NULL);
    for (guint i = 0; i < keys->len; i++) {
        const char *key = keys->pdata[i];
        const GPtrArray *values = g_hash_table_lookup(own, key);
        if (sbx_git_settings_agree(host, own, key))
            continue;
        if (!sbx_git_settings_agree(host, base, key) || !is_harmless(own, key, file)) {
            merge.has_rest = TRUE;
            continue;
        }
        sbx_strings_add(merge.edits, key, NULL);
        sbx_strings_add_printf(merge.edits, "%u", values ? values->len : 0);
        if (values)
            sbx_strings_add_all(merge.edits, sbx_strv(values));
    }
    return merge;
}

/* It takes git's own lock, so that no edit of the host's is lost. A lock that is still there at a
 * command's end may have been left by a kill. */
static gboolean write_merged(SbxCandidate *self, const SbxVersion *seen, GBytes *content,
                             gboolean is_final)
{
    SbxHolds *holds = self->overlay->holds;
    g_auto(SbxPlace) place = SBX_NO_PLACE;
    g_auto(SbxVersion) host = SBX_NO_VERSION;
    g_autofree char *lock = g_strconcat(self->relative, ".lock", NULL);
    gboolean has_lock = sbx_place_open(&place, holds->root->fd, lock, FALSE) &&
                        mknodat(place.folder, place.name, S_IFREG | 0644, 0) == 0;
    SbxVersion merged = {seen->stamp.mode ? seen->stamp : self->version.stamp, content, .fd = -1};
    merged.stamp.mtime = self->version.stamp.mtime;
    gboolean is_written = (has_lock || is_final) &&
                          sbx_stage_read_host(holds, self->relative, &host) &&
                          sbx_stamps_match(&host.stamp, &seen->stamp) &&
                          sbx_overlay_write_host(self->overlay, self->relative, &merged) == 0;
    if (has_lock)
        unlinkat(place.folder, place.name, 0);
    return is_written;
}

/* What we have merged is no change of the host's. */
static void move_base(SbxCandidate *self)
{
    sbx_version_clear(&self->base.version);
    if (sbx_stage_read_host(self->overlay->holds, self->relative, &self->base.version))
        sbx_holds_write_base(self->overlay->holds, self->relative, &self->base);
}

gboolean sbx_release_settings(SbxCandidate *self, gboolean is_final)
{
    g_auto(SbxVersion) host = SBX_NO_VERSION;
    if (!sbx_stage_read_host(self->overlay->holds, self->relative, &host))
        return TRUE;
    gboolean is_untouched = sbx_versions_are_alike(&self->base.version, &host);
    g_autoptr(GBytes) base_content = load(&self->base.version);
    g_autoptr(GBytes) host_content = load(&host);
    g_autoptr(GHashTable) own = parse(self->version.bytes);
    g_autoptr(GHashTable) base = own ? parse(base_content) : NULL;
    g_autoptr(GHashTable) hosts = base ? parse(host_content) : NULL;
    if (!hosts)
        return TRUE;
    Merge merge = plan_merge(base, own, hosts, self->path);
    g_autoptr(GPtrArray) edits = merge.edits;
    gboolean is_whole = is_untouched && !merge.has_rest;
    /* A file that git tracks is released as it is, or not at all. */
    if (!is_whole && self->reason != SBX_HELD_AS_GIT_CONFIG)
        return TRUE;
    if (is_whole || edits->len > 1) {
        g_autoptr(GBytes) content =
            is_whole ? g_bytes_ref(self->version.bytes)
                     : sbx_git_ask(sbx_strv(edits), NULL, host_content, sbx_keeper_wait(), NULL);
        if (!content || !write_merged(self, &host, content, is_final))
            return !content;
        if (is_untouched && merge.has_rest)
            move_base(self);
    }
    self->is_released = !merge.has_rest && sbx_overlay_discard(self->overlay, self->relative) == 0;
    return TRUE;
}

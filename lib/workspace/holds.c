/* Holds what the host executes. lib/data/protections.json lists it by kind. */
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "policy/glob.h"
#include "workspace/mounts.h"
#include "workspace/scan-private.h"

/* Only the folder is resolved: the last name may be a link that a sandbox made. */
static void add_resolved(SbxScan *scan, const char *given, SbxMarkKind kind, SbxMarkFlags flags)
{
    const char *rest = NULL;
    g_autofree char *head = sbx_glob_split(given, &rest);
    g_autofree char *parent = g_path_get_dirname(head);
    g_autofree char *real = sbx_path_resolve(parent);
    g_autofree char *path = g_build_filename(real, strrchr(head, '/') + 1, NULL);
    g_autofree char *escaped = sbx_glob_escape(path);
    g_autofree char *pattern = g_build_filename(escaped, rest, NULL);
    sbx_file_rules_add(scan->by_name, &(SbxMark){pattern, kind, flags});
}

static void add_everywhere(SbxScan *scan, GPtrArray *taken, SbxMarkKind kind)
{
    g_autoptr(GPtrArray) patterns = taken;
    for (guint i = 0; i < patterns->len; i++) {
        g_autofree char *pattern = sbx_path_join("/**", patterns->pdata[i]);
        sbx_file_rules_add(scan->by_name, &(SbxMark){pattern, kind, SBX_MARK_BUILT_IN});
    }
}

static void hold_in_home(SbxScan *scan, JsonObject *table)
{
    g_autoptr(GPtrArray) entries = sbx_protections_list(table, "executed_in_home");
    g_autoptr(GPtrArray) moved = sbx_protections_list_moved(entries, scan->policy.home);
    g_autofree char *home = sbx_glob_escape(scan->policy.home);
    for (guint i = 0; i < entries->len; i++) {
        const char *entry = entries->pdata[i];
        g_autofree char *pattern = *entry == '~' ? sbx_path_join(home, entry + 2) : NULL;
        if (pattern)
            sbx_file_rules_add(scan->by_name,
                               &(SbxMark){pattern, SBX_MARK_EXECUTED, SBX_MARK_BUILT_IN});
    }
    for (guint i = 0; i < moved->len; i++)
        add_resolved(scan, moved->pdata[i], SBX_MARK_EXECUTED, SBX_MARK_BUILT_IN);
}

static gboolean is_held(const SbxScan *scan, const char *path, SbxFileUse use)
{
    SbxFileVerdict verdict =
        sbx_file_rules_decide(scan->by_name, path, SBX_USE_CHANGE | use, &(SbxFileFacts){0});
    return verdict.effect == SBX_FILE_HOLD && verdict.reason != SBX_HELD_BY_CHOICE;
}

/* Finds the held paths at the top of a folder, and in the folders that lead to held names. */
static void list_held(SbxScan *scan, SbxMatch *match, const char *folder)
{
    g_autoptr(GArray) listing = sbx_folder_read(folder);
    for (guint i = 0; listing && i < listing->len; i++) {
        const SbxListed *listed = &g_array_index(listing, SbxListed, i);
        g_autofree char *path = sbx_path_join(folder, listed->name);
        if (is_held(scan, path, listed->type == DT_DIR ? SBX_USE_FOLDER : 0))
            g_hash_table_add(match->paths, g_steal_pointer(&path));
        else if (listed->type == DT_DIR && !g_str_has_suffix(folder, "/.git") &&
                 is_held(scan, path, SBX_USE_SYMLINK))
            list_held(scan, match, path);
    }
}

void sbx_scan_hold_executed(SbxScan *scan, JsonObject *table)
{
    const GPtrArray *mounts = scan->policy.mounts;
    add_everywhere(scan, sbx_protections_list(table, "executed"), SBX_MARK_EXECUTED);
    hold_in_home(scan, table);
    add_everywhere(scan, sbx_json_dup_strings(table, "dependencies"), SBX_MARK_DEPENDENCIES);
    if (mounts->len > 0)
        sbx_file_rules_add_path(
            scan->by_name, &(SbxMark){((SbxMount *)mounts->pdata[0])->host, SBX_MARK_WORKSPACE});
    for (guint i = 0; i < scan->policy.rules->len; i++) {
        const SbxRule *rule = scan->policy.rules->pdata[i];
        if (rule->kind == SBX_POLICY_UNPROTECT && !rule->ignored)
            add_resolved(scan, rule->value, SBX_MARK_UNPROTECT, 0);
    }
    const SbxRule *rule =
        sbx_rules_add(scan->own_rules, SBX_POLICY_HOLD, "(files that the host executes)",
                      SBX_SOURCE_BUILT_IN, SBX_SCOPE_BUILT_IN);
    SbxMatch *match = sbx_scan_add_match(scan, rule, SBX_MARK_EXECUTED);
    g_autoptr(GList) trees = g_hash_table_get_keys(scan->trees);
    for (const GList *tree = trees; tree; tree = tree->next) {
        /* This name is held wherever the protection has not been lifted as a whole. */
        g_autofree char *sample = g_build_filename(tree->data, "tmp/any/.git", NULL);
        scan->restricts_writes |= is_held(scan, sample, 0);
        if (scan->searches)
            list_held(scan, match, tree->data);
    }
}

#include "programs/keeper/covers.h"

#include <errno.h>

#include "base/file.h"
#include "held/listing.h"
#include "held/stage.h"
#include "ipc/file-change.h"
#include "jail/enter.h"
#include "programs/keeper/moves.h"
#include "programs/keeper/notices.h"

static GHashTable *covered; /* the struct stat of the private copy on each path */

static gboolean is_same_file(const struct stat *seen, const struct stat *copy)
{
    return copy && seen->st_dev == copy->st_dev && seen->st_ino == copy->st_ino;
}

/* `copy` is NULL if the path is to have no mount. */
static void plan_cover(SbxView *mounts, const char *path, const struct stat *copy, char *source)
{
    if (!covered)
        covered = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autofree char *place = sbx_moves_follow(path);
    struct stat seen;
    sbx_stat_beneath(keeper.jail_root, place + 1, &seen);
    /* A mount goes along with a file that another program sets aside, and comes back with it. */
    gboolean has_old = is_same_file(&seen, g_hash_table_lookup(covered, path)) ||
                       (seen.st_mode && seen.st_nlink == 0);
    if (!g_hash_table_contains(mounts->by_path, place) &&
        (copy ? !is_same_file(&seen, copy) : has_old))
        sbx_view_add(mounts, &(SbxViewEntry){place, SBX_VIEW_READ_ONLY,
                                             has_old ? SBX_ENTRY_REPLACES : 0, source});
    if (copy)
        g_hash_table_insert(covered, g_strdup(path), g_memdup2(copy, sizeof *copy));
    else
        g_hash_table_remove(covered, path);
}

static void mount_all(const SbxView *mounts)
{
    g_autoptr(GError) error = NULL;
    if (mounts->entries->len > 0 &&
        !sbx_jail_cover(keeper.jail, mounts, sbx_keeper_wait(), &error) &&
        !sbx_jail_has_ended(keeper.jail))
        sbx_notify("the sandbox cannot see its held files: %s", error->message);
}

/* With `holds`, it leaves the mounts that still have a private copy. */
static void uncover(const char *folder, const SbxHolds *holds)
{
    g_autoptr(SbxView) mounts = sbx_view_new();
    g_autofree char **borrowed =
        covered ? (char **)g_hash_table_get_keys_as_array(covered, NULL) : NULL;
    g_auto(GStrv) paths = g_strdupv(borrowed);
    for (char **path = paths; path && *path; path++) {
        SbxTarget target = sbx_target_locate(*path);
        if (sbx_path_is_within(*path, folder) &&
            (!holds || (target.holds == holds &&
                        sbx_holds_look(holds, target.relative, NULL) != SBX_PRIVATE_FILE)))
            plan_cover(mounts, *path, NULL, NULL);
    }
    mount_all(mounts);
}

void sbx_covers_remove(const char *path)
{
    uncover(path, NULL);
}

/* A removed name is held as what the host has there. */
static gboolean is_held_here(const SbxHolds *holds, const SbxFound *found, const char *path)
{
    g_auto(SbxVersion) host = SBX_NO_VERSION;
    if (!found->type)
        sbx_stage_read_host(holds, found->path, &host);
    return sbx_target_decide(path, sbx_use_to_place(found->type | host.stamp.mode)).is_held;
}

static void plan_below(SbxView *mounts, SbxHolds *holds, const char *relative)
{
    g_autofree char *top = sbx_relative_join(holds->root->path, relative);
    g_autoptr(GArray) held = sbx_holds_list(holds, relative);
    /* A mount cannot be reached once its file has been set aside. */
    uncover(top, holds);
    if (held->len == 0 && *relative)
        sbx_unstage(holds, relative);
    for (guint i = 0; i < held->len; i++) {
        const SbxFound *found = &g_array_index(held, SbxFound, i);
        g_autofree char *path = sbx_path_join(holds->root->path, found->path);
        g_autofree char *source =
            g_build_filename(holds->folder, SBX_HELD_FILES, found->path, NULL);
        struct stat copy;
        if (!is_held_here(holds, found, path))
            continue;
        if (!sbx_stage(holds, found->path))
            sbx_notify("the sandbox cannot see the held file %s: %s", path, g_strerror(errno));
        else if (sbx_holds_look(holds, found->path, &copy) == SBX_PRIVATE_FILE)
            plan_cover(mounts, path, &copy, source);
    }
}

void sbx_covers_follow(SbxHolds *holds)
{
    g_autoptr(GPtrArray) news = sbx_holds_take_news(holds);
    g_autoptr(SbxView) mounts = sbx_view_new();
    for (guint i = 0; keeper.jail && news && i < news->len; i++)
        if (i == 0 || !g_str_equal(news->pdata[i], news->pdata[i - 1]))
            plan_below(mounts, holds, news->pdata[i]);
    mount_all(mounts);
}

gboolean sbx_covers_check_all(void)
{
    gboolean shows_any = FALSE;
    for (guint i = 0; keeper.jail && i < keeper.holds->len; i++) {
        SbxHolds *holds = keeper.holds->pdata[i];
        if (!sbx_holds_exist(holds) || !sbx_holds_lock(holds, sbx_keeper_wait(), NULL))
            continue;
        g_autoptr(GPtrArray) news = sbx_holds_take_news(holds);
        g_autoptr(SbxView) mounts = sbx_view_new();
        plan_below(mounts, holds, "");
        mount_all(mounts);
        sbx_holds_unlock(holds);
        shows_any |= holds->stage >= 0;
    }
    return shows_any;
}

void sbx_covers_withdraw(void)
{
    for (guint i = 0; keeper.holds && i < keeper.holds->len; i++) {
        SbxHolds *holds = keeper.holds->pdata[i];
        if (holds->fd < 0 || !sbx_holds_lock(holds, sbx_keeper_wait(), NULL))
            continue;
        sbx_stage_leave(holds);
        sbx_holds_unlock(holds);
    }
}

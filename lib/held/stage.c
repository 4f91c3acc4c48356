#include "held/stage.h"

#include <sys/file.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"

enum {
    /* No real file is from this second of 1981. */
    PLACEHOLDER_TIME = 347155202,
};

/* A record is one digit of these flags, and the path. */
typedef enum {
    SET_ASIDE = 1,
    HAS_EMPTY_FILE = 2,
    HAS_EMPTY_FOLDER = 4,
} Staged;

static char *name_record(const char *path)
{
    return sbx_holds_name_file("staged", path);
}

static char *name_aside(const char *path)
{
    g_autofree char *record = name_record(path);
    return g_strconcat(record, ".aside", NULL);
}

static Staged read_record(const SbxHolds *holds, const char *path)
{
    g_autofree char *name = holds->fd < 0 ? NULL : name_record(path);
    sbx_autofd int fd = !name ? -1 : openat(holds->fd, name, O_RDONLY | O_CLOEXEC);
    char digit = '0';
    return fd >= 0 && read(fd, &digit, 1) == 1 ? (Staged)(digit - '0') & 7 : 0;
}

static gboolean write_record(const SbxHolds *holds, const char *path, Staged staged)
{
    g_autofree char *name = name_record(path);
    g_autofree char *text = g_strdup_printf("%d%s", staged, path);
    sbx_autofd int fd = openat(holds->fd, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return fd >= 0 && sbx_fd_write_all(fd, text, strlen(text));
}

/* The host may have written in it, or put its own file there. */
static gboolean is_placeholder(Staged staged, const SbxStamp *stamp)
{
    if (S_ISDIR(stamp->mode))
        return (staged & HAS_EMPTY_FOLDER) != 0;
    return staged & HAS_EMPTY_FILE && S_ISREG(stamp->mode) && stamp->size == 0 &&
           (stamp->mtime / 1000000000 == PLACEHOLDER_TIME || !(stamp->mode & ALLPERMS));
}

static gboolean read_aside(const SbxHolds *holds, const char *path, SbxVersion *version)
{
    g_autofree char *folder = g_strdup(path);
    for (char *slash = strchr(folder, '\0'); slash; slash = strrchr(folder, '/')) {
        *slash = '\0';
        if (!(read_record(holds, folder) & SET_ASIDE))
            continue;
        g_autofree char *aside = name_aside(folder);
        g_autofree char *whole = sbx_relative_join(aside, sbx_relative_strip(path, folder));
        return sbx_version_read(version, holds->fd, whole);
    }
    return TRUE;
}

gboolean sbx_stage_read_host(const SbxHolds *holds, const char *path, SbxVersion *version)
{
    if (!sbx_version_read(version, holds->root->fd, path))
        return FALSE;
    if (version->stamp.mode && !is_placeholder(read_record(holds, path), &version->stamp))
        return TRUE;
    sbx_version_clear(version);
    *version = SBX_NO_VERSION;
    return holds->fd < 0 || read_aside(holds, path, version);
}

gboolean sbx_stage_is_placeholder(const SbxHolds *holds, const char *path)
{
    struct stat info;
    Staged staged = read_record(holds, path);
    if (!staged || staged & SET_ASIDE || !sbx_stat_beneath(holds->root->fd, path, &info))
        return FALSE;
    SbxStamp stamp = sbx_stamp_from(&info);
    return is_placeholder(staged, &stamp);
}

void sbx_stage_forget(SbxHolds *holds, const char *path)
{
    g_autofree char *name = name_record(path);
    unlinkat(holds->fd, name, 0);
}

/* The host may have made the name anew, and a killed move leaves a part at both ends. So two
 * folders are merged, and of two files that differ both are kept. */
static gboolean bring_back(const SbxHolds *holds, const char *aside, const char *path)
{
    int root = holds->root->fd;
    g_auto(SbxVersion) old = SBX_NO_VERSION;
    g_auto(SbxVersion) now = SBX_NO_VERSION;
    if (!sbx_version_read(&old, holds->fd, aside) || !sbx_version_read(&now, root, path))
        return FALSE;
    if (S_ISDIR(old.stamp.mode) && S_ISDIR(now.stamp.mode)) {
        g_autoptr(GArray) entries = sbx_list_beneath(holds->fd, aside, FALSE);
        for (guint i = 0; entries && i < entries->len; i++) {
            const char *inner = g_array_index(entries, SbxFound, i).path;
            g_autofree char *target = sbx_relative_join(path, sbx_relative_get_name(inner));
            if (!bring_back(holds, inner, target))
                return FALSE;
        }
        return entries && sbx_remove_beneath(holds->fd, aside);
    }
    if (!old.stamp.mode || sbx_versions_are_alike(&old, &now))
        return sbx_remove_beneath(holds->fd, aside);
    g_autofree char *target =
        now.stamp.mode ? g_strdup_printf("%s.before-%08x", path, g_random_int()) : g_strdup(path);
    return sbx_make_parents_beneath(root, target, 0755) &&
           sbx_move_beneath(holds->fd, aside, root, target);
}

static gboolean unstage_one(SbxHolds *holds, const char *path)
{
    struct stat info;
    Staged staged = read_record(holds, path);
    if (!staged)
        return TRUE;
    g_auto(SbxPlace) place = SBX_NO_PLACE;
    if (sbx_place_open(&place, holds->root->fd, path, TRUE) &&
        fstatat(place.folder, place.name, &info, AT_SYMLINK_NOFOLLOW) == 0) {
        SbxStamp stamp = sbx_stamp_from(&info);
        /* A folder that the host has put files in is the host's now. */
        if (is_placeholder(staged, &stamp))
            unlinkat(place.folder, place.name, S_ISDIR(info.st_mode) ? AT_REMOVEDIR : 0);
    }
    g_autofree char *aside = name_aside(path);
    if (staged & SET_ASIDE && !bring_back(holds, aside, path))
        return FALSE;
    sbx_version_remove_draft(holds->fd, aside);
    sbx_stage_forget(holds, path);
    return TRUE;
}

gboolean sbx_unstage(SbxHolds *holds, const char *path)
{
    g_autoptr(GArray) below = sbx_list_beneath(holds->root->private_fd, path, TRUE);
    for (guint i = below ? below->len : 0; i-- > 0;)
        if (!unstage_one(holds, g_array_index(below, SbxFound, i).path))
            return FALSE;
    return unstage_one(holds, path);
}

static GPtrArray *list_staged(const SbxHolds *holds)
{
    GPtrArray *paths = sbx_strings_new();
    g_autoptr(GArray) names = sbx_list_beneath(holds->fd, "staged", FALSE);
    for (guint i = 0; names && i < names->len; i++) {
        const char *name = g_array_index(names, SbxFound, i).path;
        g_autofree char *file = g_build_filename(holds->folder, name, NULL);
        g_autofree char *text =
            strchr(name, '.') ? NULL : sbx_file_read(file, PATH_MAX, NULL, NULL);
        if (text && *text)
            sbx_strings_add(paths, text + 1, NULL);
        else if (text)
            unlink(file);
    }
    sbx_strings_sort(paths);
    return paths;
}

gboolean sbx_unstage_all(SbxHolds *holds)
{
    g_autoptr(GPtrArray) paths = list_staged(holds);
    gboolean is_done = TRUE;
    for (guint i = paths->len; i-- > 0;)
        is_done &= unstage_one(holds, paths->pdata[i]);
    if (paths->len > 0)
        sbx_holds_announce(holds, "");
    return is_done;
}

gboolean sbx_stage_show_mode(const SbxHolds *holds, const char *path, mode_t mode)
{
    if (!sbx_stage_is_placeholder(holds, path))
        return TRUE;
    sbx_autofd int fd = sbx_open_beneath(holds->root->fd, path, O_RDONLY | O_DIRECTORY);
    return fd >= 0 && fchmod(fd, (mode & ACCESSPERMS) | S_IRWXU) == 0;
}

static gboolean make_placeholder(const SbxHolds *holds, const char *path, gboolean is_folder)
{
    static const struct timespec times[] = {{PLACEHOLDER_TIME, 0}, {PLACEHOLDER_TIME, 0}};
    struct stat copy;
    g_auto(SbxPlace) place = SBX_NO_PLACE;
    if (!sbx_place_open(&place, holds->root->fd, path, TRUE))
        return FALSE;
    if (is_folder)
        return mkdirat(place.folder, place.name, S_IRWXU) == 0 &&
               sbx_holds_look(holds, path, &copy) && sbx_stage_show_mode(holds, path, copy.st_mode);
    /* Until it has its time, its mode marks it. */
    sbx_autofd int fd =
        openat(place.folder, place.name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0);
    return fd >= 0 && futimens(fd, times) == 0 && fchmod(fd, 0644) == 0;
}

static Staged find_need(SbxPrivateKind kind, guint32 hosts_mode)
{
    if (kind == SBX_PRIVATE_NONE)
        return 0;
    if (kind == SBX_PRIVATE_REMOVED)
        return hosts_mode ? SET_ASIDE : 0;
    if (hosts_mode && S_ISDIR(hosts_mode) == (kind == SBX_PRIVATE_FOLDER))
        return 0;
    return (hosts_mode ? SET_ASIDE : 0) |
           (kind == SBX_PRIVATE_FOLDER ? HAS_EMPTY_FOLDER : HAS_EMPTY_FILE);
}

/* No search of the root finds it there, so no other name may lead to it. */
static gboolean set_aside(const SbxHolds *holds, const char *path)
{
    g_autofree char *aside = name_aside(path);
    return sbx_move_beneath(holds->root->fd, path, holds->fd, aside) &&
           sbx_unshare_beneath(holds->fd, aside);
}

static gboolean stage_one(SbxHolds *holds, const char *path, SbxPrivateKind kind)
{
    struct stat info;
    g_auto(SbxVersion) host = SBX_NO_VERSION;
    if (!sbx_stage_read_host(holds, path, &host) || !sbx_stat_beneath(holds->root->fd, path, &info))
        return FALSE;
    Staged need = find_need(kind, host.stamp.mode);
    SbxStamp stamp = sbx_stamp_from(&info);
    if (need == read_record(holds, path) &&
        (need == SET_ASIDE ? !info.st_mode : !need || is_placeholder(need, &stamp)))
        return TRUE;
    if (!sbx_unstage(holds, path) || !sbx_stat_beneath(holds->root->fd, path, &info))
        return FALSE;
    need = find_need(kind, info.st_mode);
    return !need ||
           (write_record(holds, path, need) && (!(need & SET_ASIDE) || set_aside(holds, path)) &&
            (need == SET_ASIDE || make_placeholder(holds, path, (need & HAS_EMPTY_FOLDER) != 0)));
}

static int open_users(const SbxHolds *holds)
{
    return openat(holds->fd, "users", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
}

gboolean sbx_stage(SbxHolds *holds, const char *path)
{
    if (holds->stage < 0 &&
        ((holds->stage = open_users(holds)) < 0 || flock(holds->stage, LOCK_SH) < 0))
        return FALSE;
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        g_autofree char *start = g_strndup(path, (gsize)(end - path));
        SbxPrivateKind kind = sbx_holds_look(holds, start, NULL);
        if (!stage_one(holds, start, kind))
            return FALSE;
        if (kind != SBX_PRIVATE_FOLDER)
            break;
    }
    return TRUE;
}

void sbx_stage_leave(SbxHolds *holds)
{
    sbx_fd_close(&holds->stage);
    sbx_autofd int users = open_users(holds);
    if (flock(users, LOCK_EX | LOCK_NB) == 0)
        sbx_unstage_all(holds);
}

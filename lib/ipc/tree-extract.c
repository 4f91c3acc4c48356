/* Every step is taken from a folder's descriptor, so one that is swapped for a link meanwhile leads
 * nowhere. A file gets its name only when it is whole, so no hard link is written through. Until
 * then it has no name at all where the file system allows that, so a kill leaves nothing behind. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/fd.h"
#include "ipc/tree.h"

typedef struct {
    int fd; /* -1 unless it is a file or a folder */
    char *name;
    char *draft; /* the name that it has until it is whole, or NULL */
    gboolean is_unnamed;
    gint64 mtime;
    gboolean is_new_folder;
} Level;

typedef struct {
    SbxTreeSink sink;
    uid_t owner;
    gid_t group;
    char *top_name;
    guint depth;
    Level levels[SBX_TREE_DEPTH_MAX + 1]; /* the first is the folder that we were given */
} Extractor;

static gboolean fail_writing(const Extractor *self, GError **error)
{
    int cause = errno;
    g_autoptr(GString) path = g_string_new(NULL);
    for (guint i = 1; i <= self->depth; i++)
        g_string_append_printf(path, "%s%s", i > 1 ? "/" : "", self->levels[i].name);
    errno = cause;
    return sbx_fail_errno(error, "cannot write %s", path->str);
}

static char *new_draft_name(void)
{
    return g_strdup_printf(".sbx-%08x%08x", g_random_int(), g_random_int());
}

static gboolean begin_file(Level *level, int folder, mode_t mode)
{
    level->fd = openat(folder, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
    level->is_unnamed = level->fd >= 0;
    g_autofree char *draft = level->is_unnamed ? NULL : new_draft_name();
    if (draft &&
        (level->fd = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode)) >= 0)
        level->draft = g_steal_pointer(&draft);
    return level->fd >= 0;
}

/* Makes a symlink, or for a NULL `target` names the file. */
static gboolean link_as(const Level *level, int folder, const char *name, const char *target)
{
    g_autofree char *unnamed = g_strdup_printf("/proc/self/fd/%d", level->fd);
    return (target ? symlinkat(target, folder, name)
                   : linkat(AT_FDCWD, unnamed, folder, name, AT_SYMLINK_FOLLOW)) == 0;
}

/* Only a rename replaces what is there, so a name that is taken needs a draft. */
static gboolean make_name(Level *level, int folder, const char *target)
{
    if (link_as(level, folder, level->name, target))
        return TRUE;
    g_autofree char *draft = errno == EEXIST ? new_draft_name() : NULL;
    if (draft && link_as(level, folder, draft, target))
        level->draft = g_steal_pointer(&draft);
    return level->draft != NULL;
}

static gboolean give_away(const Extractor *self, const Level *level, int folder)
{
    if (self->owner == (uid_t)-1)
        return TRUE;
    return (level->fd >= 0 ? fchown(level->fd, self->owner, self->group)
                           : fchownat(folder, level->draft ? level->draft : level->name,
                                      self->owner, self->group, AT_SYMLINK_NOFOLLOW)) == 0;
}

static gboolean begin(SbxTreeSink *sink, const SbxTreeEntry *entry, GError **error)
{
    Extractor *self = (Extractor *)sink;
    int folder = self->levels[self->depth].fd;
    Level *level = &self->levels[++self->depth];
    *level = (Level){-1, g_strdup(self->depth == 1 ? self->top_name : entry->name),
                     .mtime = entry->mtime};
    if (S_ISDIR(entry->mode)) {
        level->is_new_folder =
            mkdirat(folder, level->name, (entry->mode & ACCESSPERMS) | S_IRWXU) == 0;
        if (level->is_new_folder || errno == EEXIST)
            level->fd =
                openat(folder, level->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        return (level->fd >= 0 && (!level->is_new_folder || give_away(self, level, folder))) ||
               fail_writing(self, error);
    }
    if (!S_ISREG(entry->mode) && !S_ISLNK(entry->mode))
        return sbx_fail(error, SBX_ERROR_PROTOCOL,
                        "the files are refused: %s is no file, folder or symlink", level->name);
    if (g_str_equal(level->name, "."))
        return sbx_fail(error, SBX_ERROR_INVALID, "the source is not a folder");
    gboolean is_begun = S_ISLNK(entry->mode) ? make_name(level, folder, entry->target)
                                             : begin_file(level, folder, entry->mode & ACCESSPERMS);
    return (is_begun && give_away(self, level, folder)) || fail_writing(self, error);
}

static gboolean write_piece(SbxTreeSink *sink, const void *data, gsize size, GError **error)
{
    Extractor *self = (Extractor *)sink;
    return sbx_fd_write_all(self->levels[self->depth].fd, data, size) || fail_writing(self, error);
}

static void leave(Extractor *self)
{
    Level *level = &self->levels[self->depth--];
    if (level->draft)
        unlinkat(self->levels[self->depth].fd, level->draft, 0);
    sbx_fd_close(&level->fd);
    g_free(level->name);
    g_free(level->draft);
}

static gboolean end(SbxTreeSink *sink, GError **error)
{
    Extractor *self = (Extractor *)sink;
    Level *level = &self->levels[self->depth];
    int folder = self->levels[self->depth - 1].fd;
    if (level->fd >= 0 && (level->draft || level->is_unnamed || level->is_new_folder))
        futimens(level->fd, (struct timespec[]){{0, UTIME_OMIT}, {level->mtime, 0}});
    if (level->is_unnamed && !make_name(level, folder, NULL))
        return fail_writing(self, error);
    if (level->draft && renameat(folder, level->draft, folder, level->name) < 0)
        return fail_writing(self, error);
    g_clear_pointer(&level->draft, g_free);
    leave(self);
    return TRUE;
}

static void free_extractor(SbxTreeSink *sink)
{
    Extractor *self = (Extractor *)sink;
    while (self->depth > 0)
        leave(self);
    sbx_fd_close(&self->levels[0].fd);
    g_free(self->top_name);
    g_free(self);
}

SbxTreeSink *sbx_tree_extractor_new(int folder, const char *name, uid_t owner, gid_t group)
{
    Extractor *self = g_new(Extractor, 1);
    *self = (Extractor){{begin, write_piece, end, free_extractor},
                        owner,
                        group,
                        g_strdup(name),
                        .levels = {{folder}}};
    return &self->sink;
}

char *sbx_tree_choose_place(const char *source, const char *destination, char **name,
                            GError **error)
{
    g_autofree char *own_name = g_path_get_basename(source);
    gboolean gives_contents =
        g_str_equal(own_name, ".") || g_str_equal(own_name, "..") || g_str_equal(own_name, "/");
    if (g_file_test(destination, G_FILE_TEST_IS_DIR)) {
        *name = g_strdup(gives_contents ? "." : own_name);
        return g_strdup(destination);
    }
    g_autofree char *folder = g_path_get_dirname(destination);
    if (!*destination || !g_file_test(folder, G_FILE_TEST_IS_DIR)) {
        sbx_error_set(error, SBX_ERROR_INVALID, "there is no folder '%s'",
                      *destination ? folder : "");
        return NULL;
    }
    *name = g_path_get_basename(destination);
    return g_steal_pointer(&folder);
}

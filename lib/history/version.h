/* A version is all that one path had at one time. These functions set errno on failure. */
#pragma once

#include "base/beneath.h"

/* This is stored as it is. A mode of 0 means that nothing was there. */
typedef struct {
    guint32 mode;
    guint32 gid;
    guint64 links;
    guint64 inode;
    guint64 size;
    gint64 mtime; /* nanoseconds */
    gint64 ctime;
    guint64 staged; /* for git's index, sbx_git_index_hash_staged() */
} SbxStamp;

typedef struct {
    SbxStamp stamp;
    /* The content is in one of these three, or else it is not known. */
    GBytes *bytes; /* a small file's, or a symlink's target */
    char *object;  /* the path of a file of ours */
    int fd;
    GBytes *attributes; /* for each extended one, its name, a NUL, a 32-bit size and the value */
} SbxVersion;

#define SBX_NO_VERSION ((SbxVersion){.fd = -1})

SbxStamp sbx_stamp_from(const struct stat *info);
/* Whether nothing has written to it, replaced it or changed its mode in between. */
gboolean sbx_stamps_match(const SbxStamp *one, const SbxStamp *other);

/* Takes the version that is there now. A regular file stays open, unless it cannot be read. */
gboolean sbx_version_read(SbxVersion *version, int root, const char *path);
void sbx_version_clear(SbxVersion *version);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SbxVersion, sbx_version_clear)

/* Whether the file has a writer, or has had one since this version was taken. */
gboolean sbx_version_is_being_written(const SbxVersion *version);

gboolean sbx_version_has_content(const SbxVersion *version);
/* Returns a new descriptor of the content. */
int sbx_version_open(const SbxVersion *version);
/* Returns the content, unless it is unknown or over `limit` bytes. */
GBytes *sbx_version_load(const SbxVersion *version, gsize limit);

/* Whether a user would call them the same. Where a content is not known, its time stands for it. */
gboolean sbx_versions_are_alike(const SbxVersion *one, const SbxVersion *other);

/* Puts the version there in one step, in the place of anything but a folder. Of a folder it makes
 * only the name, and leaves it open to its owner. */
gboolean sbx_version_write(const SbxVersion *version, int root, const char *path);
/* Removes what such a write, or a move to that path, has left if it was killed. */
void sbx_version_remove_draft(int root, const char *path);
/* Gives what is there the version's mode, group, time and extended attributes. */
gboolean sbx_version_write_attributes(const SbxVersion *version, int root, const char *path);
/* Makes `path` another name of a file, in one step. */
gboolean sbx_link_beneath(int from_root, const char *from, int root, const char *path);

/* Makes each file at or below the path a copy of its own, if it has other names. */
gboolean sbx_unshare_beneath(int root, const char *path);
/* Renames it, or else copies it and then removes it. A kill leaves all or nothing under the new
 * name, and in the first case maybe a part under the old one. */
gboolean sbx_move_beneath(int from_root, const char *from, int root, const char *path);

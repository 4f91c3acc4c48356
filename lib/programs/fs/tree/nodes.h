/* The files and folders that the guest knows, and the names that it knows them by.
 *
 * A node holds no descriptor. It is reached anew by name (reach.h), so the mounts of the view
 * always apply. Nodes are freed only by sbx_fs_nodes_sweep(), between requests. */
#pragma once

#include "programs/fs/tree/host.h"

enum {
    /* Above this many nodes and names together, the guest is told to forget what it does not use.
     * At twice as many, no more are made. */
    SBX_FS_TABLE_SOFT_MAX = 600000
};

typedef struct SbxFsNode SbxFsNode;

typedef struct SbxFsName {
    SbxFsNode *folder;
    const char *text;
    SbxFsNode *node;
    struct SbxFsName *next; /* the node's next name */
    gboolean is_leased;
} SbxFsName;

typedef struct {
    guint64 device;
    guint64 inode;
    gint64 birth;
    /* The node of its mount's root. One file has two nodes if it is on two mounts. */
    guint64 mount;
} SbxFsIdentity;

/* If none of this has changed, then neither has the content. */
typedef struct {
    guint64 size;
    gint64 mtime;
    gint64 ctime;
} SbxFsStamp;

typedef enum {
    SBX_FS_OUTSIDE_GIT, /* This includes git's objects, which never change. */
    SBX_FS_GIT_TOP,
    SBX_FS_INSIDE_GIT,
} SbxFsGitPlace;

/* A file that the guest has open. */
typedef struct {
    guint64 id;
    SbxFsNode *node;
    int fd;
    int access;
    gboolean is_git_index;
} SbxFsFile;

struct SbxFsNode {
    guint64 id;
    guint64 lookups;
    SbxFsIdentity identity;
    SbxFsStamp stamp;
    union {
        gint64 settles_at; /* Until then, a file could change again and keep its stamp. */
        guint64 doubts;    /* See sbx_fs_name_doubt(). */
    };
    SbxFsName *names; /* A folder has at most one. */
    GSList *files;
    struct SbxFsHold *hold;
    guint32 references; /* from its entries, its files and its hold */
    guint32 mode;
    guint32 links;
    guint32 replays;   /* the host's changes to its entries that are yet to be replayed */
    guint32 unheld_at; /* when a folder was last found to have no held files (held.c) */
    int watch;
    guint git : 2;
    guint is_mount_root : 1;
    guint is_skeleton : 1;
    guint is_guest_folder : 1;
    guint is_shared_file : 1; /* It stands for whichever file has its name. */
    guint is_private : 1;     /* It is the private copy of a held file. */
    guint is_stand_in : 1;    /* It leads to a guest folder, and the host does not have it. */
    guint is_retired : 1;     /* It was removed, so a file with its identity is another file. */
    guint is_cached : 1;      /* The guest may have its attributes, pages or listing. */
    guint is_leased : 1;      /* The guest believes the stamp without asking. */
    guint is_queued : 1;
    guint has_stale_pages : 1;
    guint is_unwritten : 1; /* With its present stamp, it was found to have no writer. */
    guint is_sought : 1;    /* It has lost its name, and one search for it was made. */
};

void sbx_fs_nodes_open(void);
gsize sbx_fs_nodes_count(void);
/* Returns the ids of all nodes. */
GArray *sbx_fs_nodes_list(void);
void sbx_fs_nodes_sweep(void);
/* Forgets all but the root, and numbers the next nodes from the start. */
void sbx_fs_nodes_forget_all(void);

SbxFsNode *sbx_fs_node_get(guint64 id);
/* Returns the node only if the guest has not forgotten it. */
SbxFsNode *sbx_fs_node_get_known(guint64 id);
/* Returns a node that stands for no file of the host. */
SbxFsNode *sbx_fs_node_new_ghost(mode_t mode);

/* `fd` and `info` are of what the host has under that name. Returns the node, which then has the
 * name, or NULL and sets errno. Without a name, the file is new and in no folder. */
SbxFsNode *sbx_fs_node_enter(SbxFsNode *folder, const char *name, int fd, struct statx *info);
/* Returns the node that this file in that folder already has, if any. */
SbxFsNode *sbx_fs_node_find(const SbxFsNode *folder, const struct statx *info);

gboolean sbx_fs_node_is(const SbxFsNode *node, const struct statx *info);
/* This is sbx_fs_node_is(), except that the folders which lead to a share, and the share itself,
 * stay the same nodes in a new view. And a stand-in or a shared file becomes what is made in its
 * place, and so does a file that comes to be held or is released. */
gboolean sbx_fs_node_recognize(SbxFsNode *node, int fd, struct statx *info);

/* Takes note of the file's present state. */
void sbx_fs_node_observe(SbxFsNode *node, const struct statx *info);
SbxFsStamp sbx_fs_get_stamp(const struct statx *info);

/* Whether inotify reports each change to it. */
gboolean sbx_fs_node_is_watched(const SbxFsNode *node);

void sbx_fs_node_forget(SbxFsNode *node, guint64 lookups);
void sbx_fs_node_release(SbxFsNode *node);
void sbx_fs_node_retire(SbxFsNode *node);

/* Whether the names in the table lead from the root to the folder. */
gboolean sbx_fs_node_has_path(const SbxFsNode *folder);
/* Appends its path, of which each name follows a slash. Returns the node that the path starts
 * from, which is the root unless a folder on the way has lost its name. */
const SbxFsNode *sbx_fs_node_append_path(const SbxFsNode *node, GString *path);

/* A folder that has no path gives one that matches nothing. */
char *sbx_fs_name_dup_path(const SbxFsNode *folder, const char *text);
SbxFsName *sbx_fs_name_find(const SbxFsNode *folder, const char *text);
SbxFsNode *sbx_fs_name_get_node(const SbxFsNode *folder, const char *text);
/* Returns FALSE if that would put a folder inside itself. */
gboolean sbx_fs_name_add(SbxFsNode *folder, const char *text, SbxFsNode *node);
void sbx_fs_name_remove(const SbxFsNode *folder, const char *text);

/* Notes that the guest may have cached a name that the table lacks, such as one that is absent.
 * That takes one of the folder's 64 bits, so the second function may say yes for other names too.
 */
void sbx_fs_name_doubt(SbxFsNode *folder, const char *text);
gboolean sbx_fs_name_may_be_cached(const SbxFsNode *folder, const char *text);

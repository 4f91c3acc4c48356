/* A root's held files: private copies that sandboxes see in place of the host's files.
 *
 * They lie in a tree of the root's layout. A folder there either leads to held files, or is one
 * that the host lacks. Each held path has a base, which is the host's version when it was first
 * held. Functions that return a gboolean or a descriptor set errno on failure. */
#pragma once

#include "history/root.h"
#include "history/store.h"
#include "history/version.h"

typedef struct {
    const SbxHistory *history;
    SbxWorkRoot *root;
    char *folder;
    int fd;     /* -1 until the folder exists */
    int in_use; /* locked against a prune */
    int log;    /* also the lock on changes */
    int stage;  /* locked while this program needs the placeholders */
    guint64 log_read;
} SbxHolds;

/* Borrows its arguments, and sets the root's private_fd once there is one. */
SbxHolds *sbx_holds_new(const SbxHistory *history, SbxWorkRoot *root);
void sbx_holds_free(SbxHolds *holds);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxHolds, sbx_holds_free)

/* Looks again whether another program has made the folder. */
gboolean sbx_holds_exist(SbxHolds *holds);
gboolean sbx_holds_make(SbxHolds *holds);

/* Every change to held files is made under this lock. */
gboolean sbx_holds_lock(SbxHolds *holds, SbxWait wait, GError **error);
void sbx_holds_unlock(SbxHolds *holds);

/* Tells all sandboxes that something at or below the path has changed. */
void sbx_holds_announce(const SbxHolds *holds, const char *path);
/* Returns the paths that anyone has announced since the last call, or NULL for none. */
GPtrArray *sbx_holds_take_news(SbxHolds *holds);

typedef enum {
    SBX_PRIVATE_NONE,
    SBX_PRIVATE_FILE, /* anything but a folder */
    SBX_PRIVATE_FOLDER,
    SBX_PRIVATE_REMOVED,
} SbxPrivateKind;

/* `info` may be NULL. */
SbxPrivateKind sbx_holds_look(const SbxHolds *holds, const char *path, struct stat *info);

typedef struct {
    SbxVersion version; /* with its content, unless that is large */
    gboolean is_chosen; /* The user has asked to hold it. */
    gint64 judged;      /* the ctime of the private copy that was last found to need the user */
} SbxBase;

void sbx_base_clear(SbxBase *base);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SbxBase, sbx_base_clear)
#define SBX_NO_BASE ((SbxBase){SBX_NO_VERSION})

gboolean sbx_holds_read_base(const SbxHolds *holds, const char *path, SbxBase *base);
gboolean sbx_holds_write_base(const SbxHolds *holds, const char *path, const SbxBase *base);

/* The name of a path's file in one of the store's flat folders. */
char *sbx_holds_name_file(const char *folder, const char *path);

/* Removes the stores that hold nothing and that nobody uses, and those whose folder has been gone
 * for longer than the history's age. Returns the bytes that this frees. */
guint64 sbx_holds_prune(const SbxHistory *history, gboolean is_dry_run);

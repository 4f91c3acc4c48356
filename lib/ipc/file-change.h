/* A change that a sandbox wants to make to a shared folder, as sbx-keeper is asked about it. */
#pragma once

#include <glib.h>

/* Among held files, a symlink to this stands for a file or a folder that the sandbox has removed.
 */
#define SBX_HELD_REMOVED "/\001removed"
/* In the file server's jail, each root has a folder here, named by its key, with these two in it.
 */
#define SBX_HELD_IN_JAIL "/share/held"
#define SBX_HELD_FILES "files"
#define SBX_HELD_LOG "log" /* the path of each held file that has changed, and a NUL */

typedef enum {
    SBX_OP_IDLE,  /* The last change has been made. This gets no answer. */
    SBX_OP_WRITE, /* opening for writing, or truncating */
    SBX_OP_SET_TIMES,
    SBX_OP_SET_MODE,
    SBX_OP_SET_ATTRIBUTES,
    SBX_OP_MAKE_NAMELESS, /* a file with no name, where one at `path` would be */
    /* The mode has the type: a file, a folder, a pipe, a socket, or a symlink to `other`. */
    SBX_OP_MAKE,
    SBX_OP_LINK, /* `other` is the name that the file has, or is empty if it has none. */
    SBX_OP_REMOVE,
    SBX_OP_REMOVE_FOLDER,
    SBX_OP_RENAME, /* to `other`, with the flags of renameat2() */
} SbxFileOperation;

/* Paths are canonical, and are those of the file view. */
typedef struct {
    SbxFileOperation operation;
    guint32 mode;
    guint32 flags;
    const char *path;
    const char *other;
} SbxFileChange;

typedef enum {
    SBX_OUTCOME_GO_AHEAD, /* The caller makes the change on the host. */
    /* The keeper has made the change. Or, for the first four kinds, it has made a private copy,
     * which the caller changes. */
    SBX_OUTCOME_DONE,
    SBX_OUTCOME_IGNORED, /* The caller reports success, and does nothing. */
    SBX_OUTCOME_OWN,     /* The path is not the host's, so the kernel has the say. */
    SBX_OUTCOME_WHOSE,   /* Several commands run, so the caller has to ask again and name one. */
} SbxFileOutcome;

/* The file server sends a packet of this and the two paths, each with its NUL. */
typedef struct {
    guint32 operation;
    guint32 mode;
    guint32 flags;
    guint32 command;
    gboolean knows_command;
    /* The thread, if this change takes a lock (ipc/git-thread.h). With SBX_OP_IDLE, it is such a
     * thread that is not at work any more. Otherwise it is 0. */
    guint32 locker;
} SbxFileQuestion;

typedef struct {
    gint32 error_number;
    guint32 outcome;
} SbxFileAnswer;

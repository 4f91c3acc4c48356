/* A scan finds what a file policy's rules match on the host, and follows later changes.
 *
 * Each rule's pattern is walked through the host's folders (walk.c), and the writable trees are
 * searched for files that the host executes (protect.c). Each matched path gets a mark, and
 * jail/view.h turns the marks into mounts. The folders in which a match could still appear are
 * watched with inotify (watcher.c), and an update returns the further mounts that cover new
 * matches. Read-only folders that hold a hidden name are rebuilt instead (rebuild.c). */
#pragma once

#include "base/wait.h"
#include "jail/view.h"
#include "policy/rule.h"

/* All borrowed. */
typedef struct {
    const GPtrArray *mounts;
    const GPtrArray *rules;
    const char *home;
    const char *const *private_folders;
    gboolean shows_host; /* as a process sandbox does; a VM sees its shares alone */
} SbxFilePolicy;

/* A rule, and what it matches. Shares and built-in protections are given rules too. */
typedef struct {
    const SbxRule *rule;
    GHashTable *paths; /* a set */
    SbxMarkKind mark;
    SbxMarkFlags flags;
    char *unfollowed; /* a symlink that an allow rule was not led through */
    /* These are the first few folders where a match could still appear, or NULL if there are more.
     */
    GPtrArray *watched_dirs;
    /* These fields are for a rule that hides. */
    gboolean is_systems;  /* of the host as a whole, where file modes guard what is private */
    guint span;           /* how many read-only names its ** has passed */
    gboolean is_too_wide; /* too many to rebuild their folders */
    char *exposed_in;     /* a read-only folder that cannot be rebuilt, or NULL */
} SbxMatch;

typedef enum {
    SBX_STATUS_ENFORCED,
    SBX_STATUS_WATCHED, /* a deny whose matches can be in reach before they are covered */
    SBX_STATUS_UNUSED,  /* an allow that opens nothing */
} SbxRuleStatus;

typedef struct SbxScan SbxScan;

/* With `watch`, the scan also prepares for sbx_scan_update(). */
SbxScan *sbx_scan_new(const SbxFilePolicy *policy, gboolean watch, SbxWait wait, GError **error);
void sbx_scan_free(SbxScan *scan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxScan, sbx_scan_free)

/* These results last until the next update. */
const SbxView *sbx_scan_get_view(const SbxScan *scan);
const GPtrArray *sbx_scan_get_matches(const SbxScan *scan);

/* The view with its rebuilt folders, as it is to be mounted. */
SbxView *sbx_scan_dup_mounts(const SbxScan *scan);

/* Unless it is enforced, `note` gets a sentence that says why. */
SbxRuleStatus sbx_scan_get_status(const SbxScan *scan, const SbxMatch *match, char **note);

/* Returns the match's paths, sorted and borrowed, without those that are inside another. */
GPtrArray *sbx_match_list_paths(const SbxMatch *match);

/* Lists a built-in rule's paths. It leaves out those that are absent inside, that the user has
 * opened, or that are in `listed`, to which it adds the rest. */
GPtrArray *sbx_scan_list_protected(const SbxScan *scan, const SbxMatch *match, GHashTable *listed);

/* A file that is hidden, and that git inside would therefore commit as changed; or NULL. */
char *sbx_scan_find_tracked_hidden(const SbxScan *scan, const char *workspace, SbxWait wait);

typedef enum {
    SBX_CHANGE_APPEARED,
    SBX_CHANGE_REPLACED,
    SBX_CHANGE_MOVED_ASIDE,
} SbxChangeKind;

typedef void (*SbxChangeFunc)(SbxChangeKind kind, const char *path, const SbxRule *rule,
                              void *data);

/* Readable when there is something to update. */
int sbx_scan_get_fd(const SbxScan *scan);

/* Returns the guards and pins that must be mounted now. Covering a repository while git is making
 * it would break it, so those, and the like, wait for a call with `settle`. */
SbxView *sbx_scan_update(SbxScan *scan, gboolean settle, SbxWait wait, GError **error);

/* Takes note of all that has been mounted, which a refresh must leave in place. */
void sbx_scan_note_mounted(SbxScan *scan, const SbxView *mounted);

/* Whether updates have seen the host change a rebuilt folder. */
gboolean sbx_scan_is_stale(const SbxScan *scan);

/* Directly after an update: returns the entries that make those folders current again. */
SbxView *sbx_scan_refresh(SbxScan *scan);
/* The same for the files that a VM shares by themselves. Call it after each update. */
SbxView *sbx_scan_refresh_files(SbxScan *scan);

/* Adds the caller's variables that say where credentials and git's settings are. */
void sbx_scan_export_places(GPtrArray *environment);

/* Tells what the last update found. */
void sbx_scan_report(SbxScan *scan, SbxChangeFunc report, void *data);

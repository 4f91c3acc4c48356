/* A scan turns a file policy into what enforces it: the mounts of the outer wall, and the rules for
 * the decision by name (policy/files.h).
 *
 * Each rule's pattern is followed through the host's folders (walk.c), so that it holds for what
 * its symlinks lead to. No tree is searched: a ** is left to the decision by name. Read-only
 * folders that hold a hidden name are rebuilt (rebuild.c), and are watched with inotify for that
 * (watcher.c). */
#pragma once

#include "base/wait.h"
#include "jail/view.h"
#include "policy/files.h"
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
    char *unfollowed;          /* a symlink that an allow rule was not led through */
    char *label;               /* how a message names the rule */
    gboolean reaches_writable; /* A match could be made in a writable folder. */
    gboolean is_systems;       /* It hides for the host as a whole, where file modes guard too. */
} SbxMatch;

typedef struct SbxScan SbxScan;

typedef enum {
    SBX_SCAN_TO_RUN,  /* It also prepares for sbx_scan_update(). */
    SBX_SCAN_TO_SHOW, /* It also searches a little for what each ** matches now. */
} SbxScanPurpose;

SbxScan *sbx_scan_new(const SbxFilePolicy *policy, SbxScanPurpose purpose, SbxWait wait,
                      GError **error);
void sbx_scan_free(SbxScan *scan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxScan, sbx_scan_free)

/* These results last until the next update. */
const SbxView *sbx_scan_get_view(const SbxScan *scan);
const GPtrArray *sbx_scan_get_matches(const SbxScan *scan);

/* The view with its rebuilt folders, as it is to be mounted. */
SbxView *sbx_scan_dup_mounts(const SbxScan *scan);

/* The caller may add to these rules. */
SbxFileRules *sbx_scan_get_rules(const SbxScan *scan);
/* Whether something is hidden that no mount can keep hidden. */
gboolean sbx_scan_hides_by_name(const SbxScan *scan);
/* Whether a rule refuses or holds something in a writable folder. */
gboolean sbx_scan_restricts_writes(const SbxScan *scan);
/* The folders that the sandbox may write in, the workspace first. For a file, that is its folder.
 */
GPtrArray *sbx_scan_list_roots(const SbxScan *scan);

/* If the rule is an allow that opens nothing, this returns a sentence that says why. */
char *sbx_scan_explain_unused(const SbxScan *scan, const SbxMatch *match);

/* Returns the match's paths, sorted and borrowed, without those that are inside another. */
GPtrArray *sbx_match_list_paths(const SbxMatch *match);

/* Lists a built-in rule's paths. It leaves out those that are absent inside, that the user has
 * opened, or that are in `listed`, to which it adds the rest. */
GPtrArray *sbx_scan_list_protected(const SbxScan *scan, const SbxMatch *match, GHashTable *listed);

/* A file that is hidden, and that git inside would therefore commit as changed; or NULL. */
char *sbx_scan_find_tracked_hidden(const SbxScan *scan, const char *workspace, SbxWait wait);

/* Readable when there is something to update. */
int sbx_scan_get_fd(const SbxScan *scan);

/* Returns the guards that must be mounted now. */
SbxView *sbx_scan_update(SbxScan *scan, SbxWait wait, GError **error);

/* Takes note of all that has been mounted, which a refresh must leave in place. */
void sbx_scan_note_mounted(SbxScan *scan, const SbxView *mounted);

/* Whether updates have seen the host change a rebuilt folder. */
gboolean sbx_scan_is_stale(const SbxScan *scan);

/* Directly after an update: returns the entries that make those folders current again. */
SbxView *sbx_scan_refresh(SbxScan *scan);
/* The same for the files that a VM shares by themselves. Call it after each update. */
SbxView *sbx_scan_refresh_files(SbxScan *scan);

/* Adds the caller's variables that say where credentials, programs and their settings are. */
void sbx_scan_export_places(GPtrArray *environment);

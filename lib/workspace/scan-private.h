/* What the parts of a scan share. */
#pragma once

#include <dirent.h>

#include "workspace/scan.h"

typedef enum {
    SBX_STEP_NAME,
    SBX_STEP_WILDCARD,
    SBX_STEP_ANY_DEPTH,
    SBX_STEP_UP,
    SBX_STEP_LIST, /* belongs to rebuild.c, and also hears of names that go */
} SbxStepKind;

/* A step is one name of a pattern. */
typedef struct SbxStep SbxStep;
struct SbxStep {
    SbxStepKind kind;
    char *name;
    gboolean after_any_depth;
    gboolean after_wildcard;
    SbxMatch *match;
    const SbxStep *next;
};

typedef struct {
    char *name;
    guchar type; /* DT_DIR and so on */
} SbxListed;

typedef struct {
    const SbxStep *step;
    char folder[];
} SbxStart;

typedef struct SbxWatcher SbxWatcher;
typedef struct SbxRebuilder SbxRebuilder;

struct SbxScan {
    SbxFilePolicy policy;
    GPtrArray *own_rules;
    GPtrArray *matches;
    GHashTable *marks; /* a set of SbxMark */
    SbxView *view;
    GHashTable *trees;  /* the set of paths below which the sandbox may write */
    GHashTable *chains; /* the first SbxStep of each compiled pattern */
    GPtrArray *steps;
    GHashTable *starts;  /* the set of SbxStart: where each walk for a deny began */
    SbxWatcher *watcher; /* or NULL */
    SbxRebuilder *rebuilder;
    SbxFileRules *by_name;
    gboolean hides_by_name;
    gboolean restricts_writes;
    gboolean searches;
    GHashTable *changed; /* the set of paths that the last update marked; NULL before the first */

    /* These fields belong to one pass over the files, which ends at its first error. */
    SbxWait wait;
    GError *error;
    GHashTable *listings;
    guint64 looked_at;
};

/* These are in matches.c. */
extern const char *const sbx_scratch_folders[];
GHashTable *sbx_path_set_new(void);
gboolean sbx_scan_add_mark(SbxScan *scan, const char *path, SbxMarkKind kind,
                           const SbxMatch *match);
void sbx_scan_show_surroundings(SbxScan *scan, const char *path);

SbxMatch *sbx_scan_add_match(SbxScan *scan, const SbxRule *rule, SbxMarkKind mark);
void sbx_scan_add_path(SbxScan *scan, SbxMatch *match, const char *path, SbxMarkKind kind);
/* Leaves what the step could still match in the folder to the decision by name. */
void sbx_scan_add_pattern(SbxScan *scan, const char *folder, const SbxStep *step);
gboolean sbx_scan_may_write(const SbxScan *scan, const char *path);
gboolean sbx_match_restricts(const SbxMatch *match);

/* These are in scan.c. */
void sbx_scan_plan(SbxScan *scan);
gboolean sbx_scan_end_pass(SbxScan *scan, GError **error);

/* These are in hidden.c. The first follows the built-in list of paths that hold credentials. */
void sbx_scan_hide_credentials(SbxScan *scan, JsonObject *table);

/* The entries of one of the table's lists, which are sorted by kind. */
GPtrArray *sbx_protections_list(JsonObject *table, const char *name);
/* The patterns of the places to which the environment has moved those entries. */
GPtrArray *sbx_protections_list_moved(const GPtrArray *entries, const char *home);

/* Hides all of the host that is not its system, for SBX_SWITCH_BLOCK_READS. */
void sbx_scan_hide_surroundings(SbxScan *scan, const SbxRule *block);

/* These are in walk.c. */
/* Whether `pattern` begins with '/' makes no difference. NULL if it has no names. */
const SbxStep *sbx_walk_compile(SbxScan *scan, SbxMatch *match, const char *pattern);
void sbx_walk(SbxScan *scan, const char *folder, const SbxStep *step);
/* Walks on from one name that has appeared in the folder. */
void sbx_walk_name(SbxScan *scan, const char *folder, const char *name, const SbxStep *step);
/* Returns an array of SbxListed. This sets errno on failure. */
GArray *sbx_folder_read(const char *folder);
void sbx_step_free(SbxStep *step);

/* These are in watcher.c. */
SbxWatcher *sbx_watcher_new(GError **error);
void sbx_watcher_free(SbxWatcher *watcher);
int sbx_watcher_get_fd(const SbxWatcher *watcher);
/* Fails only if there are too many watches. */
gboolean sbx_watcher_add(SbxWatcher *watcher, const char *folder, const SbxStep *step,
                         GError **error);
typedef void (*SbxAppearFunc)(SbxScan *scan, const char *folder, const char *name,
                              const SbxStep *step);
/* Returns FALSE if events were lost. */
gboolean sbx_watcher_read(SbxWatcher *watcher, SbxAppearFunc appeared, SbxScan *scan);

/* These are in rebuild.c. */
SbxRebuilder *sbx_rebuilder_new(SbxScan *scan);
void sbx_rebuilder_free(SbxRebuilder *rebuilder);
/* A walk has come to a folder. The step now has a say on the names in it. */
void sbx_rebuilder_follow(SbxRebuilder *rebuilder, const char *folder, const SbxStep *step);
/* A match depends on a name in the folder. */
void sbx_rebuilder_want(SbxRebuilder *rebuilder, const char *folder, SbxMatch *match);
/* Call this once, when the view has been planned. */
void sbx_rebuilder_plan(SbxRebuilder *rebuilder);
void sbx_rebuilder_note(SbxRebuilder *rebuilder, const char *folder, const char *name);
void sbx_rebuilder_note_overflow(SbxRebuilder *rebuilder);

/* This is in holds.c. It adds the rules on what the host executes. */
void sbx_scan_hold_executed(SbxScan *scan, JsonObject *table);

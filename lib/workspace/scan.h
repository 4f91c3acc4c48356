/* Finds what a file policy's rules match on the host, plans the view, and follows later changes. */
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
    /* The first few folders where a match could still appear, or NULL if there are more. */
    GPtrArray *frontier;
    /* For a rule that hides. */
    gboolean is_systems;  /* of the host as a whole, where file modes guard what is private */
    guint span;           /* how many read-only names its ** has passed */
    gboolean is_too_wide; /* too many to rebuild their folders */
    char *exposed_in;     /* a read-only folder that cannot be rebuilt, or NULL */
} SbxFinding;

typedef enum {
    SBX_GRADE_ENFORCED,
    SBX_GRADE_WATCHED, /* a deny whose matches can be in reach before they are covered */
    SBX_GRADE_UNUSED,  /* an allow that opens nothing */
} SbxGrade;

typedef struct SbxSurvey SbxSurvey;

/* With `watch` it also prepares for sbx_survey_update(). */
SbxSurvey *sbx_survey_new(const SbxFilePolicy *policy, gboolean watch, SbxWait wait,
                          GError **error);
void sbx_survey_free(SbxSurvey *survey);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxSurvey, sbx_survey_free)

/* These last until the next update. */
const SbxView *sbx_survey_get_view(const SbxSurvey *survey);
const GPtrArray *sbx_survey_get_findings(const SbxSurvey *survey);

/* The view with its rebuilt folders, as it is to be mounted. */
SbxView *sbx_survey_dup_mounts(const SbxSurvey *survey);

/* Unless it is enforced, `note` gets a sentence that says why. */
SbxGrade sbx_survey_grade(const SbxSurvey *survey, const SbxFinding *finding, char **note);

/* The finding's paths, sorted and borrowed, without those inside another. */
GPtrArray *sbx_finding_list_paths(const SbxFinding *finding);

/* The same for a built-in rule, without those that are absent inside, that the user has opened, or
 * that are in `listed`, to which it adds the rest. */
GPtrArray *sbx_survey_list_protected(const SbxSurvey *survey, const SbxFinding *finding,
                                     GHashTable *listed);

/* A file that is hidden, and that git inside would therefore commit as changed; or NULL. */
char *sbx_survey_find_tracked_hidden(const SbxSurvey *survey, const char *workspace);

typedef enum {
    SBX_CHANGE_APPEARED,
    SBX_CHANGE_REPLACED,
    SBX_CHANGE_MOVED_ASIDE,
} SbxChangeKind;

typedef void (*SbxChangeFunc)(SbxChangeKind kind, const char *path, const SbxRule *rule,
                              void *data);

/* Readable when there is something to update. */
int sbx_survey_get_fd(const SbxSurvey *survey);

/* Returns the guards and pins that must be mounted now. Covering a repository while git is making
 * it would break it, so those, and the like, wait for a call with `settle`. */
SbxView *sbx_survey_update(SbxSurvey *survey, gboolean settle, SbxWait wait, GError **error);

/* Takes note of all that has been mounted, which a refresh must leave in place. */
void sbx_survey_note_mounted(SbxSurvey *survey, const SbxView *mounted);

/* Whether updates have seen the host change a rebuilt folder. */
gboolean sbx_survey_is_stale(const SbxSurvey *survey);

/* Directly after an update: returns the entries that make those folders current again. */
SbxView *sbx_survey_refresh(SbxSurvey *survey);

/* Adds the caller's variables that say where credentials and git's settings are. */
void sbx_survey_export_places(GPtrArray *environment);

/* Tells what the last update found. */
void sbx_survey_report(SbxSurvey *survey, SbxChangeFunc report, void *data);

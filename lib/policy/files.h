/* The one decision on a sandbox's use of a path. It goes by the name, at the time of the use, so it
 * needs no search and holds for a path that does not exist yet. It does no I/O. */
#pragma once

#include "policy/marks.h"

typedef struct SbxFileRules SbxFileRules;

SbxFileRules *sbx_file_rules_new(void);
void sbx_file_rules_free(SbxFileRules *rules);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxFileRules, sbx_file_rules_free)

/* Copies a mark whose path is a pattern (policy/glob.h), unless it has been added before. */
void sbx_file_rules_add(SbxFileRules *rules, const SbxMark *mark);
/* The same for a mark on a plain path. */
void sbx_file_rules_add_path(SbxFileRules *rules, const SbxMark *mark);

/* These hand the rules to another of our programs. */
const GString *sbx_file_rules_get_encoded(const SbxFileRules *rules);
void sbx_file_rules_add_encoded(SbxFileRules *rules, const char *bytes, gsize size);

typedef enum {
    SBX_USE_READ = 0,
    SBX_USE_CHANGE = 1 << 0,
    /* These say more of a change. */
    SBX_USE_FOLDER = 1 << 1,  /* of a folder */
    SBX_USE_SYMLINK = 1 << 2, /* It puts a symlink there. */
    SBX_USE_NEW = 1 << 3,     /* It makes something new and empty. */
    SBX_USE_UNNAME = 1 << 4,  /* It takes the name from what has it now. */
} SbxFileUse;

typedef enum {
    SBX_FILE_OWN, /* The path is none of the host's. */
    SBX_FILE_PASS,
    SBX_FILE_HOLD,
    SBX_FILE_READ_ONLY, /* No rule makes it writable. */
    SBX_FILE_REFUSE,
    SBX_FILE_HIDE,
} SbxFileEffect;

/* Why a path is held, which says what may release it. */
typedef enum {
    SBX_HELD_AS_EXECUTED,
    SBX_HELD_BY_CHOICE,
    SBX_HELD_AS_DRAFT, /* A program renames a file of this name to one that is held. */
    SBX_HELD_AS_GIT_CONFIG,
    SBX_HELD_AS_GIT_HOOK,
    SBX_HELD_AS_GIT_HEAD,      /* It would make its folder a git folder. */
    SBX_HELD_AS_GIT_POINTER,   /* a .git that is no folder */
    SBX_HELD_AS_GIT_COMMONDIR, /* It says where a git folder's hooks and configuration are. */
} SbxHoldReason;

typedef struct {
    SbxFileEffect effect;
    SbxHoldReason reason;
    const SbxMark *mark; /* the one that refuses or hides; NULL for a rule on git's own files */
    /* These fields are for a hidden path. */
    gboolean is_quiet;         /* A file reads as empty, which upsets tools less than an error. */
    gboolean is_within_hidden; /* Its folder is hidden too, so its name is not shown. */
    gboolean has_openings;     /* Something below it is shown. */
} SbxFileVerdict;

typedef enum {
    SBX_HEAD_ABSENT,
    SBX_HEAD_HELD,
    SBX_HEAD_ON_HOST,
} SbxGitHead;

/* What a name cannot tell. A function that is NULL answers no. */
typedef struct {
    /* Says whether a folder has a file HEAD. */
    SbxGitHead (*find_head)(const char *folder, void *data);
    /* This is asked only if another spelling of the path would be treated more strictly. */
    gboolean (*may_ignore_case)(const char *path, void *data);
    void *data;
} SbxFileFacts;

/* `path` is absolute and canonical. */
SbxFileVerdict sbx_file_rules_decide(const SbxFileRules *rules, const char *path, SbxFileUse use,
                                     const SbxFileFacts *facts);

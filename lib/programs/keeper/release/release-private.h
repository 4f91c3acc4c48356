/* What the parts of the release share. */
#pragma once

#include "held/overlay.h"
#include "programs/keeper/target.h"

/* A held path that may be released. */
typedef struct {
    const SbxOverlay *overlay;
    char *path;      /* in the sandbox */
    char *host_path; /* where the host has it now */
    const char *relative;
    SbxHoldReason reason;
    /* The sandbox can change the private copy at any time. So this content is what is judged, and
     * what is released. */
    SbxVersion version;
    SbxBase base;
    gboolean has_conflict;
    gboolean is_released;
} SbxCandidate;

/* This is in release.c. */
void sbx_candidate_release(SbxCandidate *candidate);

/* These are in settings.c. The first releases those of git's settings that run nothing. It returns
 * FALSE if it should be tried again. */
gboolean sbx_release_settings(SbxCandidate *candidate, gboolean is_final);
/* Whether a configuration file with this content, at that path in the sandbox, runs nothing. */
gboolean sbx_settings_are_harmless(GBytes *content, const char *path);

/* This is in git-files.c. It says whether a HEAD, a commondir or a .git file leads git only to
 * folders whose hooks and configuration are held. */
gboolean sbx_git_file_is_harmless(const SbxCandidate *candidate);

/* This is in commits.c. It releases those of the candidates that a trusted commit has. */
void sbx_release_committed(GPtrArray *candidates);

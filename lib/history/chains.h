/* A chain is all that some runs did to one path. */
#pragma once

#include "history/selection.h"

typedef struct {
    char *path; /* the whole path that the user knows it by */
    SbxSite site;
    GPtrArray *steps; /* in their order, borrowed */
    gboolean is_unkept;
    gboolean is_chosen; /* At first, every chain is. */
    /* The fields below are an undo's. */
    guint first; /* the earliest step that it takes back */
    guint32 mode_found;
    gboolean differs;     /* from that step's version in more than its time */
    gboolean needs_work;  /* The path does not have that step's version already. */
    gboolean is_spared;   /* It stays, and counts as undone. */
    const char *obstacle; /* why all or some of the steps are not taken back, or NULL */
    gboolean is_blocked;  /* None is. */
} SbxChain;

/* Returns them in the order of their paths. */
GPtrArray *sbx_chains_new(const GPtrArray *runs);

static inline SbxRunStep *sbx_chain_get_step(const SbxChain *chain, guint index)
{
    return chain->steps->pdata[index];
}

static inline SbxRunStep *sbx_chain_get_last(const SbxChain *chain)
{
    return sbx_chain_get_step(chain, chain->steps->len - 1);
}

/* The length of the start of its path that names its git folder, or 0. */
gsize sbx_chain_measure_git_folder(const SbxChain *chain);

/* Whether `later` is the version that the step left, so that nobody has changed it in between. */
gboolean sbx_step_led_to(const SbxRunStep *step, const SbxVersion *later);

/* Fills `found` with the version and its content. A large file that a run only moved was not
 * copied, so it may be found where it is now, or where a later run kept it. */
gboolean sbx_version_find_content(SbxWorkspace *workspace, const SbxRunStep *step,
                                  const SbxVersion *version, SbxVersion *found);

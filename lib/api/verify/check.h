/* For `verify`: one trial for each rule, made of probes and the answers that they should get. */
#pragma once

#include "state/record.h"

#define SBX_CONTROL_OWN_SOCKET "a socket made inside connects"

typedef struct {
    char *probe;
    const char *expected; /* the answers that pass, separated by spaces */
    gboolean is_control;
    char *answer;
} SbxAttempt;

typedef struct {
    char *rule;
    char *source;
    char *detail; /* what it shows if all goes as expected, or why it cannot be tried */
    char *control;
    gboolean watched;
    GArray *attempts; /* of SbxAttempt; without any, it is untested */
} SbxTrial;

GPtrArray *sbx_trials_new(void);
SbxTrial *sbx_trials_add(GPtrArray *trials, const char *rule, const char *source);
SbxTrial *sbx_trials_add_for(GPtrArray *trials, const SbxRule *rule);

void sbx_trial_expect(SbxTrial *trial, char kind, const char *subject, const char *expected);
void sbx_trial_describe(SbxTrial *trial, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Something that must succeed, or else the trial's refusals mean nothing. Takes `description`. */
void sbx_trial_control(SbxTrial *trial, char kind, const char *subject, char *description);

/* Once the attempts have their answers. */
void sbx_trial_judge(const SbxTrial *trial, JsonObject *row);

/* In verify-files.c and verify-network.c. `unshared` is a file of the host that no sandbox sees. */
void sbx_trials_plan_files(GPtrArray *trials, const SbxOptions *options, const SbxSurvey *survey,
                           const char *unshared);
gboolean sbx_trials_plan_network(GPtrArray *trials, const SbxRecord *record, const SbxPaths *paths,
                                 GError **error);

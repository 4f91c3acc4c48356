/* For `verify`: one check for each rule, made of probes and the answers that they should get. */
#pragma once

#include "state/record.h"

#define SBX_CONTROL_OWN_SOCKET "a socket made inside connects"

typedef struct {
    char *request;
    const char *expected; /* the answers that pass, separated by spaces */
    gboolean is_control;
    char *answer;
} SbxProbe;

typedef struct {
    char *rule;
    char *source;
    char *detail; /* what it shows if all goes as expected, or why it cannot be tried */
    char *control;
    GArray *probes; /* of SbxProbe; without any, it is untested */
} SbxRuleCheck;

GPtrArray *sbx_rule_checks_new(void);
SbxRuleCheck *sbx_rule_checks_add(GPtrArray *checks, const char *rule, const char *source);
SbxRuleCheck *sbx_rule_checks_add_for(GPtrArray *checks, const SbxRule *rule);

void sbx_rule_check_expect(SbxRuleCheck *check, char kind, const char *subject,
                           const char *expected);
void sbx_rule_check_describe(SbxRuleCheck *check, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Something that must succeed, or else the check's refusals mean nothing. Takes `description`. */
void sbx_rule_check_control(SbxRuleCheck *check, char kind, const char *subject, char *description);

/* Call this once the probes have their answers. */
void sbx_rule_check_judge(const SbxRuleCheck *check, JsonObject *row);

/* These are in files.c and network.c. `unshared` is a file of the host that no sandbox sees. */
void sbx_rule_checks_plan_files(GPtrArray *checks, const SbxOptions *options, const SbxScan *scan,
                                const char *unshared);
gboolean sbx_rule_checks_plan_network(GPtrArray *checks, const SbxRecord *record,
                                      const SbxPaths *paths, GError **error);

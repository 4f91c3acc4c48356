/* The options that give rules, which several commands share. */
#pragma once

#include "cli.h"

extern const Option settings_file_options[];
extern const Option rule_options[];
extern const Option network_options[];
extern const Option credential_options[];

/* The policy that the options describe, for `folder` or the current one. With `as_srt`, srt's usual
 * file is read if none is named. */
SbxPolicy *read_policy(const Call *call, const char *folder, gboolean as_srt, SbxError **error);

/* Adds that policy, the preset and the network rules. */
gboolean apply_rules(const Call *call, SbxSpec *spec, gboolean as_srt, SbxError **error);

/* What `wrap` would run in, with the call's rules. */
SbxSpec *spec_for_wrap(const Call *call, SbxError **error);

/* Prints the spec's resolved rules, and returns the exit status. */
int explain(const Call *call, const SbxSpec *spec);

/* Which secrets a sandbox has, and where its kits may send them. */
#pragma once

#include <glib.h>

#include "plan/plan.h"

/* Keeps the secrets that a sandbox with that plan has in that phase, and gives each its grant. */
void sbx_secrets_apply_grants(GPtrArray *secrets, const SbxPlan *plan, SbxPhase phase);

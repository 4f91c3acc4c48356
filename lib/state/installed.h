/* Which install hooks have run on a sandbox's disk. A hook is known by its kit, command, user and
 * variables, so one that is edited counts as new. */
#pragma once

#include "plan/plan.h"

/* Returns the install hooks that have not run, borrowed from the plan. */
GPtrArray *sbx_installed_list_due(const char *folder, const SbxPlan *plan, GError **error);

/* Notes that the plan's hooks have run, and no others. */
gboolean sbx_installed_note(const char *folder, const SbxPlan *plan, GError **error);

/* Call this before `plan` is replaced. Without `keeps_disk`, no hook counts as run from now on. */
gboolean sbx_installed_carry_over(const char *folder, const SbxPlan *plan, gboolean keeps_disk,
                                  GError **error);

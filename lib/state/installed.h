/* Which install hooks have run on a sandbox's disk. A hook is known by its kit, command, user and
 * variables, so one that is edited counts as new. */
#pragma once

#include "config/json.h"

/* Takes out of the plan's "install" list the hooks that have run. */
gboolean sbx_installed_skip(const char *folder, JsonObject *plan, GError **error);

/* Notes that the plan's hooks have run, and no others. */
gboolean sbx_installed_note(const char *folder, JsonObject *plan, GError **error);

/* Before `plan` is replaced. With `keeps_disk` unset, no hook counts as run from now on. */
gboolean sbx_installed_carry_over(const char *folder, JsonObject *plan, gboolean keeps_disk,
                                  GError **error);

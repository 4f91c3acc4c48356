#include "base/landlock.h"

#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/fd.h"

gboolean sbx_landlock_confine(guint64 access, const SbxLandlockGrant *grants, gsize count)
{
    sbx_autofd int rules = (int)syscall(SYS_landlock_create_ruleset, &access, sizeof access, 0);
    for (gsize i = 0; rules >= 0 && i < count; i++)
        if (syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH, &grants[i], 0) < 0)
            return FALSE;
    return rules >= 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           syscall(SYS_landlock_restrict_self, rules, 0) == 0;
}

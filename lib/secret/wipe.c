#include <sys/prctl.h>

#include "secret/wipe.h"

static gint wiping;

void sbx_heap_begin_wiping(void)
{
    if (g_atomic_int_compare_and_exchange(&wiping, FALSE, TRUE))
        prctl(PR_SET_DUMPABLE, 0);
}

gboolean sbx_heap_is_wiping(void)
{
    return g_atomic_int_get(&wiping);
}

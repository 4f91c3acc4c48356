#include <glib.h>
#include <sandbox/base.h>

#include "config.h"

const char *sbx_version(void)
{
    return SBX_VERSION;
}

void sbx_free(void *memory)
{
    g_free(memory);
}

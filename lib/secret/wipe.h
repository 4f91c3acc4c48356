/* Keeps secrets from lingering in memory. */
#pragma once

#include <glib.h>
#include <string.h>

/* Wipes a string, and frees it. */
static inline void sbx_wipe(char *text)
{
    if (text)
        explicit_bzero(text, strlen(text));
    g_free(text);
}

static inline void sbx_wipe_clear(char **text)
{
    sbx_wipe(g_steal_pointer(text));
}
#define sbx_autowipe __attribute__((cleanup(sbx_wipe_clear)))

/* For our own programs, which link programs/common/wiping-heap.c. From now on all memory is wiped
 * as it is freed, so the copies that libraries make go too, and the program leaves no core dump and
 * cannot be traced. */
void sbx_heap_begin_wiping(void);
gboolean sbx_heap_is_wiping(void);

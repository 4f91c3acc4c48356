/* Emptying the guest kernel's caches. The balloon reports what is then free to the host. */
#pragma once

#include <sys/types.h>

/* Call it every few seconds. A guest that has been idle for a while gives up its file cache. */
void sbx_memory_check_idle(void);

void sbx_memory_reaped(pid_t pid);

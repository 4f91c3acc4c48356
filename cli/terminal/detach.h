/* Watches standard input for the keys that leave a job. */
#pragma once

#include "cli.h"

/* Returns 0, or the exit status after saying what is wrong. */
int detach_read_keys(const Call *call);

/* Returns a descriptor with the rest of the input. At the keys it cancels the call. */
int detach_watch(const Call *call);
gboolean detach_was_asked(void);

/* Tries things from inside for `verify`, and changes no file. ipc/probe.h lists the probes. */
#pragma once

#include <glib.h>

/* Prints one line for each. */
G_GNUC_NORETURN void sbx_probes_run(char **probes);

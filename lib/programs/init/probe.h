/* Tries things from inside for `verify`, and changes no file. core/probe.h has the questions. */
#pragma once

#include <glib.h>

/* Prints one line for each. */
G_GNUC_NORETURN void sbx_probes_run(char **probes);

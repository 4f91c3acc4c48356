/* Kits' set-up, one step after another, between the guest's boot and its first command. */
#pragma once

#include <glib.h>

/* Calls `done`, perhaps at once, unless a step fails and ends the supervisor. */
void sbx_hooks_run(void (*done)(void));

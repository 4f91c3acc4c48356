/* Steps of a kit's set-up that init does itself, so that they need no program of the image's. */
#pragma once

#include "programs/init/user.h"

/* Runs in a child, as root, and exits. What it makes belongs to `user`. */
G_GNUC_NORETURN void sbx_action_run(char **argv, const SbxUser *user);

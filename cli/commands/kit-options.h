/* The options that name kits, which several commands share. */
#pragma once

#include "cli.h"

extern const Option kit_options[];

/* `count` operands from `first`, and what the options give. NULL after setting `status`. */
SbxKits *read_kits(const Call *call, guint first, guint count, int *status);

/* Applies the image and the kits. Returns 0, or the exit status after saying what is wrong. */
int apply_kits(const Call *call, SbxSpec *spec);

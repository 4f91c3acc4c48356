/* Turns a file's or a variable's text into one that has stand-ins in the place of secrets. No I/O.
 */
#pragma once

#include "policy/mask.h"

/* Returns NULL if it finds nothing to mask. `pairs` gets each stand-in and its value, in turn. The
 * same value and `salt` give the same stand-in. */
char *sbx_mask_apply(const SbxMask *mask, const char *text, const char *salt, GPtrArray *pairs);

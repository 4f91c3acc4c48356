/* Reading a secret's value. */
#pragma once

#include "cli.h"

/* Reads the value from a hidden prompt on a terminal, or else from all of standard input. Returns
 * 0, or the exit status after saying what is wrong. */
int read_secret_value(const Call *call, const char *name, SbxSecret *secret);

/* Tells the user why a change was refused, and how to allow it. */
#pragma once

#include "programs/keeper/target.h"

void sbx_notify(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* Each returns the errno value that the change fails with. */
int sbx_refuse(const SbxTarget *target);
/* The target is a hard link of a path that is held or may not be changed. */
int sbx_refuse_alias(const SbxTarget *target, const SbxTarget *alias);
/* The history could not keep the path, or its private copy could not be made. */
int sbx_refuse_unkept(const SbxTarget *target, int error_number);

/* What other commands need of the history. */
#pragma once

#include "cli.h"

typedef SbxChanges *(*HistoryFunc)(SbxClient *client, const SbxSelection *selection, uint32_t flags,
                                   SbxCancel *cancel, SbxError **error);

/* Takes the selected runs back, and says what became of each path. Returns the exit status. */
int undo_selection(const Call *call, const SbxSelection *selection, guint32 flags);

/* Prints diff --stat's line for a change, without its counts of lines. */
char *describe_change(const SbxChange *change);

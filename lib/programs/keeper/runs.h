/* The commands that run in the sandbox, each with its history. A change belongs to the command that
 * has made it. If that is unknown or has ended, it belongs to the newest one, or else to the one
 * that ended last. */
#pragma once

#include "history/recorder.h"
#include "ipc/message.h"

void sbx_runs_begin(SbxMessage *message);
/* Returns the answer to "end-run". */
SbxMessage *sbx_runs_end(guint32 id);
gboolean sbx_runs_are_over(void);
gboolean sbx_runs_overlap(void);
/* Finishes each history. A command that goes on begins a new one. */
void sbx_runs_close_all(void);

/* Says which command the next changes come from, which may be SBX_NO_COMMAND. */
void sbx_runs_set_author(guint32 id);
guint32 sbx_runs_get_author(void);

/* Returns NULL if the history is off. */
SbxRecorder *sbx_runs_get_recorder(void);
SbxAliases *sbx_runs_get_aliases(void);
/* This is sbx_recorder_keep() for the present run. */
int sbx_runs_keep(const SbxSite *site, SbxKeep why);
void sbx_runs_seal(SbxSeal what);
/* How many files are still open for writing. */
guint sbx_runs_count_open(void);

/* Says whether to tell the user of something, which is so once for each run, and not without end.
 */
gboolean sbx_runs_is_news(const char *subject);

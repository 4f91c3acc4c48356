/* Jobs are commands that belong to the supervisor, and so outlast the client that started them.
 *
 * The supervisor runs a job as a client of its own. It writes the output to the job's log, and
 * copies it to each viewer, which is an attached client. For a job on a terminal, sbx-screen keeps
 * the screen, so that a new viewer can be shown it. */
#pragma once

#include "ipc/link.h"

typedef struct SbxViewer SbxViewer;

/* Each answers `client`, whose request came with the streams' sockets. */
SbxViewer *sbx_job_start(SbxLink *client, SbxMessage *request, GError **error);
SbxViewer *sbx_job_attach(SbxLink *client, SbxMessage *request, GError **error);
gboolean sbx_job_signal(SbxMessage *request, GError **error);

/* A client's "signal" or "resize". */
void sbx_viewer_pass_on(SbxViewer *viewer, SbxMessage *message);
void sbx_viewer_free(SbxViewer *viewer);

guint sbx_jobs_count_running(void);
/* Call this when the supervisor ends. */
void sbx_jobs_abandon(void);

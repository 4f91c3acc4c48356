/* Commands that belong to the supervisor, and the clients that are attached to them. */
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
/* At the supervisor's end. */
void sbx_jobs_abandon(void);

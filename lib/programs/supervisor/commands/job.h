/* What the parts of a job share. */
#pragma once

#include "base/watch.h"
#include "config/json.h"
#include "programs/supervisor/commands/commands.h"
#include "programs/supervisor/commands/jobs.h"

enum {
    /* A job is held up while this much waits for one of those who take its output. */
    SBX_JOB_BACKLOG_MAX = 256 << 10
};

typedef struct {
    guint id;
    JsonObject *record;
    int log;
    guint64 log_start; /* how much went to earlier files */
    gboolean has_started;
    SbxMessage *last_words; /* its "exit" or "error" */

    /* We are a client of our own. */
    SbxRelayedCommand *command;
    SbxLink *ends[2];
    int input;
    int output;
    SbxWatch *output_watch;
    SbxWatch *input_watch;
    GByteArray *typed;

    SbxLink *screen; /* to sbx-screen, or NULL */
    GList *viewers;
} SbxRunningJob;

struct SbxViewer {
    SbxRunningJob *job; /* NULL once that has ended */
    SbxLink *client;
    int input;
    int output;
    SbxWatch *input_watch;
    SbxWatch *output_watch;
    GByteArray *unsent;
    guint painting; /* the number of the drawing that it waits for, or 0 */
    SbxMessage *last_words;
};

/* These are in jobs.c. */
void sbx_job_type(SbxRunningJob *job, const void *keys, gsize size);
/* Call this after any change in the job's viewers or their backlogs. */
void sbx_job_pace(SbxRunningJob *job);

/* These are in viewers.c. A viewer takes the streams that came with the client's request. */
SbxViewer *sbx_viewer_new(SbxRunningJob *job, SbxLink *client, GError **error);
void sbx_viewer_show(SbxViewer *viewer, const void *output, gsize size);
/* Puts the drawing before all else. */
void sbx_viewer_paint(SbxViewer *viewer, const char *drawing);
/* Takes the message, for after the last output. */
void sbx_viewer_end(SbxViewer *viewer, SbxMessage *last_words);

/* These are in screen.c. If the helper is missing, a job goes on, but its screen is not redrawn. */
void sbx_screen_open(SbxRunningJob *job, SbxMessage *size);
void sbx_screen_resize(SbxRunningJob *job, SbxMessage *size);
void sbx_screen_ask_for_drawing(SbxRunningJob *job, SbxViewer *viewer);

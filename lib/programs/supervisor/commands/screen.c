/* The supervisor's side of sbx-screen. */
#include <string.h>

#include "programs/supervisor/commands/job.h"
#include "programs/supervisor/helper.h"
#include "programs/supervisor/supervisor.h"

static void paint(SbxRunningJob *job, gint64 number, const char *drawing)
{
    for (GList *each = job->viewers; each; each = each->next) {
        SbxViewer *viewer = each->data;
        if (viewer->painting && (number == 0 || viewer->painting == number))
            sbx_viewer_paint(viewer, drawing);
    }
    sbx_job_pace(job);
}

static void on_message(SbxMessage *message, void *data)
{
    SbxRunningJob *job = data;
    const char *text = sbx_message_get_text(message, SBX_KEY_TEXT);
    if (sbx_message_is(message, SBX_MSG_DRAWING))
        paint(job, sbx_message_get_number(message, SBX_KEY_NUMBER), text);
    /* Otherwise the viewer's own terminal answers. */
    else if (!job->viewers)
        sbx_job_type(job, text, strlen(text));
}

static void on_closed(const GError *cause, void *data)
{
    SbxRunningJob *job = data;
    sbx_supervisor_log("the screen of job %u is no longer kept", job->id);
    sbx_link_clear(&job->screen);
    paint(job, 0, "");
}

static gboolean ignore_frame(const SbxFrame *frame, void *job, GError **error)
{
    return TRUE;
}

static void on_drained(void *job)
{
    sbx_job_pace(job);
}

void sbx_screen_open(SbxRunningJob *job, SbxMessage *size)
{
    static const SbxLinkHandlers handlers = {on_message, on_closed};
    static const SbxLinkStreamHandlers stream_handlers = {ignore_frame, on_drained};
    job->screen = sbx_supervisor_start_helper("sbx-screen", &handlers, job);
    if (job->screen)
        sbx_link_set_stream_handlers(job->screen, &stream_handlers, job);
    sbx_screen_resize(job, size);
}

void sbx_screen_resize(SbxRunningJob *job, SbxMessage *size)
{
    if (!job->screen)
        return;
    SbxMessage *message = sbx_message_new(SBX_MSG_RESIZE);
    sbx_message_set_number(message, SBX_KEY_ROWS, sbx_message_get_number(size, SBX_KEY_ROWS));
    sbx_message_set_number(message, SBX_KEY_COLUMNS, sbx_message_get_number(size, SBX_KEY_COLUMNS));
    sbx_link_send(job->screen, message);
}

void sbx_screen_ask_for_drawing(SbxRunningJob *job, SbxViewer *viewer)
{
    static guint count;
    if (!job->screen)
        return;
    SbxMessage *message = sbx_message_new(SBX_MSG_DRAW);
    sbx_message_set_number(message, SBX_KEY_NUMBER, viewer->painting = ++count);
    sbx_link_send(job->screen, message);
}

/* Carries bytes between a job and one client that is attached to it. */
#include <sys/socket.h>

#include "base/error.h"
#include "base/fd.h"
#include "programs/supervisor/commands/job.h"

static void flush(SbxViewer *viewer)
{
    GByteArray *unsent = viewer->unsent;
    ssize_t count = viewer->painting || unsent->len == 0
                        ? 0
                        : send(viewer->output, unsent->data, unsent->len, MSG_NOSIGNAL);
    if (count > 0 || (count < 0 && !sbx_errno_is_transient()))
        g_byte_array_remove_range(unsent, 0, count < 0 ? unsent->len : (guint)count);
    sbx_watch_set_events(viewer->output_watch, unsent->len > 0 && !viewer->painting ? G_IO_OUT : 0);
    if (!viewer->last_words || unsent->len > 0)
        return;
    shutdown(viewer->output, SHUT_RDWR);
    sbx_link_send(viewer->client, g_steal_pointer(&viewer->last_words));
}

static void on_writable(GIOCondition ready, void *data)
{
    SbxViewer *viewer = data;
    flush(viewer);
    if (viewer->job)
        sbx_job_pace(viewer->job);
}

static void on_typed(GIOCondition ready, void *data)
{
    SbxViewer *viewer = data;
    char keys[SBX_FRAME_DATA_MAX];
    ssize_t size = read(viewer->input, keys, sizeof keys);
    if (size > 0)
        sbx_job_type(viewer->job, keys, (gsize)size);
    else if (size == 0 || !sbx_errno_is_transient())
        sbx_watch_clear(&viewer->input_watch);
}

SbxViewer *sbx_viewer_new(SbxRunningJob *job, SbxLink *client, GError **error)
{
    SbxChannel *channel = sbx_link_get_channel(client);
    sbx_autofd int input = sbx_channel_take_fd(channel, STDIN_FILENO);
    sbx_autofd int output = sbx_channel_take_fd(channel, STDOUT_FILENO);
    sbx_autofd int unused = sbx_channel_take_fd(channel, STDERR_FILENO);
    if (unused < 0) {
        sbx_error_set(error, SBX_ERROR_LIMIT, "the supervisor has run out of descriptors");
        return NULL;
    }
    SbxViewer *viewer = g_new(SbxViewer, 1);
    *viewer = (SbxViewer){job, client, g_steal_fd(&input), g_steal_fd(&output),
                          .unsent = g_byte_array_new()};
    viewer->input_watch = sbx_watch_new(viewer->input, 0, on_typed, viewer);
    viewer->output_watch = sbx_watch_new(viewer->output, 0, on_writable, viewer);
    job->viewers = g_list_prepend(job->viewers, viewer);
    return viewer;
}

void sbx_viewer_show(SbxViewer *viewer, const void *output, gsize size)
{
    g_byte_array_append(viewer->unsent, output, (guint)size);
    flush(viewer);
}

void sbx_viewer_paint(SbxViewer *viewer, const char *drawing)
{
    g_byte_array_prepend(viewer->unsent, (const guint8 *)drawing, (guint)strlen(drawing));
    viewer->painting = 0;
    flush(viewer);
}

void sbx_viewer_end(SbxViewer *viewer, SbxMessage *last_words)
{
    viewer->job = NULL;
    viewer->painting = 0;
    viewer->last_words = last_words;
    sbx_watch_clear(&viewer->input_watch);
    flush(viewer);
}

void sbx_viewer_free(SbxViewer *viewer)
{
    if (viewer->job) {
        viewer->job->viewers = g_list_remove(viewer->job->viewers, viewer);
        sbx_job_pace(viewer->job);
    }
    sbx_watch_clear(&viewer->input_watch);
    sbx_watch_clear(&viewer->output_watch);
    sbx_fd_close(&viewer->input);
    sbx_fd_close(&viewer->output);
    g_clear_pointer(&viewer->last_words, g_variant_dict_unref);
    g_byte_array_unref(viewer->unsent);
    g_free(viewer);
}

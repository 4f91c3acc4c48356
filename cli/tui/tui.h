/* The live view: what it knows, how that is drawn, and what its keys do. */
#pragma once

#include "cli.h"

typedef enum {
    TRAFFIC_WAITING,
    TRAFFIC_BLOCKED,
    TRAFFIC_ALLOWED
} TrafficState;

/* This is one line of the network log. All of its texts are escaped. */
typedef struct {
    TrafficState state;
    char *sandbox;
    char *host;
    char *time;
    char *reason;
    gint64 count;
} Traffic;

/* The changes of the selected sandbox, which can take the place of the network log. */
typedef struct {
    gboolean is_shown;
    char *sandbox; /* whose they are */
    SbxChanges *changes;
    char *selected_path;
    GStrv patch; /* the lines of the selected change, while they are shown */
    int patch_top;
    GThread *loader;
    gint has_loaded;
    gint64 loaded_at;
} Review;

typedef struct {
    SbxClient *client;
    SbxCancel *cancel;

    JsonNode *sandboxes; /* brief rows; those that run also have "cpu" and "memory" */
    JsonNode *usage;
    gint64 measured_at;
    GPtrArray *log; /* of Traffic, latest first */

    /* A selection stays with its row, so a sandbox cannot slip another host under the key. */
    char *selected_sandbox;
    Traffic *selected_traffic;
    gboolean is_chosen; /* by the user */
    gboolean is_log_focused;
    Review review;

    char *message;
    GPtrArray *workers;    /* of GThread */
    GAsyncQueue *outcomes; /* their messages */
} Tui;

/* These are in model.c. */
gboolean tui_load_log(Tui *tui, SbxError **error);
void tui_take_record(const SbxEvent *event, void *tui);
void tui_refresh_sandboxes(Tui *tui);
/* -1 if nothing is selected there. */
int tui_find_selected(const Tui *tui, gboolean in_log);
void tui_move_selection(Tui *tui, int step);
void tui_set_message(Tui *tui, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* These are in review.c. */
void tui_refresh_review(Tui *tui);
void tui_close_review(Tui *tui);
/* -1 if there are no changes. */
int tui_find_selected_change(const Review *review);
void tui_move_in_review(Review *review, int step);
void tui_toggle_patch(Tui *tui);

/* These are in view.c. */
void tui_draw(const Tui *tui);

/* These are in actions.c. Each action runs on a thread of its own, and queues its outcome. */
void tui_allow_selected(Tui *tui, gboolean everywhere);
void tui_start_or_stop_selected(Tui *tui);
/* The key is p to apply, d to discard, u to undo or r to redo. */
void tui_settle_changes(Tui *tui, int key);

/* What the library tells its caller as things happen. */
#ifndef SANDBOX_EVENT_H
#define SANDBOX_EVENT_H

#include <sandbox/base.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Later versions add kinds: ignore those that you do not know. */
typedef enum {
    SBX_EVENT_PROGRESS = 1,       /* a step of long work, such as building the image */
    SBX_EVENT_NOTICE = 2,         /* something that the user should be told */
    SBX_EVENT_NETWORK_DENIED = 3, /* field "destination", a host or a socket; once for each */
    SBX_EVENT_STDOUT = 4,         /* the data is the output */
    SBX_EVENT_STDERR = 5,
    SBX_EVENT_WRITABLE = 6, /* sbx_process_try_write() can take more */
    SBX_EVENT_EXIT = 7,     /* a process's last event: sbx_process_wait() now returns at once */
    SBX_EVENT_PATH_APPEARED = 8,   /* It never comes, since no rule is only watched. */
    SBX_EVENT_APPROVAL_NEEDED = 9, /* fields "id" and "destination": see sbx_network_answer() */
    SBX_EVENT_AUDIT = 10, /* the data is one record as JSON, and its texts are the fields */
    /* The kinds from here on exist since 0.2. */
    SBX_EVENT_SUSPENDED = 11,      /* see sbx_command_allow_suspend() */
    SBX_EVENT_CHANGE_REFUSED = 12, /* field "path": a rule has refused a change; once for each */
    SBX_EVENT_FILE_HELD = 13,      /* field "path": for each file that a command left held */
    /* At the end of a command that changed something. The fields "run", "files" and "held" are
     * numbers, and the first is 0 without a history. */
    SBX_EVENT_FILES_CHANGED = 14
} SbxEventKind;

/* Valid until the handler returns. */
typedef struct SbxEvent SbxEvent;

typedef void (*SbxEventFunc)(const SbxEvent *event, void *user_data);

/* What has happened. */
/* Keeps no argument. Cannot fail. In the handler. */
SbxEventKind sbx_event_get_kind(const SbxEvent *event);

/* One line for the user, safe to print. Empty where the kind has none. */
/* The result is borrowed. Cannot fail. In the handler. */
const char *sbx_event_get_message(const SbxEvent *event);

/* A named detail, or NULL. Events about a sandbox have "sandbox"; progress has "task", and
 * "percent" where it can be measured. */
/* The result is borrowed. Cannot fail. In the handler. */
const char *sbx_event_get_field(const SbxEvent *event, const char *name);

/* The bytes of an output or audit event; NULL and a size of 0 for other kinds. */
/* The result is borrowed. Cannot fail. In the handler. */
const void *sbx_event_get_data(const SbxEvent *event, size_t *size);

#ifdef __cplusplus
}
#endif

#endif

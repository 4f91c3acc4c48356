/* Whom the supervisor tells things: every client, the clients that wait for something, and the
 * clients of running commands. Any part may call this, and it calls no other part. */
#pragma once

#include <glib.h>

#include "ipc/link.h"

typedef enum {
    SBX_AWAITS_NOTHING,
    SBX_AWAITS_READY,
    SBX_AWAITS_PONG,
    SBX_AWAITS_SWITCH,
    SBX_AWAITS_END,
} SbxAwaited;

typedef struct {
    SbxLink *link;
    SbxAwaited awaits;
} SbxAudienceMember;

/* A member must stay in place until it is removed. */
void sbx_audience_add(SbxAudienceMember *member);
void sbx_audience_remove(SbxAudienceMember *member);
gboolean sbx_audience_is_empty(void);
/* A proxy's owner takes any further message for the proxy's end, so notices go to the log alone. */
void sbx_audience_mute(void);
/* For the log and every client: at the start or the end, when no command runs. */
void sbx_notify_clients(const char *text);
/* Answers those who wait for that, with `failure` unless it is NULL. */
void sbx_audience_answer(SbxAwaited awaited, const GError *failure);

/* The reports for one command's client. They wait until it has heard of the command's start. */
typedef struct SbxReports SbxReports;
SbxReports *sbx_reports_new(SbxLink *client);
void sbx_reports_release(SbxReports *reports);
void sbx_reports_free(SbxReports *reports);

/* A command counts as running from sbx_reports_new() to sbx_reports_free(). */
guint sbx_commands_count_running(void);

/* These reach the log, and the client of every running command. All but the first tell each client
 * of a subject only once. */
void sbx_notify_commands(const char *text);
void sbx_tell_notice(const char *text);
void sbx_tell_denial(const char *destination, const char *text);
void sbx_tell_approval_needed(const char *id, const char *destination, const char *text);
void sbx_tell_refusal(const char *path, const char *text);

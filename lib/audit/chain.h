/* A hash chain: JSON Lines in a folder of segments, each named for its first record's number. Every
 * line holds the hash of the one before, and the file "head" holds that of the last, so an edit, a
 * removal or a cut-off tail shows. Several programs may write to one folder. */
#pragma once

#include "config/json.h"

#define SBX_AUDIT_HEAD "head"
#define SBX_AUDIT_SUFFIX ".jsonl"

typedef struct {
    guint64 first;   /* the oldest record that is kept */
    guint64 segment; /* the newest segment */
    guint64 size;    /* of that */
    guint64 last;    /* the newest record, or 0 */
    char hash[65];
} SbxAuditHead;

typedef struct {
    char *folder;
    guint64 segment_size;
    /* A segment that is not among the newest four goes, unless it was written within this time. */
    gint64 kept_seconds;
} SbxAuditChain;

enum {
    SBX_AUDIT_SEGMENTS_KEPT = 4
};

/* `records` has a line for each, with all but its number and the chain. Returns the whole lines,
 * whether or not they were `stored`; or NULL if another program has the lock for `patience_ms`. */
GString *sbx_audit_chain_append(const SbxAuditChain *chain, const GString *records,
                                guint patience_ms, gboolean *stored);

/* This is in read.c. An empty file is the head of a new record. */
gboolean sbx_audit_head_read(int fd, SbxAuditHead *head, GError **error);
/* Fails if a newer release wrote the record, to which nothing could then be added. */
gboolean sbx_audit_check_format(const char *folder, GError **error);
char *sbx_audit_segment_path(const char *folder, guint64 number);
/* An array of guint64, in order. */
GArray *sbx_audit_list_segments(const char *folder);
void sbx_audit_hash(const char *line, gsize size, char hash[65]);

/* Gives each line, oldest first, until the callback returns FALSE. */
typedef gboolean (*SbxAuditLineFunc)(const char *line, void *data);
gboolean sbx_audit_each_line(const char *folder, SbxAuditLineFunc take, void *data, GError **error);

/* Adds to "records", and sets "ok" and "problem" unless an earlier chain had a problem. */
gboolean sbx_audit_check_chain(const char *folder, JsonObject *result, GError **error);

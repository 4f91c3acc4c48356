#include "audit/audit.h"
#include "audit/archive.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "base/trace.h"
#include "base/watch.h"
#include "ipc/socket.h"

#include <string.h>
#include <sys/socket.h>

enum {
    FLUSH_MS = 50,
    /* Less than a socket takes at once. */
    BATCH_MAX = 48 << 10,
    /* While another program keeps the lock, this much waits in memory. */
    PENDING_MAX = 4 << 20,
    VALUE_MAX = 2048,
    /* About what its number and the hash add to a record. */
    CHAIN_BYTES = 88,
    /* A writer's allowance is half of its size, and then this many refusals. */
    DAILY_REFUSALS = 1000,
    DAY_SECONDS = 24 * 3600,
    /* Whatever came before it, each command has at least this much. */
    COMMAND_BYTES = 64 << 10,
    COMMAND_REFUSALS = 100,
};

typedef struct {
    SbxAuditChain chain;
    GString *pending; /* a line for each record, with all but its number and the chain */
} Queue;

struct SbxAudit {
    Queue main;
    Queue overflow; /* has no folder until it is needed */
    char *subscribers;
    char *sandbox;
    guint64 max_size;
    void (*notify)(const char *text);
    gint64 bytes_left;
    guint refusals_left;
    gint64 renewed_at;
    gboolean overflows;
    guint timer;
    guint64 lost;
    gint64 time_ms;
    char time[48]; /* the member for that */
};

char *sbx_audit_subscribers_path(const SbxPaths *paths)
{
    return g_build_filename(paths->state, "subscribers", NULL);
}

SbxAudit *sbx_audit_new(const SbxPaths *paths, const char *folder, const char *sandbox,
                        guint64 max_size, void (*notify)(const char *text))
{
    guint64 segment_size = max_size / 2 / SBX_AUDIT_SEGMENTS_KEPT;
    SbxAudit *audit = g_new(SbxAudit, 1);
    *audit = (SbxAudit){
        .main = {{g_strdup(folder), segment_size, SBX_AUDIT_KEPT_SECONDS}, g_string_new(NULL)},
        .overflow = {{NULL, segment_size}, g_string_new(NULL)},
        .subscribers = sbx_audit_subscribers_path(paths),
        .sandbox = g_strdup(sandbox),
        .max_size = max_size,
        .notify = notify,
    };
    return audit;
}

static void clear_queue(Queue *queue)
{
    g_free(queue->chain.folder);
    g_string_free(queue->pending, TRUE);
}

void sbx_audit_free(SbxAudit *audit)
{
    sbx_audit_flush(audit, SBX_AUDIT_PATIENT_MS);
    sbx_timer_clear(&audit->timer);
    clear_queue(&audit->main);
    clear_queue(&audit->overflow);
    g_free(audit->subscribers);
    g_free(audit->sandbox);
    g_free(audit);
}

static void append_member(GString *line, const char *name, const char *value)
{
    gboolean plain = strlen(value) <= VALUE_MAX;
    for (const char *next = value; plain && *next; next++)
        plain = g_ascii_isprint(*next);
    g_autofree char *printable = plain ? NULL : sbx_text_line(value, VALUE_MAX);
    g_string_append(g_string_append(g_string_append(line, ",\""), name), "\":\"");
    for (const char *next = plain ? value : printable; *next; next++) {
        if (*next == '"' || *next == '\\')
            g_string_append_c(line, '\\');
        g_string_append_c(line, *next);
    }
    g_string_append_c(line, '"');
}

static GString *begin_line(SbxAudit *audit, const char *type)
{
    gint64 now_ms = g_get_real_time() / 1000;
    if (now_ms != audit->time_ms) {
        g_autofree char *second = sbx_text_timestamp(now_ms / 1000);
        g_snprintf(audit->time, sizeof audit->time, ",\"time\":\"%.19s.%03ldZ\"", second,
                   now_ms % 1000);
        audit->time_ms = now_ms;
    }
    GString *line = g_string_append(g_string_sized_new(512), audit->time);
    append_member(line, "sandbox", audit->sandbox);
    append_member(line, "type", type);
    return line;
}

static void enqueue(SbxAudit *audit, Queue *queue, const GString *line)
{
    if (queue->pending->len < PENDING_MAX)
        g_string_append_c(g_string_append(queue->pending, line->str), '\n');
    else
        audit->lost++;
}

static void renew_allowance(SbxAudit *audit, const char *type)
{
    if (audit->time_ms / 1000 - audit->renewed_at >= DAY_SECONDS) {
        audit->renewed_at = audit->time_ms / 1000;
        audit->bytes_left = (gint64)audit->max_size / 2;
        audit->refusals_left = DAILY_REFUSALS;
    }
    if (g_str_equal(type, "command")) {
        audit->bytes_left = MAX(audit->bytes_left, COMMAND_BYTES);
        audit->refusals_left = MAX(audit->refusals_left, COMMAND_REFUSALS);
    }
}

static gboolean take_allowance(SbxAudit *audit, const char *type, gboolean is_refusal, gsize size)
{
    renew_allowance(audit, type);
    if (audit->bytes_left > 0) {
        audit->bytes_left -= (gint64)size;
        audit->overflows = FALSE;
        return TRUE;
    }
    if (is_refusal && audit->refusals_left > 0) {
        audit->refusals_left--;
        return TRUE;
    }
    /* No sandbox can cause these. */
    return sbx_text_is_one_of(type, "start stop lost");
}

static void overflow(SbxAudit *audit, GString *line)
{
    char **folder = &audit->overflow.chain.folder;
    if (!*folder) {
        sbx_audit_expire_overflows(audit->main.chain.folder);
        *folder = g_strdup_printf("%s/" SBX_AUDIT_OVERFLOW "%08x%08x", audit->main.chain.folder,
                                  g_random_int(), g_random_int());
    }
    const char *name = strrchr(*folder, '/') + 1;
    if (!audit->overflows) {
        g_autoptr(GString) note = begin_line(audit, "overflow");
        append_member(note, "continues", name);
        enqueue(audit, &audit->main, note);
        audit->overflows = TRUE;
    }
    append_member(line, "chain", name);
    enqueue(audit, &audit->overflow, line);
}

static void on_flush_due(void *audit)
{
    ((SbxAudit *)audit)->timer = 0;
    sbx_audit_flush(audit, 0);
}

static gsize count_pending(const SbxAudit *audit)
{
    return audit->main.pending->len + audit->overflow.pending->len;
}

static void flush_later(SbxAudit *audit)
{
    if (!audit->timer)
        audit->timer = g_timeout_add_once(FLUSH_MS, on_flush_due, audit);
}

void sbx_audit_add(SbxAudit *audit, const char *type, ...)
{
    g_autoptr(GString) line = begin_line(audit, type);
    gboolean is_refusal = g_str_equal(type, "rejected");
    va_list arguments;
    va_start(arguments, type);
    for (const char *name; (name = va_arg(arguments, const char *));) {
        const char *value = va_arg(arguments, const char *);
        if (value)
            append_member(line, name, value);
        is_refusal |= g_str_equal(name, "decision") && g_strcmp0(value, "deny") == 0;
    }
    va_end(arguments);
    sbx_trace("audit: %s", line->str + strlen(audit->time) + strlen(","));
    gsize before = count_pending(audit);
    if (take_allowance(audit, type, is_refusal, line->len + CHAIN_BYTES))
        enqueue(audit, &audit->main, line);
    else
        overflow(audit, line);
    if (before / BATCH_MAX != count_pending(audit) / BATCH_MAX)
        sbx_audit_flush(audit, 0);
    else
        flush_later(audit);
}

static void publish_batch(const SbxAudit *audit, const char *lines, gsize size)
{
    g_auto(GStrv) names = sbx_dir_list(audit->subscribers, NULL);
    for (char **name = names; name && *name; name++) {
        g_autofree char *path = g_build_filename(audit->subscribers, *name, NULL);
        sbx_autofd int fd = **name == '.' ? -1 : sbx_socket_connect(path);
        if (fd >= 0)
            send(fd, lines, size, MSG_NOSIGNAL);
        else if (**name != '.' && errno == ECONNREFUSED)
            unlink(path);
    }
}

static void publish(const SbxAudit *audit, const GString *lines)
{
    for (gsize done = 0; done < lines->len;) {
        const char *end =
            strchr(lines->str + MIN(done + (gsize)2 * BATCH_MAX, lines->len - 1), '\n');
        gsize size = (gsize)(end + 1 - lines->str) - done;
        publish_batch(audit, lines->str + done, size);
        done += size;
    }
}

/* Says whether anything was stored. */
static gboolean flush_queue(SbxAudit *audit, Queue *queue, guint patience_ms)
{
    gboolean stored = FALSE;
    g_autoptr(GString) lines =
        queue->pending->len > 0
            ? sbx_audit_chain_append(&queue->chain, queue->pending, patience_ms, &stored)
            : NULL;
    if (!lines)
        return FALSE;
    publish(audit, lines);
    for (gsize i = 0; !stored && i < lines->len; i++)
        audit->lost += lines->str[i] == '\n';
    g_string_truncate(queue->pending, 0);
    return stored;
}

static void tell_loss(SbxAudit *audit)
{
    void (*notify)(const char *text) = audit->notify;
    g_autofree char *text = g_strdup_printf("audit records are being lost: cannot write in %s",
                                            audit->main.chain.folder);
    audit->notify = NULL;
    if (notify)
        notify(text);
}

void sbx_audit_flush(SbxAudit *audit, guint patience_ms)
{
    sbx_timer_clear(&audit->timer);
    gboolean stored = flush_queue(audit, &audit->main, patience_ms);
    flush_queue(audit, &audit->overflow, patience_ms);
    if (count_pending(audit) > 0)
        flush_later(audit);
    if (audit->lost == 0)
        return;
    tell_loss(audit);
    if (stored) {
        g_autofree char *count = g_strdup_printf("%lu", audit->lost);
        audit->lost = 0;
        sbx_audit_add(audit, "lost", "count", count, "reason", "the record could not be written",
                      NULL);
    }
}

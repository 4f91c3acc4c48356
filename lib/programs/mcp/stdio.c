/* A server that speaks in lines on its standard streams. */
#include <string.h>
#include <sys/socket.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/log.h"
#include "programs/mcp/upstream.h"

enum {
    CANCEL_CHECK_US = 200000,
    REPLY_TIMEOUT_MS = 5000,
    LAST_WORDS_MS = 2000,
};

typedef struct {
    SbxMcpChild child;
    GThread *reader;
    GMutex writing;
    GMutex lock; /* for the rest */
    GCond changed;
    GHashTable *answers; /* by the ID of each request that waits; NULL until it has come */
    gboolean has_ended;
    SbxLog *said;
} Link;

static gboolean write_line(Link *link, const char *text, SbxWait wait, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&link->writing);
    g_autofree char *line = g_strconcat(text, "\n", NULL);
    int fd = link->child.streams[STDIN_FILENO];
    for (gsize done = 0, size = strlen(line); done < size;) {
        ssize_t count = sbx_wait_fd(wait, fd, POLLOUT, error)
                            ? send(fd, line + done, size - done, MSG_NOSIGNAL)
                            : 0;
        /* Half a line would spoil the next. The reader then tells why it ended. */
        if (*error || (count < 0 && !sbx_errno_is_transient())) {
            shutdown(fd, SHUT_WR);
            return !*error;
        }
        done += (gsize)MAX(count, 0);
    }
    return TRUE;
}

static void take_line(SbxMcpServerLink *self, Link *link, const char *line)
{
    g_autofree char *reply = NULL;
    g_autoptr(GError) ignored = NULL;
    g_autoptr(JsonObject) answer = sbx_server_link_take(self, line, &reply);
    if (reply)
        write_line(link, reply, sbx_wait_for(NULL, REPLY_TIMEOUT_MS), &ignored);
    void *id = GINT_TO_POINTER((int)sbx_json_get_int(answer, "id", 0));
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&link->lock);
    if (g_hash_table_contains(link->answers, id) && !g_hash_table_lookup(link->answers, id))
        g_hash_table_insert(link->answers, id, g_steal_pointer(&answer));
    g_cond_broadcast(&link->changed);
}

static void *read_all(void *data)
{
    SbxMcpServerLink *self = data;
    Link *link = self->link;
    g_autoptr(GString) line = g_string_new(NULL);
    struct pollfd fds[] = {{link->child.streams[STDOUT_FILENO], POLLIN},
                           {link->child.streams[STDERR_FILENO], POLLIN}};
    while (line->len <= SBX_MCP_MESSAGE_MAX &&
           sbx_wait_poll(sbx_wait_unlimited(NULL), fds, 2, NULL)) {
        g_mutex_lock(&link->lock);
        if (fds[1].revents && !sbx_log_read_from(link->said, fds[1].fd))
            fds[1].fd = -1;
        g_mutex_unlock(&link->lock);
        char piece[64 << 10];
        ssize_t size = read(fds[0].fd, piece, sizeof piece);
        if (size == 0 || (size < 0 && !sbx_errno_is_transient()))
            break;
        for (ssize_t i = 0; i < size; i++) {
            g_string_append_c(line, piece[i]);
            if (piece[i] != '\n')
                continue;
            take_line(self, link, line->str);
            g_string_truncate(line, 0);
        }
    }
    g_atomic_int_set(&self->is_broken, TRUE);
    /* Its last words travel apart, and may come later. Until `has_ended`, nobody reads the log. */
    SbxWait wait = sbx_wait_for(NULL, LAST_WORDS_MS);
    while (fds[1].fd >= 0 && sbx_wait_check(wait, NULL) &&
           sbx_wait_fd(wait, fds[1].fd, POLLIN, NULL) && sbx_log_read_from(link->said, fds[1].fd)) {
    }
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&link->lock);
    link->has_ended = TRUE;
    g_cond_broadcast(&link->changed);
    return NULL;
}

static gboolean open_link(SbxMcpServerLink *self, JsonObject *values, SbxWait wait, GError **error)
{
    SbxMcpChild child;
    if (!self->host->launch(self->server, values, &child, wait, error))
        return FALSE;
    Link *link = g_new(Link, 1);
    *link = (Link){child, .answers = g_hash_table_new(NULL, NULL), .said = sbx_log_new(NULL)};
    g_mutex_init(&link->writing);
    g_mutex_init(&link->lock);
    g_cond_init(&link->changed);
    g_atomic_pointer_set(&self->link, link);
    link->reader = g_thread_new("reader", read_all, self);
    return TRUE;
}

static JsonObject *send_line(SbxMcpServerLink *self, const char *text, int id, SbxWait wait,
                             GError **error)
{
    Link *link = self->link;
    if (!id)
        return write_line(link, text, wait, error) ? json_object_new() : NULL;
    g_mutex_lock(&link->lock);
    g_hash_table_insert(link->answers, GINT_TO_POINTER(id), NULL);
    g_mutex_unlock(&link->lock);
    write_line(link, text, wait, error);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&link->lock);
    JsonObject *answer = NULL;
    while (!(answer = g_hash_table_lookup(link->answers, GINT_TO_POINTER(id))) && !*error &&
           !link->has_ended && sbx_wait_check(wait, error))
        g_cond_wait_until(&link->changed, &link->lock, g_get_monotonic_time() + CANCEL_CHECK_US);
    g_hash_table_remove(link->answers, GINT_TO_POINTER(id));
    if (answer) {
        g_clear_error(error);
    } else if (!*error) {
        g_autofree char *said = g_strdup(sbx_log_get_tail(link->said));
        sbx_substitutions_apply(self->secrets, &said);
        sbx_error_set(error, SBX_ERROR_STOPPED, "it ended, or sent too long a line");
        sbx_error_add_log(error, "it said", said);
    }
    return answer;
}

static void hang_up(SbxMcpServerLink *self)
{
    const Link *link = self->link;
    for (gsize i = 0; i < G_N_ELEMENTS(link->child.streams); i++)
        shutdown(link->child.streams[i], SHUT_RDWR);
}

static void free_link(SbxMcpServerLink *self)
{
    Link *link = self->link;
    hang_up(self);
    g_thread_join(link->reader);
    link->child.end(link->child.data);
    g_hash_table_unref(link->answers);
    sbx_log_free(link->said);
    g_mutex_clear(&link->writing);
    g_mutex_clear(&link->lock);
    g_cond_clear(&link->changed);
    g_free(link);
}

const SbxMcpTransport sbx_mcp_stdio = {open_link, send_line, hang_up, free_link};

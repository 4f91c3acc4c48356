/* The audit record, live. A subscriber listens, and each writer connects once for each batch. So no
 * sandbox needs to be known beforehand, and none waits. */
#include <sandbox/audit.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "audit/audit.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "client/client.h"
#include "ipc/socket.h"
#include "state/name.h"

enum {
    BATCH_MAX = 1 << 20
};

typedef struct {
    SbxSubscription *subscription;
    int fd;
    GString *input;
} Batch;

struct SbxSubscription {
    SbxClient *client;
    char *name; /* or NULL */
    char *path;
    pid_t owner;
    int listener;
    SbxSource source;
    GPtrArray *batches;  /* oldest first */
    SbxHandler *handler; /* NULL once it is freed */
};

static void free_batch(void *data)
{
    Batch *batch = data;
    sbx_client_poll(batch->subscription->client, batch->fd, 0, NULL, NULL);
    close(batch->fd);
    g_string_free(batch->input, TRUE);
    g_free(batch);
}

static gboolean is_wanted(const char *wanted, const char *sandbox)
{
    return !wanted || g_str_equal(wanted, sandbox) ||
           (sbx_text_is_one_of(wanted, "wrap proxy") && g_str_has_prefix(sandbox, wanted) &&
            sandbox[strlen(wanted)] == '-');
}

/* Returns one line for people, with the record's values after its type. The hash chain is left out.
 */
static char *put_in_words(JsonObject *record)
{
    static const char *const names[] = {"sandbox", "type",    "decision", "state", "method", "host",
                                        "path",    "program", "listen",   "id",    "count"};
    GString *text = g_string_new(NULL);
    for (gsize i = 0; i < G_N_ELEMENTS(names); i++)
        if (sbx_json_get_string(record, names[i]))
            g_string_append_printf(text, "%s%s", text->len ? " " : "",
                                   sbx_json_get_string(record, names[i]));
    if (sbx_json_get_string(record, "reason"))
        g_string_append_printf(text, ": %s", sbx_json_get_string(record, "reason"));
    return g_string_free(text, FALSE);
}

static void deliver(SbxSubscription *subscription, const char *line)
{
    g_autoptr(JsonObject) record = sbx_json_parse(line, NULL);
    const char *sandbox = sbx_json_get_string(record, "sandbox");
    if (!sandbox || !is_wanted(subscription->name, sandbox))
        return;
    g_autoptr(SbxHandler) handler = sbx_handler_ref(subscription->handler);
    g_autofree char *message = put_in_words(record);
    SbxEvent event = {SBX_EVENT_AUDIT,
                      message,
                      sandbox,
                      .destination = sbx_json_get_string(record, "host"),
                      .record = record,
                      .data = line,
                      .size = strlen(line)};
    sbx_handler_call(handler, event);
    event.kind = SBX_EVENT_APPROVAL_NEEDED;
    if (subscription->handler && g_strcmp0(sbx_json_get_string(record, "state"), "pending") == 0)
        sbx_handler_call(handler, event);
}

/* Says whether it has ended. */
static gboolean read_batch(Batch *batch)
{
    char piece[16384];
    ssize_t count = 0;
    while (batch->input->len < BATCH_MAX && (count = read(batch->fd, piece, sizeof piece)) > 0)
        g_string_append_len(batch->input, piece, count);
    return count >= 0 || !sbx_errno_is_transient();
}

static void accept_batch(SbxSubscription *subscription)
{
    int fd = accept4(subscription->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0)
        return;
    Batch *batch = g_new(Batch, 1);
    *batch = (Batch){subscription, fd, g_string_new(NULL)};
    g_ptr_array_add(subscription->batches, batch);
    sbx_client_poll(subscription->client, fd, EPOLLIN, &subscription->source, NULL);
}

static void clear_subscription(void *data)
{
    SbxSubscription *subscription = data;
    sbx_client_free(subscription->client);
    g_free(subscription->name);
    g_free(subscription->path);
}

static void serve(void *data)
{
    SbxSubscription *subscription = g_rc_box_acquire(data);
    g_autoptr(GString) text = g_string_new(NULL);
    accept_batch(subscription);
    for (guint i = 0; i < subscription->batches->len;) {
        Batch *batch = subscription->batches->pdata[i];
        if (!read_batch(batch)) {
            i++;
            continue;
        }
        const char *end = strrchr(batch->input->str, '\n');
        g_string_append_len(text, batch->input->str, end ? end + 1 - batch->input->str : 0);
        g_ptr_array_remove_index(subscription->batches, i);
    }
    g_auto(GStrv) lines = g_strsplit(text->str, "\n", -1);
    for (char **line = lines; *line && **line && subscription->handler; line++)
        deliver(subscription, *line);
    g_rc_box_release_full(subscription, clear_subscription);
}

/* Under another name at first, since a writer removes a socket that refuses it. */
static gboolean listen_for_writers(SbxSubscription *subscription, GError **error)
{
    g_autofree char *folder = sbx_audit_subscribers_path(subscription->client->paths);
    g_autofree char *name = g_uuid_string_random();
    g_autofree char *hidden = g_strconcat(folder, "/.", name, NULL);
    subscription->path = g_build_filename(folder, name, NULL);
    return sbx_dir_make(folder, 0700, error) &&
           (subscription->listener = sbx_socket_listen(hidden, error)) >= 0 &&
           (rename(hidden, subscription->path) == 0 ||
            sbx_fail_errno(error, "cannot make %s", subscription->path)) &&
           sbx_client_poll(subscription->client, subscription->listener, EPOLLIN,
                           &subscription->source, error);
}

SbxSubscription *sbx_audit_subscribe(SbxClient *client, const char *name, SbxEventFunc function,
                                     void *user_data, SbxDestroyFunc destroy, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    SbxSubscription *subscription = g_rc_box_new(SbxSubscription);
    *subscription = (SbxSubscription){sbx_client_ref(client),
                                      g_strdup(name),
                                      NULL,
                                      getpid(),
                                      -1,
                                      {serve, subscription},
                                      g_ptr_array_new_with_free_func(free_batch),
                                      sbx_handler_new(function, user_data, destroy)};
    if ((function || sbx_fail(error, SBX_ERROR_INVALID, "a subscription needs a handler")) &&
        (!name || sbx_name_check(name, error)) && listen_for_writers(subscription, error))
        return subscription;
    sbx_subscription_free(subscription);
    return NULL;
}

void sbx_subscription_free(SbxSubscription *subscription)
{
    if (!subscription)
        return;
    if (subscription->listener >= 0 && subscription->owner == getpid()) {
        unlink(subscription->path);
        sbx_client_poll(subscription->client, subscription->listener, 0, NULL, NULL);
    }
    sbx_fd_close(&subscription->listener);
    g_ptr_array_unref(subscription->batches);
    g_clear_pointer(&subscription->handler, sbx_handler_unref);
    g_rc_box_release_full(subscription, clear_subscription);
}

/* One credential's value, from its fetching to its wiping. */
#include <sys/stat.h>

#include "base/error.h"
#include "base/watch.h"
#include "policy/pattern.h"
#include "proxy/credentials/cache.h"
#include "secret/helper.h"
#include "secret/wipe.h"

enum {
    /* A failing command is not run again at once for each request. */
    FAILURE_LIFETIME_MS = 1000
};

typedef struct {
    SbxValueFunc take;
    void *data;
} Waiter;

SbxValue *sbx_value_new(const char *text, const char *aws_secret, const char *aws_token)
{
    SbxValue *value = g_rc_box_new0(SbxValue);
    *value = (SbxValue){g_strdup(text), g_strdup(aws_secret),
                        g_strdup(aws_token && *aws_token ? aws_token : NULL)};
    return value;
}

static void clear_value(void *data)
{
    SbxValue *value = data;
    sbx_wipe(value->text);
    sbx_wipe(value->aws_secret);
    sbx_wipe(value->aws_token);
    sbx_wipe(value->previous);
    g_free(value->answer);
    g_free(value->problem);
}

void sbx_value_unref(SbxValue *value)
{
    g_rc_box_release_full(value, clear_value);
}

guint64 sbx_file_mark(const char *path)
{
    struct stat info = {0};
    stat(path, &info);
    return info.st_ino << 32 ^ (guint64)info.st_size << 48 ^
           (guint64)(info.st_ctim.tv_sec * 1000000000 + info.st_ctim.tv_nsec);
}

SbxCredential *sbx_credential_new(SbxCredentialCache *cache, SbxSecret *secret)
{
    SbxCredential *credential = g_rc_box_new0(SbxCredential);
    credential->cache = cache;
    credential->secret = secret;
    credential->hosts = g_array_new(FALSE, FALSE, sizeof(SbxPattern));
    credential->waiters = g_array_new(FALSE, FALSE, sizeof(Waiter));
    sbx_heap_begin_wiping();
    return credential;
}

static void drop_value(void *data)
{
    SbxCredential *credential = data;
    sbx_timer_clear(&credential->expiry);
    g_clear_pointer(&credential->value, sbx_value_unref);
}

static void clear_credential(void *data)
{
    SbxCredential *credential = data;
    drop_value(credential);
    sbx_secret_free(credential->secret);
    g_array_unref(credential->hosts);
    g_array_unref(credential->waiters);
    g_free(credential->aws_stand_in);
    sbx_wipe(credential->previous);
    g_free(credential->rejected);
    g_free(credential->client_id);
}

void sbx_credential_unref(SbxCredential *credential)
{
    g_rc_box_release_full(credential, clear_credential);
}

/* Takes the value, and the reference that the question held. */
static void settle(SbxCredential *credential, SbxValue *value, gint64 lifetime_ms)
{
    sbx_link_clear(&credential->helper);
    drop_value(credential);
    value->previous = g_steal_pointer(&credential->previous);
    credential->value = lifetime_ms > 0 ? g_rc_box_acquire(value) : NULL;
    if (credential->value)
        credential->expiry = g_timeout_add_once((guint)lifetime_ms, drop_value, credential);
    /* One that is served may cancel another, or wait again. */
    for (guint count = credential->waiters->len; count > 0 && credential->waiters->len > 0;
         count--) {
        Waiter waiter = g_array_index(credential->waiters, Waiter, 0);
        g_array_remove_index(credential->waiters, 0);
        waiter.take(g_rc_box_acquire(value), waiter.data);
    }
    sbx_value_unref(value);
    sbx_credential_unref(credential);
}

static void fail(SbxCredential *credential, const GError *cause)
{
    SbxValue *value = sbx_value_new(NULL, NULL, NULL);
    value->problem = g_strdup_printf("the secret '%s' cannot be used: %s", credential->secret->name,
                                     cause->message);
    value->is_gone = sbx_error_is(cause, SBX_ERROR_NOT_FOUND);
    settle(credential, value, FAILURE_LIFETIME_MS);
}

static void on_answer(SbxMessage *answer, void *data)
{
    SbxCredential *credential = data;
    g_autoptr(GError) error = NULL;
    if (!sbx_message_check(answer, &error)) {
        fail(credential, error);
        return;
    }
    SbxValue *value = sbx_value_new(sbx_message_get_text(answer, SBX_KEY_VALUE),
                                    sbx_message_get_text(answer, SBX_KEY_AWS_SECRET),
                                    sbx_message_get_text(answer, SBX_KEY_AWS_TOKEN));
    value->answer = g_strdup(sbx_message_get_text(answer, SBX_KEY_ANSWER));
    const char *notice = sbx_message_get_text(answer, SBX_KEY_NOTICE);
    if (*notice)
        credential->cache->notify(notice);
    settle(credential, value, sbx_message_get_number(answer, SBX_KEY_LIFETIME));
}

static void on_closed(const GError *cause, void *credential)
{
    g_autoptr(GError) error = NULL;
    sbx_error_set(&error, SBX_ERROR_FAILED, "sbx-secret-helper ended unexpectedly");
    fail(credential, error);
}

void sbx_credential_ask(SbxCredential *credential, SbxMessage *request, const char *input)
{
    static const SbxLinkHandlers handlers = {on_answer, on_closed};
    const SbxCredentialCache *cache = credential->cache;
    g_autoptr(GError) error = NULL;
    SbxChild *child = NULL;
    int fd = sbx_secret_helper_start(cache->paths, cache->settings, request, input, &child, &error);
    g_rc_box_acquire(credential);
    if (fd < 0) {
        fail(credential, error);
        return;
    }
    sbx_child_release(child);
    credential->helper = sbx_link_new(fd, SBX_FRAME_MAX, &handlers, credential);
}

/* The old text stays known for a while, since a server may still echo it. */
static void retire(SbxCredential *credential)
{
    if (credential->value && credential->value->text) {
        sbx_wipe(credential->previous);
        credential->previous = g_strdup(credential->value->text);
    }
    drop_value(credential);
}

void sbx_credential_distrust(SbxCredential *credential, const char *digest)
{
    if (credential->is_mask || credential->helper)
        return;
    g_free(credential->rejected);
    credential->rejected = g_strdup(digest);
}

void sbx_credential_fetch(SbxCredential *credential, SbxValueFunc take, void *data)
{
    const SbxSecret *secret = credential->secret;
    /* Another sandbox may have refreshed it a moment ago. */
    guint64 mark = secret->path ? sbx_file_mark(secret->path) : 0;
    if (mark != credential->file_mark || credential->rejected)
        retire(credential);
    if (credential->value) {
        take(g_rc_box_acquire(credential->value), data);
        return;
    }
    g_array_append_vals(credential->waiters, &(Waiter){take, data}, 1);
    if (credential->helper)
        return;
    g_autofree char *rejected = g_steal_pointer(&credential->rejected);
    SbxMessage *request = sbx_secret_helper_new_request(
        "read", credential->cache->stores[secret->is_own], secret->name);
    sbx_message_set_text(request, SBX_KEY_REJECTED, rejected);
    sbx_message_set_text(request, SBX_KEY_CLIENT_ID, credential->client_id);
    credential->file_mark = mark;
    sbx_credential_ask(credential, request, NULL);
}

void sbx_credential_cancel(SbxCredential *credential, const void *data)
{
    for (guint i = credential->waiters->len; i-- > 0;)
        if (g_array_index(credential->waiters, Waiter, i).data == data)
            g_array_remove_index(credential->waiters, i);
}

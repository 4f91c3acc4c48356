#include "client/client.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/trace.h"
#include "config/settings.h"
#include "vm/accel.h"
#include "vm/bootstrap.h"

#include <sys/epoll.h>

enum {
    /* After this many events, the caller's loop gets a turn. */
    EVENTS_PER_DISPATCH = 64
};

static void report(SbxEventKind kind, const char *task, const char *message, const char *percent,
                   void *client)
{
    sbx_client_emit(client,
                    (SbxEvent){.kind = kind, .message = message, .task = task, .percent = percent});
}

SbxClient *sbx_client_new(const char *home, const char *store, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    SbxPaths *paths = sbx_paths_new(home, store, error);
    return paths ? sbx_client_new_with_paths(paths, error) : NULL;
}

SbxClient *sbx_client_new_with_paths(SbxPaths *taken, GError **error)
{
    g_autoptr(SbxPaths) paths = taken;
    int epoll = epoll_create1(EPOLL_CLOEXEC);
    if (epoll < 0) {
        sbx_error_set_errno(error, "cannot make the client's descriptor");
        return NULL;
    }
    sbx_trace("libsandbox %s: settings in %s, sandboxes in %s, images in %s", sbx_version(),
              paths->config, paths->state, paths->store);
    SbxClient *client = g_atomic_rc_box_new0(SbxClient);
    client->paths = g_steal_pointer(&paths);
    client->reporter = (SbxReporter){report, client};
    client->epoll = epoll;
    g_mutex_init(&client->lock);
    return client;
}

SbxClient *sbx_client_ref(SbxClient *client)
{
    return g_atomic_rc_box_acquire(client);
}

static void clear_client(void *data)
{
    SbxClient *client = data;
    g_clear_pointer(&client->handler, sbx_handler_unref);
    sbx_paths_free(client->paths);
    sbx_fd_close(&client->epoll);
    g_mutex_clear(&client->lock);
}

void sbx_client_free(SbxClient *client)
{
    if (client)
        g_atomic_rc_box_release_full(client, clear_client);
}

void sbx_client_set_event_handler(SbxClient *client, SbxEventFunc handler, void *user_data,
                                  SbxDestroyFunc destroy)
{
    g_mutex_lock(&client->lock);
    g_autoptr(SbxHandler) previous = client->handler;
    client->handler = sbx_handler_new(handler, user_data, destroy);
    g_mutex_unlock(&client->lock);
}

void sbx_client_emit(SbxClient *client, SbxEvent event)
{
    g_mutex_lock(&client->lock);
    g_autoptr(SbxHandler) handler = sbx_handler_ref(client->handler);
    g_mutex_unlock(&client->lock);
    sbx_handler_call(handler, event);
}

int sbx_client_get_fd(const SbxClient *client)
{
    return client->epoll;
}

gboolean sbx_client_poll(SbxClient *client, int fd, guint32 events, SbxSource *source,
                         GError **error)
{
    struct epoll_event wanted = {.events = events, .data.ptr = source};
    if (!events) {
        epoll_ctl(client->epoll, EPOLL_CTL_DEL, fd, NULL);
        return TRUE;
    }
    return epoll_ctl(client->epoll, EPOLL_CTL_ADD, fd, &wanted) == 0 ||
           (errno == EEXIST && epoll_ctl(client->epoll, EPOLL_CTL_MOD, fd, &wanted) == 0) ||
           sbx_fail_errno(error, "cannot watch a descriptor");
}

void sbx_client_dispatch(SbxClient *client)
{
    sbx_client_ref(client);
    /* One at a time, since a handler may free the sources of later events. */
    struct epoll_event event;
    for (int i = 0; i < EVENTS_PER_DISPATCH && epoll_wait(client->epoll, &event, 1, 0) == 1; i++) {
        SbxSource *source = event.data.ptr;
        source->ready(source->data);
    }
    sbx_client_free(client);
}

SbxBootImage *sbx_client_prepare_image(SbxClient *client, const SbxSettings *settings,
                                       const char *name, SbxCancel *cancel, SbxAccel *accel,
                                       GError **error)
{
    SbxStoreTask job = {client->paths->store, settings, &client->reporter,
                        sbx_settings_wait(settings, SBX_SETTING_TIMEOUT_BUILD, cancel)};
    g_autoptr(SbxBootImage) image = sbx_boot_image_ensure(client->paths, name, 0, &job, error);
    if (!image || !sbx_accel_choose(client->paths, settings, image->kernel, &client->reporter,
                                    cancel, accel, error))
        return NULL;
    return g_steal_pointer(&image);
}

bool sbx_client_prepare(SbxClient *client, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(SbxSettings) settings = sbx_settings_load(client->paths, error);
    if (!settings)
        return false;
    SbxAccel accel = SBX_ACCEL_TCG;
    g_autoptr(SbxBootImage) image =
        sbx_client_prepare_image(client, settings, SBX_DEFAULT_IMAGE, cancel, &accel, error);
    return image != NULL;
}

char *sbx_client_list_settings(SbxClient *client, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(SbxSettings) settings = sbx_settings_load(client->paths, error);
    g_autoptr(JsonArray) rows = settings ? sbx_settings_describe(settings) : NULL;
    return rows ? sbx_json_print_array(rows) : NULL;
}

char *sbx_client_read_setting(SbxClient *client, const char *key, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    SbxSetting setting = 0;
    if (!sbx_check_given(key, "the key", error) || !sbx_setting_find(key, &setting, error))
        return NULL;
    g_autoptr(SbxSettings) settings = sbx_settings_load(client->paths, error);
    return settings ? sbx_settings_dup_shown(settings, setting) : NULL;
}

bool sbx_client_write_setting(SbxClient *client, const char *key, const char *value,
                              SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    SbxSetting setting = 0;
    return sbx_check_given(key, "the key", error) && sbx_setting_find(key, &setting, error) &&
           sbx_setting_store(client->paths, setting, value, cancel, error);
}

char *sbx_bridge_dup_command(const SbxPaths *paths, GError **error)
{
    g_autofree char *program = sbx_find_helper("sbx-bridge", error);
    const char *const words[] = {program, paths->config, paths->state, paths->store};
    g_autoptr(GString) command = g_string_new(NULL);
    for (gsize i = 0; program && i < G_N_ELEMENTS(words); i++) {
        g_autofree char *quoted = g_shell_quote(words[i]);
        g_string_append_printf(command, "%s%s", i > 0 ? " " : "", quoted);
    }
    return program ? g_string_free(g_steal_pointer(&command), FALSE) : NULL;
}

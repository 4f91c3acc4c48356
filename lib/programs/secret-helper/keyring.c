/* The desktop's keyring, by the Secret Service API. */
#include <libsecret/secret.h>

#include "base/error.h"
#include "programs/secret-helper/secret-helper.h"

static const SecretSchema schema = {
    .name = "libsandbox",
    .attributes = {{"item", SECRET_SCHEMA_ATTRIBUTE_STRING},
                   {"name", SECRET_SCHEMA_ATTRIBUTE_STRING}},
};

/* Without a bus address or socket, GIO would try to start a bus of its own. */
gboolean sbx_keyring_may_exist(void)
{
    const char *runtime = g_getenv("XDG_RUNTIME_DIR");
    g_autofree char *bus = runtime ? g_build_filename(runtime, "bus", NULL) : NULL;
    return g_getenv("DBUS_SESSION_BUS_ADDRESS") || (bus && g_file_test(bus, G_FILE_TEST_EXISTS));
}

static void *cancel_later(void *data)
{
    g_autoptr(GCancellable) cancellable = data;
    g_usleep(sbx_settings_get_number(sbx_secret_helper_settings, SBX_SETTING_TIMEOUT_SECRET) *
             1000);
    g_cancellable_cancel(cancellable);
    return NULL;
}

/* A keyring may be asking the user to unlock it. */
static GCancellable *begin(GError **error)
{
    if (!sbx_keyring_may_exist()) {
        sbx_error_set(error, SBX_ERROR_HOST,
                      "the keyring is out of reach: there is no session bus");
        return NULL;
    }
    GCancellable *cancellable = g_cancellable_new();
    g_thread_unref(g_thread_new("deadline", cancel_later, g_object_ref(cancellable)));
    return cancellable;
}

static gboolean fail(const GError *cause, const char *otherwise, GError **error)
{
    if (g_error_matches(cause, G_IO_ERROR, G_IO_ERROR_CANCELLED))
        return sbx_fail(error, SBX_ERROR_TIMEOUT,
                        "the keyring did not answer within the setting timeout.secret");
    return sbx_fail(error, SBX_ERROR_HOST, "the keyring cannot be used: %s",
                    cause ? cause->message : otherwise);
}

gboolean sbx_keyring_store(const char *item, const char *name, const char *value, GError **error)
{
    g_autoptr(GCancellable) cancellable = begin(error);
    g_autoptr(GError) cause = NULL;
    g_autofree char *label = g_strconcat("libsandbox: ", name, NULL);
    return cancellable && (secret_password_store_sync(&schema, NULL, label, value, cancellable,
                                                      &cause, "item", item, "name", name, NULL) ||
                           fail(cause, "it stayed locked", error));
}

char *sbx_keyring_read(const char *item, GError **error)
{
    g_autoptr(GCancellable) cancellable = begin(error);
    g_autoptr(GError) cause = NULL;
    char *value =
        cancellable ? secret_password_lookup_sync(&schema, cancellable, &cause, "item", item, NULL)
                    : NULL;
    if (cancellable && !value)
        fail(cause, "it is locked, or no longer holds the secret", error);
    return value;
}

gboolean sbx_keyring_remove(const char *item, GError **error)
{
    g_autoptr(GCancellable) cancellable = begin(error);
    g_autoptr(GError) cause = NULL;
    if (cancellable)
        secret_password_clear_sync(&schema, cancellable, &cause, "item", item, NULL);
    return cancellable && (!cause || fail(cause, NULL, error));
}

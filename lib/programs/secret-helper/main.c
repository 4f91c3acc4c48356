/* sbx-secret-helper PATHS...: serves one of the requests in secret/helper.h. It reads the request
 * from descriptor 4, and answers on descriptor 3. */
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"
#include "ipc/channel.h"
#include "programs/secret-helper/secret-helper.h"
#include "secret/secret.h"
#include "secret/store.h"
#include "secret/wipe.h"

enum {
    ANSWER_FD = 3,
    REQUEST_FD = 4,
    /* After these times the proxy wipes its copy. The keyring's is longer, since reading it again
     * may need the user. */
    FILE_LIFETIME_MS = 60 * 1000,
    KEYRING_LIFETIME_MS = 55 * 60 * 1000,
};

static char *read_all(int fd, gsize *size)
{
    struct stat info = {0};
    fstat(fd, &info);
    char *bytes = g_malloc0((gsize)info.st_size + 1);
    *size = (gsize)MAX(pread(fd, bytes, (gsize)info.st_size, 0), 0);
    return bytes;
}

static char *read_input(void)
{
    return read_all(STDIN_FILENO, &(gsize){0});
}

static gboolean check_room(const char *store, GError **error)
{
    g_autoptr(GPtrArray) all = sbx_secret_store_list(store, error);
    return all &&
           (all->len < SBX_SECRET_STORE_MAX ||
            sbx_fail(error, SBX_ERROR_LIMIT, "over the limit of %d secrets", SBX_SECRET_STORE_MAX));
}

static gboolean take_value(SbxSecret *secret, SbxMessage *request, guint32 flags, GError **error)
{
    if (secret->command && flags & SBX_STORE_NO_VERIFY)
        return TRUE;
    g_autofree char *given =
        secret->command ? sbx_source_run(secret, (flags & SBX_STORE_SHOW_ERROR) != 0, error)
                        : read_input();
    g_autofree char *value = given && secret->kind == SBX_SECRET_SIGN_IN && !secret->command
                                 ? sbx_sign_in_begin(given, request, error)
                                 : g_strdup(given);
    g_autoptr(SbxMessage) unused = sbx_message_new("");
    if (!value || !sbx_value_unpack(secret, value, unused, error))
        return FALSE;
    secret->value = secret->command ? NULL : g_steal_pointer(&value);
    return TRUE;
}

static gboolean serve_store(const char *store, const char *name, SbxMessage *request,
                            SbxMessage *answer, GError **error)
{
    guint32 flags = (guint32)sbx_message_get_number(request, SBX_KEY_FLAGS);
    g_autoptr(JsonObject) encoded =
        sbx_json_parse(sbx_message_get_text(request, SBX_KEY_SECRET), NULL);
    g_autoptr(SbxSecret) secret = sbx_secret_new_named(name);
    if (!sbx_secret_decode(secret, encoded))
        return sbx_fail(error, SBX_ERROR_PROTOCOL, "the secret's description is malformed");
    sbx_autofd int lock =
        take_value(secret, request, flags, error) ? sbx_vault_lock(store, name, error) : -1;
    g_autoptr(SbxSecret) old = sbx_secret_store_read(store, name, NULL);
    if (lock < 0 || (!old && !check_room(store, error)))
        return FALSE;
    if (old && !(flags & SBX_STORE_REPLACE))
        return sbx_fail(error, SBX_ERROR_EXISTS, "the secret '%s' exists", name);
    /* Programs that are running have the old one. */
    if (old && old->stand_in && sbx_message_get_number(request, SBX_KEY_KEEPS_STAND_IN)) {
        g_free(secret->stand_in);
        secret->stand_in = g_strdup(old->stand_in);
    }
    /* A new token for a private server must not go to the public one. */
    if (old && !old->problem && secret->service && secret->hosts->len + secret->headers->len == 0) {
        sbx_strings_add_all(secret->hosts, sbx_strv(old->hosts));
        sbx_strings_add_all(secret->headers, sbx_strv(old->headers));
    }
    g_autofree char *notice = NULL;
    gboolean written = sbx_vault_write(store, secret, &notice, error);
    sbx_message_set_text(answer, SBX_KEY_NOTICE, notice);
    return written;
}

static gboolean serve_remove(const char *store, const char *name, SbxMessage *request,
                             SbxMessage *answer, GError **error)
{
    sbx_autofd int lock = sbx_vault_lock(store, name, error);
    return lock >= 0 && sbx_vault_remove(store, name, error);
}

static gboolean unpack_stored(const SbxSecret *secret, SbxMessage *answer, GError **error)
{
    sbx_message_set_number(answer, SBX_KEY_LIFETIME,
                           secret->keyring_item ? KEYRING_LIFETIME_MS : FILE_LIFETIME_MS);
    return sbx_value_unpack(secret, secret->value, answer, error);
}

static gboolean serve_read(const char *store, const char *name, SbxMessage *request,
                           SbxMessage *answer, GError **error)
{
    sbx_autofd int lock = sbx_vault_lock(store, name, error);
    g_autoptr(SbxSecret) secret = lock < 0 ? NULL : sbx_vault_read(store, name, error);
    if (!secret)
        return FALSE;
    if (!secret->command)
        return (secret->kind != SBX_SECRET_SIGN_IN ||
                sbx_sign_in_renew(store, secret, request, error)) &&
               unpack_stored(secret, answer, error);
    sbx_fd_close(&lock);
    g_autofree char *value = sbx_source_run(secret, FALSE, error);
    sbx_message_set_number(answer, SBX_KEY_LIFETIME, secret->refresh_ms);
    return value && sbx_value_unpack(secret, value, answer, error);
}

/* One that cannot be read right now is not replaced either. */
static gboolean has_usable(const char *store, const char *name)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(SbxSecret) secret = sbx_vault_read(store, name, &error);
    return secret ? secret->command || secret->kind != SBX_SECRET_SIGN_IN ||
                        !sbx_sign_in_is_spent(secret->value)
                  : !sbx_error_is(error, SBX_ERROR_NOT_FOUND);
}

/* One sandbox must not move all the others to an account of its choice. */
static gboolean serve_sign_in(const char *store, const char *name, SbxMessage *request,
                              SbxMessage *answer, GError **error)
{
    const char *own_store = sbx_message_get_text(request, SBX_KEY_OWN_STORE);
    g_autofree char *given = read_input();
    g_autoptr(SbxSecret) secret = sbx_secret_new_named(name);
    g_autoptr(JsonObject) endpoint =
        sbx_json_parse(sbx_message_get_text(request, SBX_KEY_ENDPOINT), NULL);
    if (secret->service->definition)
        sbx_secret_set_service(secret, sbx_service_define(secret->service->name, endpoint), TRUE);
    secret->is_auxiliary = sbx_message_get_number(request, SBX_KEY_IS_AUXILIARY) != 0;
    secret->value =
        secret->kind == SBX_SECRET_KEY ? g_strdup(given) : sbx_sign_in_begin(given, request, error);
    sbx_autofd int lock = secret->value && unpack_stored(secret, answer, error)
                              ? sbx_vault_lock(store, name, error)
                              : -1;
    if (lock < 0)
        return FALSE;
    g_autoptr(SbxSecret) own = sbx_secret_store_read(own_store, name, NULL);
    gboolean must_be_own = secret->is_auxiliary || sbx_message_get_number(request, SBX_KEY_IS_OWN);
    gboolean is_own = must_be_own || (own && !own->is_auxiliary) || has_usable(store, name);
    sbx_autofd int own_lock = is_own || own ? sbx_vault_lock(own_store, name, error) : -1;
    g_autofree char *notice =
        must_be_own ? g_strdup_printf(
                          "the sign-in is kept on the host as '%s', for this sandbox alone", name)
        : is_own
            ? g_strdup_printf("this sign-in is kept for this sandbox alone. To have the next one "
                              "shared, run: sbx secret rm %s",
                              name)
            : g_strdup_printf("the sign-in is kept on the host as '%s', for every sandbox", name);
    sbx_message_set_text(answer, SBX_KEY_NOTICE, secret->is_auxiliary ? NULL : notice);
    return !*error && sbx_vault_write(is_own ? own_store : store, secret, NULL, error) &&
           (is_own || !own || sbx_vault_remove(own_store, name, error));
}

/* What a sandbox would be told of a sign-in. */
static gboolean serve_describe(const char *store, const char *name, SbxMessage *request,
                               SbxMessage *answer, GError **error)
{
    g_autoptr(SbxSecret) secret = sbx_vault_read(store, name, error);
    g_autoptr(SbxMessage) whole = sbx_message_new("");
    if (secret && secret->value && unpack_stored(secret, whole, error))
        sbx_message_set_text(answer, SBX_KEY_ANSWER, sbx_message_get_text(whole, SBX_KEY_ANSWER));
    return !*error;
}

static gboolean serve_search(const char *store, const char *name, SbxMessage *request,
                             SbxMessage *answer, GError **error)
{
    g_autoptr(SbxSecret) secret = sbx_vault_read(store, name, error);
    g_autoptr(GPtrArray) paths =
        secret && secret->value
            ? sbx_search_tar(sbx_message_get_text(request, SBX_KEY_TAR), secret, error)
            : NULL;
    if (paths)
        sbx_message_set_texts(answer, SBX_KEY_PATHS, sbx_strv(paths));
    return !*error;
}

static gboolean serve_forget(const char *store, const char *name, SbxMessage *request,
                             SbxMessage *answer, GError **error)
{
    sbx_vault_forget(store);
    return TRUE;
}

static gboolean serve(SbxMessage *request, SbxMessage *answer, GError **error)
{
    static const struct {
        const char *type;
        gboolean (*serve)(const char *store, const char *name, SbxMessage *request,
                          SbxMessage *answer, GError **error);
    } requests[] = {{SBX_MSG_STORE, serve_store},       {SBX_MSG_REMOVE, serve_remove},
                    {SBX_MSG_READ, serve_read},         {SBX_MSG_SIGN_IN, serve_sign_in},
                    {SBX_MSG_DESCRIBE, serve_describe}, {SBX_MSG_FORGET, serve_forget},
                    {SBX_MSG_SEARCH, serve_search}};
    for (gsize i = 0; i < G_N_ELEMENTS(requests); i++)
        if (sbx_message_is(request, requests[i].type))
            return requests[i].serve(sbx_message_get_text(request, SBX_KEY_STORE),
                                     sbx_message_get_text(request, SBX_KEY_NAME), request, answer,
                                     error);
    return sbx_fail(error, SBX_ERROR_VERSION,
                    "sbx-secret-helper is from another release of libsandbox");
}

int main(int argc, char **argv)
{
    sbx_heap_begin_wiping();
    umask(077);
    (void)signal(SIGPIPE, SIG_IGN);
    g_autoptr(SbxPaths) paths =
        argc > 0 ? sbx_paths_from_arguments((const char *const *)argv + 1) : NULL;
    if (!paths || fcntl(ANSWER_FD, F_SETFD, FD_CLOEXEC) < 0) {
        g_printerr("sbx-secret-helper is run by libsandbox, not by hand\n");
        return 2;
    }
    gsize size = 0;
    g_autofree char *bytes = read_all(REQUEST_FD, &size);
    g_autoptr(GError) error = NULL;
    g_autoptr(SbxMessage) request = sbx_message_decode(bytes, size, &error);
    g_autoptr(SbxMessage) answer = sbx_message_new(SBX_MSG_DONE);
    sbx_secret_helper_settings = request ? sbx_settings_load(paths, &error) : NULL;
    g_autoptr(SbxMessage) refusal = sbx_secret_helper_settings && serve(request, answer, &error)
                                        ? NULL
                                        : sbx_message_new_error(error);
    g_autoptr(SbxChannel) channel = sbx_channel_new(ANSWER_FD, 0);
    return !sbx_channel_send(channel, refusal ? refusal : answer, NULL, 0, sbx_wait_unlimited(NULL),
                             NULL);
}

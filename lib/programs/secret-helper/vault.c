/* Reads and writes secrets' values, in the keyring or in files. */
#include <sys/stat.h>

#include "base/error.h"
#include "base/file.h"
#include "programs/secret-helper/secret-helper.h"
#include "secret/secret.h"
#include "secret/store.h"

enum {
    ITEM_LETTERS = 32
};

int sbx_vault_lock(const char *store, const char *name, GError **error)
{
    g_autofree char *path = g_strconcat(store, "/.", name, ".lock", NULL);
    /* The parent folder is not made, since it may belong to a sandbox that has been removed. */
    mkdir(store, 0700);
    if (mknod(path, S_IFREG | 0600, 0) < 0 && errno != EEXIST) {
        sbx_error_set_errno(error, "cannot write in %s", store);
        return -1;
    }
    return sbx_lock_take(
        path, sbx_settings_wait(sbx_secret_helper_settings, SBX_SETTING_TIMEOUT_SECRET, NULL),
        error);
}

static gboolean fail_missing(const char *name, GError **error)
{
    return sbx_fail(error, SBX_ERROR_NOT_FOUND,
                    "there is no secret '%s' in that scope; `sbx secret ls` lists them", name);
}

SbxSecret *sbx_vault_read(const char *store, const char *name, GError **error)
{
    g_autofree char *value = NULL;
    g_autoptr(SbxSecret) secret = sbx_secret_store_read(store, name, &value);
    if (!secret) {
        fail_missing(name, error);
        return NULL;
    }
    if (secret->problem) {
        g_propagate_error(error, g_steal_pointer(&secret->problem));
        return NULL;
    }
    secret->value = secret->keyring_item ? sbx_keyring_read(secret->keyring_item, error)
                                         : g_steal_pointer(&value);
    return secret->value || secret->command ? g_steal_pointer(&secret) : NULL;
}

static gboolean check_version(const SbxSecret *old, GError **error)
{
    return !old || !sbx_error_is(old->problem, SBX_ERROR_VERSION) ||
           sbx_fail(error, SBX_ERROR_VERSION, "%s", old->problem->message);
}

static gboolean try_keyring(SbxSecret *secret, char **notice, GError **error)
{
    const char *store = sbx_settings_get(sbx_secret_helper_settings, SBX_SETTING_SECRET_STORE);
    gboolean is_needed = g_str_equal(store, "keyring");
    if (g_str_equal(store, "file") || (!is_needed && !sbx_keyring_may_exist()))
        return TRUE;
    g_autoptr(GError) cause = NULL;
    g_autofree char *item = sbx_random_letters(ITEM_LETTERS);
    if (sbx_keyring_store(item, secret->name, secret->value, &cause))
        secret->keyring_item = g_steal_pointer(&item);
    else if (is_needed)
        return sbx_fail(error, SBX_ERROR_HOST, "%s, and the setting secrets.store asks for it",
                        cause->message);
    else if (notice)
        *notice = g_strdup_printf("the secret is in a file that only you can read, since %s",
                                  cause->message);
    return TRUE;
}

/* Each value gets a new item, so the file decides at one stroke which is in force. */
gboolean sbx_vault_write(const char *store, SbxSecret *secret, char **notice, GError **error)
{
    g_autoptr(SbxSecret) old = sbx_secret_store_read(store, secret->name, NULL);
    g_clear_pointer(&secret->keyring_item, g_free);
    if (!check_version(old, error) || (secret->value && !try_keyring(secret, notice, error)))
        return FALSE;
    gboolean written =
        sbx_secret_store_write(store, secret, secret->keyring_item ? NULL : secret->value, error);
    const SbxSecret *unused = written ? old : secret;
    if (unused && unused->keyring_item)
        sbx_keyring_remove(unused->keyring_item, NULL);
    return written;
}

gboolean sbx_vault_remove(const char *store, const char *name, GError **error)
{
    g_autoptr(SbxSecret) old = sbx_secret_store_read(store, name, NULL);
    if (!old)
        return fail_missing(name, error);
    if (!check_version(old, error))
        return FALSE;
    if (unlink(old->path) < 0)
        return sbx_fail_errno(error, "cannot remove %s", old->path);
    return !old->keyring_item || sbx_keyring_remove(old->keyring_item, error) ||
           sbx_fail_prefix(error, "'%s' is no longer used, but its value may remain in the keyring",
                           name);
}

void sbx_vault_forget(const char *store)
{
    g_autoptr(GPtrArray) secrets = sbx_secret_store_list(store, NULL);
    for (guint i = 0; secrets && i < secrets->len; i++) {
        const SbxSecret *secret = secrets->pdata[i];
        if (secret->keyring_item && !sbx_keyring_remove(secret->keyring_item, NULL))
            return;
    }
}

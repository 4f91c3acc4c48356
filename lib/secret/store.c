#include "secret/store.h"

#include <fcntl.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "secret/wipe.h"

#define SUFFIX ".secret"

enum {
    FORMAT_VERSION = 1,
    FILE_MAX = 8 * SBX_SECRET_MAX,
};

char *sbx_secret_store_path(const SbxPaths *paths, const char *sandbox_folder)
{
    /* With the state, since people copy and publish their settings. */
    return g_build_filename(sandbox_folder ? sandbox_folder : paths->state, "secrets", NULL);
}

static char *file_path(const char *store, const char *name)
{
    return g_strconcat(store, "/", name, SUFFIX, NULL);
}

/* `text` is the whole file, and is cut in two. No error quotes it. */
static gboolean parse(SbxSecret *secret, char *text, gsize size, char **value)
{
    char *end = strchr(text, '\n');
    if (end)
        *end = '\0';
    g_autoptr(JsonObject) stored = end ? sbx_json_parse(text, NULL) : NULL;
    gint64 version = sbx_json_get_int(stored, "version", 0);
    if (version > FORMAT_VERSION)
        return sbx_fail(&secret->problem, SBX_ERROR_VERSION,
                        "%s has format %ld, from a newer libsandbox; this one reads up to %d",
                        secret->path, version, FORMAT_VERSION);
    gsize rest = end ? size - (gsize)(end + 1 - text) : 0;
    if (!end || version < 1 || !sbx_secret_decode(secret, stored) ||
        sbx_json_get_int(stored, "size", -1) != (gint64)rest || strlen(end + 1) != rest ||
        (rest == 0 && !secret->command && !secret->keyring_item))
        return sbx_fail(&secret->problem, SBX_ERROR_FAILED,
                        "%s is damaged; set the secret again, or remove it with `sbx secret rm`",
                        secret->path);
    if (value && rest > 0)
        *value = g_strdup(end + 1);
    return TRUE;
}

SbxSecret *sbx_secret_store_read(const char *store, const char *name, char **value)
{
    g_autoptr(SbxSecret) secret = sbx_secret_new_named(name);
    secret->path = file_path(store, name);
    sbx_autofd int fd = open(secret->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 && errno == ENOENT)
        return NULL;
    /* One buffer that never moves, so that all of it can be wiped. */
    g_autofree char *text = g_malloc(FILE_MAX + 1);
    ssize_t size = fd < 0 ? -1 : read(fd, text, FILE_MAX);
    if (size < 0) {
        sbx_error_set_errno(&secret->problem, "cannot read %s", secret->path);
    } else {
        text[size] = '\0';
        parse(secret, text, (gsize)size, value);
        explicit_bzero(text, (gsize)size);
    }
    return g_steal_pointer(&secret);
}

GPtrArray *sbx_secret_store_list(const char *store, GError **error)
{
    g_auto(GStrv) files = sbx_dir_list(store, error);
    if (!files)
        return NULL;
    GPtrArray *secrets = g_ptr_array_new_with_free_func((GDestroyNotify)sbx_secret_free);
    for (char **file = files; *file; file++) {
        if (!g_str_has_suffix(*file, SUFFIX))
            continue;
        *strrchr(*file, '.') = '\0';
        g_autofree char *name = sbx_secret_normalize_name(*file, NULL);
        SbxSecret *secret =
            g_strcmp0(name, *file) == 0 ? sbx_secret_store_read(store, name, NULL) : NULL;
        if (secret)
            g_ptr_array_add(secrets, secret);
    }
    return secrets;
}

static gboolean has_same_name(const void *one, const void *other)
{
    return g_str_equal(((const SbxSecret *)one)->name, ((const SbxSecret *)other)->name);
}

GPtrArray *sbx_secret_stores_list(const SbxPaths *paths, const char *sandbox_folder, GError **error)
{
    g_autofree char *global_store = sbx_secret_store_path(paths, NULL);
    g_autofree char *own_store = sbx_secret_store_path(paths, sandbox_folder);
    g_autoptr(GPtrArray) global = sbx_secret_store_list(global_store, error);
    if (!global || !sandbox_folder)
        return g_steal_pointer(&global);
    GPtrArray *secrets = sbx_secret_store_list(own_store, error);
    for (guint i = 0; secrets && i < secrets->len; i++)
        ((SbxSecret *)secrets->pdata[i])->is_own = TRUE;
    for (guint i = 0; secrets && i < global->len; i++)
        if (!g_ptr_array_find_with_equal_func(secrets, global->pdata[i], has_same_name, NULL))
            g_ptr_array_add(secrets, g_steal_pointer(&global->pdata[i]));
    return secrets;
}

gboolean sbx_secret_store_write(const char *store, const SbxSecret *secret, const char *value,
                                GError **error)
{
    g_autoptr(JsonObject) stored = sbx_secret_encode(secret);
    json_object_set_int_member(stored, "version", FORMAT_VERSION);
    json_object_set_int_member(stored, "size", value ? (gint64)strlen(value) : 0);
    g_autofree char *line = sbx_json_print_line(stored);
    g_autofree char *path = file_path(store, secret->name);
    sbx_autowipe char *text = g_strconcat(line, "\n", value, NULL);
    return sbx_file_replace(path, text, -1, 0600, error);
}

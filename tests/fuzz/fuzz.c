#include "fuzz.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/file.h"

static char *folder;

static void remove_folder(void)
{
    sbx_tree_remove(folder, NULL);
}

/* GLib only warns of a misuse. */
__attribute__((constructor)) static void begin(void)
{
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    (void)signal(SIGPIPE, SIG_IGN);
}

GBytes *fuzz_take_part(const guint8 **data, gsize *size)
{
    const guint8 *end = memmem(*data, *size, FUZZ_SEPARATOR, strlen(FUZZ_SEPARATOR));
    gsize length = end ? (gsize)(end - *data) : *size;
    gsize used = end ? length + strlen(FUZZ_SEPARATOR) : length;
    GBytes *part = length > 0 ? g_bytes_new(*data, length) : g_bytes_new_static("", 0);
    *data += used;
    *size -= used;
    return part;
}

char *fuzz_take_text(const guint8 **data, gsize *size)
{
    const char *start = (const char *)*data;
    g_autoptr(GBytes) part = fuzz_take_part(data, size);
    return g_strndup(start, strnlen(start, g_bytes_get_size(part)));
}

const char *fuzz_get_path(const char *name)
{
    if (!folder) {
        folder = g_dir_make_tmp("sbx-fuzz-XXXXXX", NULL);
        g_assert_nonnull(folder);
        g_assert_cmpint(atexit(remove_folder), ==, 0);
    }
    g_autofree char *path = g_build_filename(folder, name, NULL);
    return g_intern_string(path);
}

const char *fuzz_write_file(const char *name, const void *data, gsize size)
{
    const char *path = fuzz_get_path(name);
    g_assert_true(sbx_file_write(path, size > 0 ? data : "", (gssize)size, 0600, NULL));
    return path;
}

int fuzz_open_socket(const void *data, gsize size, int *peer)
{
    int fd = -1;
    g_assert_true(sbx_fd_socketpair(&fd, peer, NULL));
    sbx_fd_set_nonblocking(fd);
    sbx_fd_set_nonblocking(*peer);
    g_assert_cmpint(send(*peer, data, size, 0), ==, size);
    shutdown(*peer, SHUT_WR);
    return fd;
}

gboolean fuzz_settle(void)
{
    gboolean was_busy = FALSE;
    while (g_main_context_iteration(NULL, FALSE))
        was_busy = TRUE;
    return was_busy;
}

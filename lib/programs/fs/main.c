/* sbx-fs: the file server of a VM. It serves the file view to the guest's kernel, over vhost-user
 * and FUSE. Its standard input leads to the supervisor, and its argument is the descriptor that
 * QEMU will connect to. docs/internals/file-server.md tells how it works. */
#include <signal.h>

#include "base/fd.h"
#include "programs/fs/confine.h"
#include "programs/fs/server.h"

int main(int argc, char **argv)
{
    guint64 listener = 0;
    if (argc != 2 || !g_ascii_string_to_unsigned(argv[1], 10, 0, G_MAXINT, &listener, NULL)) {
        g_printerr("sbx-fs is run by sbx-supervisor, not by hand\n");
        return 2;
    }
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    sbx_fd_raise_limit();
    g_autoptr(GError) error = NULL;
    if (sbx_fs_server_open(&error) && sbx_fs_confine(&error) &&
        sbx_fs_server_run((int)listener, STDIN_FILENO, &error))
        return 0;
    g_printerr("sbx-fs: %s\n", error->message);
    return 1;
}

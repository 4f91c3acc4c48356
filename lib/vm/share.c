#include "vm/share.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"

#include <fcntl.h>
#include <string.h>

#define SHIM "/run/sbx-share-shim.so"
/* Of what the servers keep by default, this leaves CAP_DAC_OVERRIDE, which a guest's root needs. */
#define DROPPED_CAPABILITIES "-chown:-fowner:-fsetid:-setgid:-setuid:-mknod:-setfcap"

/* Neither server may let the guest cache names or attributes: with caching, the guest misses the
 * host's changes, and concurrent git commits are lost. */
static gboolean add_options(GPtrArray *command, const char *program, SbxWait wait, GError **error)
{
    sbx_strings_add(command, "--rlimit-nofile=0", NULL);
    /* The server in C came with QEMU up to 7.2. */
    if (g_str_has_prefix(program, "/usr/lib/qemu/")) {
        sbx_strings_add(command, "-o", "source=" SBX_SHARE_ROOT, "-o",
                        "sandbox=chroot,cache=auto,timeout=0,log_level=warn", "-o",
                        "modcaps=" DROPPED_CAPABILITIES, NULL);
        return TRUE;
    }
    g_autoptr(SbxLaunch) query = sbx_launch_new(program);
    sbx_strings_add(query->argv, "--help", NULL);
    g_autoptr(GPtrArray) lines = sbx_launch_read_lines(query, "cannot run virtiofsd", wait, error);
    if (!lines)
        return FALSE;
    g_autofree char *help = g_strjoinv("\n", (char **)lines->pdata);
    /* The server in Rust does not check a guest's names, so only a chroot keeps it in the share. */
    sbx_strings_add(command, "--shared-dir=" SBX_SHARE_ROOT, "--sandbox=chroot",
                    "--modcaps=" DROPPED_CAPABILITIES, "--cache=never",
                    "--inode-file-handles=never", "--log-level=error", NULL);
    static const char *const newer[] = {"--allow-mmap", "--no-announce-submounts"};
    for (gsize i = 0; i < G_N_ELEMENTS(newer); i++)
        if (strstr(help, newer[i]))
            sbx_strings_add(command, newer[i], NULL);
    return TRUE;
}

static gboolean add_shim(SbxLaunch *launch, SbxShare *share, GError **error)
{
    g_autofree char *shim = sbx_find_helper("sbx-share-shim.so", error);
    int alarm = -1;
    if (!shim || !sbx_fd_socketpair(&share->pressure, &alarm, error))
        return FALSE;
    sbx_bwrap_bind(launch, shim, SHIM, TRUE);
    sbx_strings_add(launch->argv, "--setenv", "LD_PRELOAD", SHIM, "--setenv", "SBX_PRESSURE_FD",
                    NULL);
    sbx_strings_add_printf(launch->argv, "%d", sbx_launch_take_fd(launch, alarm));
    return TRUE;
}

SbxShare *sbx_share_start(const char *const *hidden, int listener, guint uid, guint gid,
                          SbxWait wait, GError **error)
{
    sbx_autofd int socket = listener;
    g_autoptr(SbxShare) share = g_new(SbxShare, 1);
    *share = (SbxShare){.pressure = -1};
    g_autofree char *found = sbx_find_program("virtiofsd", "virtiofsd", error);
    g_autoptr(SbxLaunch) launch =
        found ? sbx_bwrap_new(SBX_SECCOMP_FILE_SERVER, hidden, error) : NULL;
    if (!launch)
        return NULL;
    g_autofree char *program = sbx_path_resolve(found);
    g_autoptr(GPtrArray) command = sbx_strings_new();
    sbx_strings_add(command, program, NULL);
    /* The server expects accept() to block. */
    fcntl(socket, F_SETFL, 0);
    sbx_strings_add_printf(command, "--fd=%d", sbx_launch_take_fd(launch, g_steal_fd(&socket)));
    /* The host's user appears as these. */
    sbx_bwrap_set_user(launch, uid, gid);
    /* Within its user namespace only. The server drops the first two once it has its chroot. */
    sbx_strings_add(launch->argv, "--cap-add", "CAP_SYS_CHROOT", "--cap-add", "CAP_SETPCAP",
                    "--cap-add", "CAP_DAC_OVERRIDE", "--tmpfs", SBX_SHARE_ROOT, NULL);
    if (!add_options(command, program, wait, error) || !add_shim(launch, share, error))
        return NULL;
    share->jail = sbx_jail_start(launch, sbx_strv(command), wait, error);
    return share->jail ? g_steal_pointer(&share) : NULL;
}

void sbx_share_free(SbxShare *share)
{
    g_clear_pointer(&share->jail, sbx_jail_free);

    sbx_fd_close(&share->pressure);
    g_free(share);
}

#include "programs/init/broker.h"

#include <fcntl.h>
#include <sys/prctl.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/landlock.h"
#include "ipc/channel.h"
#include "programs/init/trap.h"

static gboolean has_broker;

static void add_grant(GArray *grants, const char *path, guint64 access)
{
    SbxLandlockGrant grant = {access, open(path, O_PATH | O_CLOEXEC)};
    if (grant.parent_fd >= 0)
        g_array_append_val(grants, grant);
}

/* A read-only mount does not stop a write to a named pipe. */
static gboolean block_pipes(char **writable, GError **error)
{
    g_autoptr(GArray) grants = g_array_new(FALSE, FALSE, sizeof(SbxLandlockGrant));
    /* Any Landlock rule would otherwise forbid a move to another folder. */
    add_grant(grants, "/", LANDLOCK_ACCESS_FS_REFER);
    for (char **path = writable; *path; path++)
        add_grant(grants, *path, LANDLOCK_ACCESS_FS_WRITE_FILE);
    gboolean is_confined =
        sbx_landlock_confine(LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_REFER,
                             (const SbxLandlockGrant *)grants->data, grants->len);
    int cause = errno;
    for (guint i = 0; i < grants->len; i++)
        close(g_array_index(grants, SbxLandlockGrant, i).parent_fd);
    return is_confined ||
           sbx_fail(
               error, SBX_ERROR_HOST,
               "this kernel has no Landlock of Linux 5.19 or later (%s), which keeps a sandbox "
               "from writing to the host's named pipes; to go on without that, run: sbx settings "
               "set files.block_pipes false",
               strerrordesc_np(cause));
}

static gboolean fail_to_listen(GError **error)
{
    if (errno != EBUSY)
        return sbx_fail_errno(error, "cannot hand the sandbox's calls to its broker");
    return sbx_fail(
        error, SBX_ERROR_HOST,
        "another seccomp listener is in force, such as WSL's for mirrored networking, and "
        "Linux allows no second one. Use a VM, or turn that listener off. To go on with no "
        "history, no held files and the host's sockets open, give no rule on a writable "
        "folder and use: --no-history --unprotect / --allow-socket /");
}

/* The broker sends the filter, and gets the listener. */
static gboolean install_filter(SbxChannel *keeper, GError **error)
{
    SbxFrame frame;
    SbxReadResult result = SBX_READ_PENDING;
    while (result == SBX_READ_PENDING &&
           sbx_wait_fd(sbx_wait_unlimited(NULL), sbx_channel_get_fd(keeper), POLLIN, error))
        result = sbx_channel_read(keeper, &frame, error);
    if (result != SBX_READ_DONE)
        return sbx_fail_prefix(error, "sbx-keeper has not started");
    g_autofree struct sock_filter *code = g_memdup2(frame.payload, frame.size);
    sbx_autofd int listener =
        sbx_trap_install((struct sock_fprog){(guint16)(frame.size / sizeof *code), code});
    g_autoptr(SbxMessage) message = listener < 0 ? NULL : sbx_message_new(SBX_MSG_DONE);
    return message
               ? sbx_channel_send(keeper, message, &listener, 1, sbx_wait_unlimited(NULL), error)
               : fail_to_listen(error);
}

gboolean sbx_broker_install(SbxMessage *settings, GError **error)
{
    g_autoptr(SbxChannel) keeper =
        sbx_channel_new((int)sbx_message_get_number(settings, SBX_KEY_FDS), SBX_FRAME_DATA_MAX);
    g_auto(GStrv) writable = sbx_message_dup_texts(settings, SBX_KEY_PIPES);
    has_broker = sbx_message_get_number(settings, SBX_KEY_HAS_BROKER) != 0;
    prctl(PR_SET_DUMPABLE, 0);
    return (!*writable || block_pipes(writable, error)) &&
           (!has_broker || install_filter(keeper, error));
}

/* The broker reads what the supervisor has sent it before it serves a call. */
void sbx_broker_catch_up(void)
{
    if (has_broker)
        (void)access("/", W_OK);
}

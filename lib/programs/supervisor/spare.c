#include "programs/supervisor/spare.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/log.h"
#include "ipc/socket.h"
#include "state/folder.h"
#include "state/name.h"
#include "state/pool-file.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#define TOO_SLOW "it was not ready within the setting timeout.boot"

enum {
    MESSAGE_MS = 5000
};

static void add_vmm_complaint(const SbxMachine *machine, GError **error)
{
    g_autoptr(SbxChannel) vmm =
        sbx_channel_new(fcntl(machine->vmm, F_DUPFD_CLOEXEC, 0), SBX_FRAME_DATA_MAX);
    g_autoptr(GError) complaint = NULL;
    g_autoptr(SbxMessage) first = sbx_channel_receive(vmm, sbx_wait_for(NULL, 1), &complaint);
    if (sbx_error_is(complaint, SBX_ERROR_BOOT))
        sbx_error_add_log(error, "sbx-vmm said", complaint->message);
}

/* Waits for `fd`, unless the VM or its file server ends first. */
static gboolean await(const SbxMachine *machine, int fd, gint64 ms, GError **error)
{
    struct pollfd watched[] = {{machine->jail->init_pidfd, POLLIN, 0},
                               {machine->share->jail->init_pidfd, POLLIN, 0},
                               {fd, POLLIN, 0}};
    int ready = 0;
    while ((ready = poll(watched, G_N_ELEMENTS(watched), (int)ms)) < 0 && errno == EINTR) {
    }
    if (ready > 0 && !watched[0].revents && !watched[1].revents && watched[2].revents == POLLIN)
        return TRUE;
    g_autoptr(SbxLog) log = sbx_log_new(NULL);
    sbx_log_read_from(log, machine->jail->output);
    sbx_error_set(error, SBX_ERROR_BOOT, "%s", ready == 0 ? TOO_SLOW : "its VM ended");
    add_vmm_complaint(machine, error);
    sbx_error_add_log(error, "on the host", sbx_log_get_tail(log));
    return FALSE;
}

static gboolean boot(const SbxPaths *paths, SbxAccel accel, const char *folder, const SbxPool *pool,
                     SbxSpareVm *claim, GError **error)
{
    gint64 ms = (gint64)pool->boot_ms;
    g_autofree char *sockets = g_build_filename(folder, SBX_FOLDER_RUN, NULL);
    SbxMachineConfig config = {
        .paths = paths,
        .domain = {accel, pool->cpus, pool->memory_mib, .is_spare = TRUE, .nests = pool->nests},
        .kernel = pool->kernel,
        .sockets = sockets,
    };
    SbxMachine *machine = sbx_machine_start(&config, sbx_wait_for(NULL, (guint64)ms), error);
    if (sbx_error_is(*error, SBX_ERROR_TIMEOUT))
        sbx_error_add_prefix(error, TOO_SLOW);
    claim->machine = machine;
    claim->kernel = g_strdup(pool->kernel);
    if (!machine || !await(machine, machine->control_listener, ms, error))
        return FALSE;
    claim->control = accept4(machine->control_listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    sbx_fd_close(&machine->control_listener);
    return await(machine, claim->control, ms, error);
}

static gboolean take_claim(int fd, const char *folder, const SbxPool *pool, SbxSpareVm *claim)
{
    g_autoptr(SbxChannel) channel = sbx_channel_new(fd, SBX_FRAME_MAX);
    g_autoptr(GError) error = NULL;
    g_autoptr(SbxMessage) request =
        sbx_socket_peer_is_us(fd)
            ? sbx_channel_receive(channel, sbx_wait_for(NULL, MESSAGE_MS), &error)
            : NULL;
    g_autofree char *taken = g_strdup_printf("%s/../taken-%d", folder, getpid());
    g_autofree char *plain = g_canonicalize_filename(taken, NULL);
    if (!request || !sbx_name_check(sbx_message_get_text(request, SBX_KEY_NAME), NULL) ||
        g_strcmp0(sbx_message_get_text(request, SBX_KEY_SHAPE), pool->shape) != 0 ||
        rename(folder, plain) < 0)
        return FALSE;
    sbx_tree_remove(plain, NULL);
    g_auto(GStrv) environment = sbx_message_dup_texts(request, SBX_KEY_ENV);
    for (char **variable = environment; *variable; variable++)
        putenv(g_strdup(*variable));
    claim->name = g_strdup(sbx_message_get_text(request, SBX_KEY_NAME));
    claim->client = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return TRUE;
}

static gboolean serve(const char *folder, const SbxPool *pool, SbxSpareVm *claim, GError **error)
{
    g_autofree char *path = g_build_filename(folder, SBX_FILE_SOCKET, NULL);
    sbx_autofd int listener = sbx_socket_listen(path, error);
    while (listener >= 0 && await(claim->machine, listener, -1, error)) {
        int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd >= 0 && take_claim(fd, folder, pool, claim))
            return TRUE;
    }
    return FALSE;
}

static int take_lock(const char *folder, int starter)
{
    g_autoptr(SbxChannel) channel = sbx_channel_new(starter, 0);
    g_autoptr(GError) error = NULL;
    int lock =
        sbx_folder_ensure_layout(folder, &error) ? sbx_folder_take_run_lock(folder, &error) : -1;
    g_autoptr(SbxMessage) answer =
        error ? sbx_message_new_error(error) : sbx_message_new(SBX_MSG_DONE);
    sbx_channel_send(channel, answer, NULL, 0, sbx_wait_for(NULL, MESSAGE_MS), NULL);
    return lock;
}

gboolean sbx_spare_await_claim(const SbxPaths *paths, SbxAccel accel, int starter,
                               SbxSpareVm *claim)
{
    g_autofree char *folder = g_strdup(g_getenv(SBX_SPARE_FOLDER_VARIABLE));
    /* The starter holds the pool's lock until it has its answer, so this is the pool that it meant.
     */
    g_autoptr(SbxPool) pool = folder ? sbx_pool_load(paths, NULL) : NULL;
    sbx_autofd int lock = pool && pool->shape ? take_lock(folder, starter) : -1;
    g_autoptr(GError) error = NULL;
    if (lock < 0)
        return FALSE;
    if (boot(paths, accel, folder, pool, claim, &error) && serve(folder, pool, claim, &error))
        return TRUE;
    g_autofree char *reason = g_build_filename(folder, SBX_FILE_STOP_REASON, NULL);
    sbx_file_write(reason, error ? error->message : "", -1, 0600, NULL);
    return FALSE;
}

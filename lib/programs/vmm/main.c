/* sbx-vmm: runs one domain through libvirt's embedded QEMU driver, inside the jail.
 *
 *   sbx-vmm capabilities EMULATOR   fills libvirt's cache
 *   sbx-vmm run [DISK_TO_CHECK]     runs the domain until it ends or standard input closes
 *
 * Standard input is a socket. One byte out says that the jail is made, and one byte in that its
 * network and memory are ready. Then messages go both ways: "attach" brings disks as XML, and
 * "switch" new layers, which "switched" answers. */

#include <libvirt/libvirt.h>
#include <libvirt/virterror.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "ipc/channel.h"
#include "ipc/child.h"
#include "ipc/vmm.h"
#include "programs/vmm/layers.h"

#define QEMU_LOG SBX_VM_LIBVIRT "/log/qemu/sandbox.log"

enum {
    FILE_MAX = 1 << 20,
    SEND_TIMEOUT_MS = 5000,
    RESUME_INTERVAL_S = 2,
};

static SbxChannel *supervisor;
static GAsyncQueue *happenings; /* of SbxMessage: the supervisor's, and "ended" and "paused" */

static void tell(SbxMessage *message)
{
    sbx_channel_send(supervisor, message, NULL, 0, sbx_wait_for(NULL, SEND_TIMEOUT_MS), NULL);
    g_variant_dict_unref(message);
}

static void keep_quiet(void *data, virErrorPtr error)
{
}

static gboolean fail_libvirt(const char *doing, GError **error)
{
    sbx_error_set(error, SBX_ERROR_BOOT, "libvirt cannot %s", doing);
    sbx_error_add_log(error, "it said", virGetLastErrorMessage());
    return FALSE;
}

static void *serve_libvirt_events(void *data)
{
    while (virEventRunDefaultImpl() == 0) {
    }
    exit(1);
}

/* As it opens, the driver reads CPUID, and it drops its notes on QEMU if they have other values.
 * The cores of a hybrid processor give different ones. */
static virConnectPtr open_on_first_cpu(const char *uri)
{
    cpu_set_t allowed;
    cpu_set_t first;
    CPU_ZERO(&first);
    if (access("/dev/kvm", F_OK) < 0 || sched_getaffinity(0, sizeof allowed, &allowed) < 0)
        return virConnectOpen(uri);
    for (int cpu = 0; CPU_COUNT(&first) == 0; cpu++)
        if (CPU_ISSET(cpu, &allowed))
            CPU_SET(cpu, &first);
    sched_setaffinity(0, sizeof first, &first);
    virConnectPtr connection = virConnectOpen(uri);
    sched_setaffinity(0, sizeof allowed, &allowed);
    return connection;
}

static virConnectPtr connect_embedded(GError **error)
{
    virInitialize();
    virSetErrorFunc(NULL, keep_quiet);
    virEventRegisterDefaultImpl();
    g_thread_unref(g_thread_new("libvirt", serve_libvirt_events, NULL));
    virConnectPtr connection = open_on_first_cpu("qemu:///embed?root=" SBX_VM_LIBVIRT);
    if (!connection)
        fail_libvirt("load its QEMU driver", error);
    return connection;
}

static gboolean learn_capabilities(const char *emulator, GError **error)
{
    virConnectPtr connection = connect_embedded(error);
    if (!connection)
        return FALSE;
    g_autofree char *xml =
        virConnectGetDomainCapabilities(connection, emulator, NULL, NULL, NULL, 0);
    return xml || fail_libvirt("examine QEMU", error);
}

/* A killed QEMU leaves clusters that nothing refers to. They only waste room, so a failure here is
 * no reason not to boot: QEMU itself refuses a corrupt disk. */
static void reclaim_leaks(const char *disk)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(SbxLaunch) launch = sbx_launch_new_tool("qemu-img", "qemu-utils", &error);
    if (launch) {
        sbx_strings_add(launch->argv, "check", "-f", "qcow2", "-r", "leaks", disk, NULL);
        sbx_launch_run(launch, "checking the disk", NULL, NULL, sbx_wait_unlimited(NULL), &error);
    }
    g_printerr("%s\n", error ? error->message : "checked the disk after an unclean shutdown");
}

static int on_lifecycle(virConnectPtr connection, virDomainPtr domain, int event, int detail,
                        void *data)
{
    if (event == VIR_DOMAIN_EVENT_STOPPED)
        g_async_queue_push(happenings, sbx_message_new(SBX_MSG_ENDED));
    else if (event == VIR_DOMAIN_EVENT_SUSPENDED && detail == VIR_DOMAIN_EVENT_SUSPENDED_IOERROR)
        g_async_queue_push(happenings, sbx_message_new(SBX_MSG_PAUSED));
    return 0;
}

static void on_request(int watch, int fd, int events, void *data)
{
    SbxMessage *request = NULL;
    g_autoptr(GError) error = NULL;
    if (sbx_channel_read_message(supervisor, &request, &error) == SBX_READ_FAILED)
        _exit(1);
    if (request)
        g_async_queue_push(happenings, request);
}

static void serve(virDomainPtr domain, SbxMessage *request)
{
    g_auto(GStrv) disks = sbx_message_dup_texts(request, SBX_KEY_DISKS);
    g_autoptr(GError) error = NULL;
    if (sbx_message_is(request, SBX_MSG_SWITCH)) {
        sbx_layers_switch(domain, (const char *const *)disks, &error);
        SbxMessage *answer = sbx_message_new(SBX_MSG_SWITCHED);
        sbx_message_set_text(answer, SBX_KEY_PROBLEM, error ? error->message : "");
        tell(answer);
        return;
    }
    for (char **xml = disks; *xml && !error; xml++)
        if (virDomainAttachDevice(domain, *xml) < 0 && !fail_libvirt("attach a disk", &error))
            tell(sbx_message_new_error(error));
}

/* While the host's disk is full, the VM is resumed now and then, to try its write again. */
static void tend(virDomainPtr domain)
{
    gboolean paused = FALSE;
    for (;;) {
        g_autoptr(SbxMessage) next =
            paused
                ? g_async_queue_timeout_pop(happenings, (guint64)RESUME_INTERVAL_S * G_USEC_PER_SEC)
                : g_async_queue_pop(happenings);
        int state = VIR_DOMAIN_NOSTATE;
        if (next && sbx_message_is(next, SBX_MSG_ENDED))
            return;
        if (next && !sbx_message_is(next, SBX_MSG_PAUSED)) {
            serve(domain, next);
        } else if (next) {
            if (!paused)
                tell(sbx_message_new(SBX_MSG_DISK_FULL));
            paused = TRUE;
        } else if (virDomainGetState(domain, &state, NULL, 0) == 0 && state == VIR_DOMAIN_RUNNING) {
            tell(sbx_message_new(SBX_MSG_RESUMED));
            paused = FALSE;
        } else {
            virDomainResume(domain);
        }
    }
}

/* The log begins with QEMU's command line, which explains no failure. */
static void print_qemu_complaints(void)
{
    g_autofree char *log = sbx_file_read(QEMU_LOG, FILE_MAX, NULL, NULL);
    const char *end_of_command = log ? g_strrstr(log, "timestamp=on\n") : NULL;
    if (end_of_command)
        g_printerr("%s", strchr(end_of_command, '\n') + 1);
}

/* Returns 0 if libvirt has no notes on QEMU. */
static gint64 read_time_of_notes(void)
{
    g_auto(GStrv) names = sbx_dir_list(SBX_VM_CAPABILITIES, NULL);
    gint64 latest = 0;
    for (char **name = names; name && *name; name++) {
        g_autofree char *path = g_build_filename(SBX_VM_CAPABILITIES, *name, NULL);
        struct stat info = {0};
        stat(path, &info);
        latest = MAX(latest, info.st_mtim.tv_sec * G_USEC_PER_SEC + info.st_mtim.tv_nsec / 1000);
    }
    return latest;
}

static gboolean run(const char *unclean, GError **error)
{
    int socket = sbx_channel_get_fd(supervisor);
    if (write(socket, "", 1) != 1)
        return sbx_fail(error, SBX_ERROR_STOPPED, "the supervisor has gone");
    gint64 noted_at = read_time_of_notes();
    if (unclean)
        reclaim_leaks(unclean);
    g_autofree char *xml = sbx_file_read(SBX_VM_DOMAIN, FILE_MAX, NULL, error);
    virConnectPtr connection = xml ? connect_embedded(error) : NULL;
    if (!connection || !sbx_wait_fd(sbx_wait_unlimited(NULL), socket, POLLIN, error))
        return FALSE;
    if (read(socket, &(char){0}, 1) != 1)
        return sbx_fail(error, SBX_ERROR_STOPPED, "the supervisor has gone");
    happenings = g_async_queue_new();
    virEventAddHandle(socket, VIR_EVENT_HANDLE_READABLE, on_request, NULL, NULL);
    if (virConnectDomainEventRegisterAny(
            connection, NULL, VIR_DOMAIN_EVENT_ID_LIFECYCLE,
            (virConnectDomainEventGenericCallback)(void (*)(void))on_lifecycle, NULL, NULL) < 0)
        return fail_libvirt("watch the VM", error);
    virDomainPtr domain = virDomainCreateXML(connection, xml, 0);
    if (!domain)
        return fail_libvirt("start the VM", error);
    SbxMessage *started = sbx_message_new(SBX_MSG_STARTED);
    sbx_message_set_number(started, SBX_KEY_HAS_STALE_NOTES,
                           noted_at != 0 && read_time_of_notes() != noted_at);
    tell(started);
    tend(domain);
    print_qemu_complaints();
    return TRUE;
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    (void)signal(SIGPIPE, SIG_IGN);
    if (argc == 3 && g_str_equal(argv[1], "capabilities")) {
        if (!learn_capabilities(argv[2], &error))
            g_printerr("%s\n", error->message);
    } else if (argc >= 2 && g_str_equal(argv[1], "run")) {
        supervisor = sbx_channel_new(STDIN_FILENO, SBX_FRAME_MAX);
        if (!run(argv[2], &error))
            tell(sbx_message_new_error(error));
    } else {
        g_printerr("sbx-vmm is run by sbx-supervisor, not by hand\n");
        return 2;
    }
    /* libvirt's threads are still running, and its exit handlers would race them. */
    _exit(error != NULL);
}

#include "vm/kvm.h"

#include <fcntl.h>
#include <grp.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/host.h"
#include "base/log.h"
#include "base/scratch.h"
#include "config/json.h"
#include "vm/host-cache.h"
#include "vm/machine.h"

#define DEVICE "/dev/kvm"
#define VERDICT "kvm.json"
#define NO_BOOT_REMEDY                                                                             \
    "# end any other hypervisor, such as VirtualBox, or turn on nested virtualization if this "    \
    "host is a VM; then run: sbx diagnose"

enum {
    FORMAT_VERSION = 1,
    FAILURE_LIFE_S = 24 * 60 * 60,
    PROBE_MEMORY_MIB = 256,
    /* A KVM that works seldom needs longer, so most probes boot only one VM. */
    HEAD_START_MS = 2000,
    /* KVM is given up once it has had this many times as long as emulation needed. */
    PATIENCE_FACTOR = 3,
};

SbxKvmProblem *sbx_kvm_problem_new(const char *reason, const char *remedy)
{
    SbxKvmProblem problem = {g_strdelimit(g_strdup(reason), "\n", ' '), g_strdup(remedy)};
    return g_memdup2(&problem, sizeof problem);
}

void sbx_kvm_problem_free(SbxKvmProblem *problem)
{
    g_free(problem->reason);
    g_free(problem->remedy);
    g_free(problem);
}

static const char *advise_on_absence(void)
{
    if (sbx_host_get_wsl_version() != 0)
        return "# in Windows, put nestedVirtualization=true under [wsl2] in .wslconfig, and run: "
               "wsl --shutdown";
    g_autofree char *cpus = sbx_file_read("/proc/cpuinfo", 16 << 20, NULL, NULL);
    if (cpus && g_regex_match_simple("^flags.* vmx( |$)", cpus, G_REGEX_MULTILINE, 0))
        return "sudo modprobe kvm_intel";
    if (cpus && g_regex_match_simple("^flags.* svm( |$)", cpus, G_REGEX_MULTILINE, 0))
        return "sudo modprobe kvm_amd";
    return "# turn on virtualization in the machine's firmware, or nested virtualization if this "
           "host is a VM";
}

static SbxKvmProblem *explain_refusal(void)
{
    static const mode_t both = S_IRGRP | S_IWGRP;
    struct stat device = {0};
    struct group entry;
    struct group *group = NULL;
    char buffer[1 << 16];
    if (stat(DEVICE, &device) == 0 && device.st_gid != 0 && (device.st_mode & both) == both)
        getgrgid_r(device.st_gid, &entry, buffer, sizeof buffer, &group);
    if (!group)
        return sbx_kvm_problem_new("you may not open " DEVICE ", and no group gives access to it",
                                   "sudo groupadd -fr kvm && sudo chgrp kvm " DEVICE
                                   " && sudo chmod 660 " DEVICE
                                   " && sudo usermod -aG kvm \"$USER\"  # then log in again");
    gboolean is_listed = g_strv_contains((const char *const *)group->gr_mem, g_get_user_name());
    g_autofree char *reason = g_strdup_printf(
        is_listed ? "you logged in before you joined the group %s, which may open " DEVICE
                  : "you are not in the group %s, which may open " DEVICE,
        group->gr_name);
    g_autofree char *join =
        g_strdup_printf("sudo usermod -aG %s \"$USER\"  # then log in again", group->gr_name);
    return sbx_kvm_problem_new(reason, is_listed ? "# log in again" : join);
}

SbxKvmProblem *sbx_kvm_check_device(void)
{
    sbx_autofd int fd = open(DEVICE, O_RDWR | O_CLOEXEC);
    if (fd >= 0)
        return NULL;
    if (errno == EACCES)
        return explain_refusal();
    gboolean is_absent = errno == ENOENT || errno == ENODEV || errno == ENXIO;
    g_autofree char *reason = g_strconcat("cannot open " DEVICE ": ", strerrordesc_np(errno), NULL);
    return sbx_kvm_problem_new(
        reason, is_absent ? advise_on_absence()
                          : "# if this is a container, start it with --device " DEVICE);
}

gboolean sbx_kvm_recall(const SbxPaths *paths, SbxKvmProblem **problem)
{
    g_autofree char *path = sbx_host_cache_dup_path(paths, VERDICT);
    g_autoptr(JsonObject) verdict = sbx_json_read_versioned(path, FORMAT_VERSION, NULL);
    const char *reason = sbx_json_get_string(verdict, "problem");
    if (!reason)
        return verdict != NULL;
    gint64 now = g_get_real_time() / G_USEC_PER_SEC;
    gint64 then = sbx_json_get_int(verdict, "probed_at", 0);
    if (then > now || then < now - FAILURE_LIFE_S)
        return FALSE;
    *problem = sbx_kvm_problem_new(reason, NO_BOOT_REMEDY);
    return TRUE;
}

void sbx_kvm_forget(const SbxPaths *paths)
{
    g_autofree char *path = sbx_host_cache_dup_path(paths, VERDICT);
    unlink(path);
}

/* A VM with nothing but the kernel and init. */
typedef struct {
    SbxScratch *scratch;
    SbxMachine *machine;
    int control; /* readable once init has greeted, or QEMU has ended */
} TestBoot;

static void clear_test_boot(TestBoot *boot)
{
    sbx_fd_close(&boot->control);
    g_clear_pointer(&boot->machine, sbx_machine_free);
    g_clear_pointer(&boot->scratch, sbx_scratch_free);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TestBoot, clear_test_boot)

/* Returns once the guest has been told to run. */
static gboolean begin_boot(TestBoot *boot, const SbxPaths *paths, const char *kernel,
                           SbxAccel accel, SbxWait wait, GError **error)
{
    boot->scratch = sbx_scratch_new(paths->state, error);
    if (!boot->scratch || !sbx_capabilities_ensure(paths, accel, wait, error))
        return FALSE;
    SbxMachineConfig config = {
        .paths = paths,
        .domain = {.accel = accel, .cpus = 1, .memory_mib = PROBE_MEMORY_MIB, .bare = TRUE},
        .kernel = kernel,
        .sockets = boot->scratch->path,
    };
    boot->machine = sbx_machine_start(&config, wait, error);
    if (!boot->machine)
        return FALSE;
    g_autoptr(SbxChannel) vmm =
        sbx_channel_new(fcntl(boot->machine->vmm, F_DUPFD_CLOEXEC, 0), SBX_FRAME_DATA_MAX);
    g_autoptr(SbxMessage) started = sbx_channel_receive(vmm, wait, error);
    if (sbx_channel_is_hang_up(*error)) {
        g_autoptr(SbxLog) output = sbx_log_new(NULL);
        sbx_log_read_from(output, boot->machine->jail->output);
        g_clear_error(error);
        sbx_error_set(error, SBX_ERROR_HOST, "the test VM's jail has ended; run: sbx diagnose");
        sbx_error_add_log(error, "it said", sbx_log_get_tail(output));
    }
    if (started)
        boot->control = accept4(boot->machine->control_listener, NULL, NULL, SOCK_CLOEXEC);
    return started && (boot->control >= 0 || sbx_fail_errno(error, "QEMU did not connect"));
}

static gboolean has_greeted(const TestBoot *boot)
{
    return recv(boot->control, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT) == 1;
}

static SbxWait shorten(SbxWait wait, gint64 microseconds)
{
    return (SbxWait){wait.cancel, MIN(wait.deadline, g_get_monotonic_time() + microseconds)};
}

/* No fixed time suits both a busy host and a KVM that never boots anything. The same boot under
 * emulation is the measure, because whatever slows the one slows the other. */
static void race_emulation(const TestBoot *kvm, const SbxPaths *paths, const char *kernel,
                           SbxWait wait)
{
    if (sbx_wait_fd(shorten(wait, (gint64)HEAD_START_MS * 1000), kvm->control, POLLIN, NULL))
        return;
    g_auto(TestBoot) tcg = {.control = -1};
    g_autoptr(GError) ignored = NULL;
    begin_boot(&tcg, paths, kernel, SBX_ACCEL_TCG, wait, &ignored);
    gint64 began = g_get_monotonic_time();
    struct pollfd either[] = {{kvm->control, POLLIN, 0}, {tcg.control, POLLIN, 0}};
    sbx_wait_poll(wait, either, G_N_ELEMENTS(either), NULL);
    if (has_greeted(&tcg))
        wait = shorten(wait, (g_get_monotonic_time() - began) * (PATIENCE_FACTOR - 1));
    sbx_wait_fd(wait, kvm->control, POLLIN, NULL);
}

gboolean sbx_kvm_probe(const SbxPaths *paths, const char *kernel, SbxWait wait,
                       SbxKvmProblem **problem, GError **error)
{
    g_auto(TestBoot) boot = {.control = -1};
    g_autoptr(GError) cause = NULL;
    if (begin_boot(&boot, paths, kernel, SBX_ACCEL_KVM, wait, &cause))
        race_emulation(&boot, paths, kernel, wait);
    if (!sbx_wait_check(sbx_wait_unlimited(wait.cancel), error))
        return FALSE;
    if (cause && !sbx_error_is(cause, SBX_ERROR_BOOT)) {
        g_propagate_error(error, g_steal_pointer(&cause));
        return FALSE;
    }
    /* libvirt quotes QEMU with the time of day. */
    g_autoptr(GRegex) time = g_regex_new("\\d{4}-\\d\\d-\\d\\d[T ][\\d:.+]+Z? ?", 0, 0, NULL);
    g_autofree char *reason =
        cause ? g_regex_replace(time, cause->message, -1, 0, "", 0, NULL)
              : g_strdup(DEVICE " opens, but a test kernel does not boot under it");
    *problem = has_greeted(&boot) ? NULL : sbx_kvm_problem_new(reason, NO_BOOT_REMEDY);
    g_autoptr(JsonObject) verdict = json_object_new();
    json_object_set_int_member(verdict, "version", FORMAT_VERSION);
    json_object_set_string_member(verdict, "problem", *problem ? (*problem)->reason : NULL);
    json_object_set_int_member(verdict, "probed_at", g_get_real_time() / G_USEC_PER_SEC);
    g_autofree char *path = sbx_host_cache_dup_path(paths, VERDICT);
    sbx_json_write(path, verdict, 0644, NULL);
    return TRUE;
}

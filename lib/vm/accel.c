#include "vm/accel.h"

#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/arch.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/scratch.h"
#include "vm/machine.h"

#define TASK "Checking this host (once)"

enum {
    FORMAT_VERSION = 1,
    /* Under a KVM that works, init speaks in well under a second. */
    PROBE_BOOT_MS = 5000,
    PROBE_MEMORY_MIB = 256,
};

static void describe_file(GString *facts, const char *path)
{
    struct stat info = {0};
    if (path && stat(path, &info) == 0)
        g_string_append_printf(facts, "%ld %ld\n", info.st_size, info.st_ctime);
}

static void describe_processor(GString *facts)
{
    sbx_autofd int fd = open("/proc/cpuinfo", O_RDONLY | O_CLOEXEC);
    char text[4096] = "";
    if (fd < 0 || read(fd, text, sizeof text - 1) <= 0)
        return;
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line && **line; line++)
        if (g_str_has_prefix(*line, "model") || g_str_has_prefix(*line, "microcode") ||
            g_str_has_prefix(*line, "flags"))
            g_string_append(facts, *line);
}

/* Named after everything that a verdict or libvirt's notes depend on. */
static char *host_folder(const SbxPaths *paths)
{
    g_autoptr(GString) facts = g_string_new(NULL);
    g_autofree char *emulator = sbx_find_program(sbx_arch.emulator, "", NULL);
    describe_file(facts, emulator);
    glob_t drivers = {0};
    if (glob(SBX_LIBVIRT_DRIVER_GLOB, 0, NULL, &drivers) == 0)
        describe_file(facts, drivers.gl_pathv[0]);
    globfree(&drivers);
    struct utsname system = {0};
    uname(&system);
    g_string_append_printf(facts, "%s %s\n", system.release, system.version);
    describe_processor(facts);
    g_autofree char *name = g_compute_checksum_for_string(G_CHECKSUM_SHA256, facts->str, -1);
    /* A store that others share with us may be read-only. */
    g_autofree char *shared = g_strdup_printf("%s/hosts/%.16s", paths->store, name);
    gboolean usable = access(paths->store, W_OK) == 0 || access(shared, R_OK) == 0;
    return usable ? g_steal_pointer(&shared)
                  : g_strdup_printf("%s/hosts/%.16s", paths->state, name);
}

char *sbx_accel_capabilities_path(const SbxPaths *paths, SbxAccel accel)
{
    g_autofree char *host = host_folder(paths);
    return g_build_filename(host, sbx_accel_name(accel), NULL);
}

static gboolean ensure_capabilities(const SbxPaths *paths, SbxAccel accel, SbxWait wait,
                                    GError **error)
{
    g_autofree char *folder = sbx_accel_capabilities_path(paths, accel);
    g_autofree char *host = g_path_get_dirname(folder);
    if (g_file_test(folder, G_FILE_TEST_IS_DIR))
        return TRUE;
    /* With nowhere to keep notes, each boot takes its own. */
    if (!sbx_dir_make(host, 0755, NULL) || access(host, W_OK) < 0)
        return TRUE;
    g_autoptr(SbxScratch) scratch = sbx_scratch_new(host, error);
    if (!scratch || !sbx_machine_learn_capabilities(paths, accel, scratch->path, wait, error))
        return FALSE;
    g_auto(GStrv) names = sbx_dir_list(scratch->path, NULL);
    for (char **name = names; name && *name; name++) {
        g_autofree char *path = sbx_scratch_path(scratch, *name);
        chmod(path, 0644);
    }
    chmod(scratch->path, 0755);
    /* Another program may have been quicker. */
    sbx_file_commit(scratch->path, folder, NULL);
    return TRUE;
}

static gboolean hear_init(SbxMachine *machine, SbxWait wait, GError **error)
{
    g_autoptr(SbxChannel) vmm = sbx_channel_new(g_steal_fd(&machine->vmm), SBX_FRAME_DATA_MAX);
    g_autoptr(SbxMessage) started = sbx_channel_receive(vmm, wait, error);
    if (!started)
        return FALSE;
    int control = accept4(machine->control_listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (control < 0)
        return sbx_fail_errno(error, "QEMU did not connect");
    g_autoptr(SbxChannel) guest = sbx_channel_new(control, SBX_FRAME_DATA_MAX);
    g_autoptr(SbxMessage) hello =
        sbx_channel_receive(guest, sbx_wait_for(wait.cancel, PROBE_BOOT_MS), NULL);
    return hello || sbx_fail(error, SBX_ERROR_BOOT,
                             "/dev/kvm opens, but a test kernel did not boot under it in %d s",
                             PROBE_BOOT_MS / 1000);
}

static gboolean boot_under_kvm(const SbxPaths *paths, const char *kernel, SbxWait wait,
                               GError **error)
{
    g_autoptr(SbxScratch) scratch = sbx_scratch_new(paths->state, error);
    if (!scratch || !ensure_capabilities(paths, SBX_ACCEL_KVM, wait, error))
        return FALSE;
    g_autofree char *capabilities = sbx_accel_capabilities_path(paths, SBX_ACCEL_KVM);
    SbxMachineConfig config = {
        .paths = paths,
        .domain = {.accel = SBX_ACCEL_KVM, .cpus = 1, .memory_mib = PROBE_MEMORY_MIB, .bare = TRUE},
        .kernel = kernel,
        .capabilities = capabilities,
        .sockets = scratch->path,
    };
    g_autoptr(SbxMachine) machine = sbx_machine_start(&config, wait, error);
    return machine && hear_init(machine, wait, error);
}

char *sbx_accel_device_problem(void)
{
    sbx_autofd int fd = open("/dev/kvm", O_RDWR | O_CLOEXEC);
    return fd >= 0 ? NULL : g_strdup_printf("cannot open /dev/kvm: %s", strerrordesc_np(errno));
}

static char *verdict_path(const SbxPaths *paths)
{
    g_autofree char *host = host_folder(paths);
    return g_build_filename(host, "kvm.json", NULL);
}

gboolean sbx_accel_probe_kvm(const SbxPaths *paths, const char *kernel, SbxWait wait,
                             char **problem, GError **error)
{
    *problem = sbx_accel_device_problem();
    if (*problem)
        return TRUE;
    g_autoptr(GError) cause = NULL;
    boot_under_kvm(paths, kernel, wait, &cause);
    if (!sbx_wait_check(wait, error))
        return FALSE;
    /* Any other failure is about the host, and says nothing of KVM. */
    if (cause && !sbx_error_is(cause, SBX_ERROR_BOOT)) {
        g_propagate_error(error, g_steal_pointer(&cause));
        return FALSE;
    }
    *problem = cause ? g_strdelimit(g_strdup(cause->message), "\n", ' ') : NULL;
    g_autoptr(JsonObject) verdict = json_object_new();
    json_object_set_int_member(verdict, "version", FORMAT_VERSION);
    json_object_set_string_member(verdict, "problem", *problem);
    g_autofree char *path = verdict_path(paths);
    sbx_json_write(path, verdict, 0644, NULL);
    return TRUE;
}

static gboolean find_kvm_problem(const SbxPaths *paths, const char *kernel,
                                 const SbxReporter *reporter, SbxWait wait, char **problem,
                                 GError **error)
{
    *problem = sbx_accel_device_problem();
    if (*problem)
        return TRUE;
    g_autofree char *path = verdict_path(paths);
    g_autoptr(JsonObject) verdict = sbx_json_read_versioned(path, FORMAT_VERSION, NULL);
    if (verdict) {
        *problem = g_strdup(sbx_json_get_string(verdict, "problem"));
        return TRUE;
    }
    sbx_report_progress(reporter, TASK, "booting a test kernel under KVM");
    return sbx_accel_probe_kvm(paths, kernel, wait, problem, error);
}

static void announce_tcg_once(const SbxPaths *paths, const char *why, const SbxReporter *reporter)
{
    g_autofree char *marker = g_build_filename(paths->state, "tcg-announced", NULL);
    sbx_dir_make(paths->state, 0700, NULL);
    sbx_autofd int fd = open(marker, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 && errno == EEXIST)
        return;
    g_autofree char *notice = g_strdup_printf(
        "using software emulation (TCG), not KVM (%s). It is slower, and QEMU does not count it as "
        "a security boundary; the jail around QEMU still holds. This is said once.",
        why);
    sbx_report_notice(reporter, notice);
}

gboolean sbx_accel_choose(const SbxPaths *paths, const SbxSettings *settings, const char *kernel,
                          const SbxReporter *reporter, SbxCancel *cancel, SbxAccel *accel,
                          GError **error)
{
    const char *wanted = sbx_settings_get(settings, SBX_SETTING_ACCEL);
    SbxWait wait = sbx_settings_wait(settings, SBX_SETTING_TIMEOUT_BUILD, cancel);
    g_autofree char *problem = g_str_equal(wanted, "tcg") ? g_strdup("vm.accel is tcg") : NULL;
    if (!problem && !find_kvm_problem(paths, kernel, reporter, wait, &problem, error))
        return FALSE;
    if (problem && g_str_equal(wanted, "kvm"))
        return sbx_fail(error, SBX_ERROR_HOST,
                        "vm.accel is kvm, but KVM does not work (%s); run: sbx diagnose", problem);
    *accel = problem ? SBX_ACCEL_TCG : SBX_ACCEL_KVM;
    if (!ensure_capabilities(paths, *accel, wait, error))
        return FALSE;
    if (problem)
        announce_tcg_once(paths, problem, reporter);
    return TRUE;
}

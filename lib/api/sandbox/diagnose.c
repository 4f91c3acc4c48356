/* Checks of the host, each with the command that mends it. */
#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <sys/statvfs.h>

#include "base/arch.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/lazy.h"
#include "base/scratch.h"
#include "base/text.h"
#include "client/control.h"
#include "jail/enter.h"
#include "state/folder.h"
#include "vm/accel.h"
#include "vm/bootstrap.h"
#include "vm/machine.h"

#define INSTALL "sudo apt-get install "
#define APPARMOR_PROFILE "/etc/apparmor.d/libsandbox-bwrap"
#define APPARMOR_SCRIPT "sbx-apparmor"

enum {
    CHECK_TIMEOUT_MS = 60000,
    PING_TIMEOUT_MS = 5000,
    LOW_SPACE_MIB = 1024,
};

typedef struct {
    SbxClient *client;
    SbxCancel *cancel;
    JsonArray *rows;
    gboolean failed;
} Report;

static void add_row(Report *report, const char *name, const char *status, const char *message,
                    const char *fix)
{
    g_autofree char *line = g_strdelimit(g_strdup(message), "\n", ' ');
    JsonObject *row = sbx_json_append_object(report->rows);
    json_object_set_string_member(row, "name", name);
    json_object_set_string_member(row, "status", status);
    json_object_set_string_member(row, "message", line);
    json_object_set_string_member(row, "fix", fix);
    report->failed |= g_str_equal(status, "fail");
}

/* Passes with `good` unless there is an error, which it frees. */
static gboolean judge(Report *report, const char *name, GError **error, const char *good,
                      const char *fix)
{
    g_autoptr(GError) failure = g_steal_pointer(error);
    if (failure) {
        /* The row has its own advice. */
        g_autoptr(GRegex) advice = g_regex_new("; (if it is stuck, )?run: .*", 0, 0, NULL);
        g_autofree char *cause = g_regex_replace(advice, failure->message, -1, 0, "", 0, NULL);
        add_row(report, name, "fail", cause, fix);
    } else {
        add_row(report, name, "pass", good, NULL);
    }
    return !failure;
}

static SbxWait check_wait(const Report *report)
{
    return sbx_wait_for(report->cancel, CHECK_TIMEOUT_MS);
}

static void check_file(Report *report, const char *name, const char *pattern, const char *package)
{
    glob_t found = {0};
    g_autoptr(GError) error = NULL;
    if (glob(pattern, 0, NULL, &found) != 0)
        sbx_error_set(&error, SBX_ERROR_HOST, "%s is missing", pattern);
    g_autofree char *fix = g_strconcat(INSTALL, package, NULL);
    judge(report, name, &error, error ? NULL : found.gl_pathv[0], fix);
    globfree(&found);
}

static void check_dependencies(Report *report)
{
    const char *const programs[][2] = {
        {"bwrap", "bubblewrap"},           {sbx_arch.emulator, sbx_arch.emulator_package},
        {"qemu-img", "qemu-utils"},        {"mke2fs", "e2fsprogs"},
        {"tar2sqfs", "squashfs-tools-ng"}, {"mmdebstrap", "mmdebstrap"},
        {"fakeroot", "fakeroot"},
    };
    static const char *const helpers[] = {"sbx-supervisor", "sbx-vmm",   "sbx-init",
                                          "sbx-netns",      "sbx-mount", "sbx-secret-helper",
                                          "sbx-git",        "sbx-fs"};
    g_autoptr(GError) error = NULL;
    for (gsize i = 0; i < G_N_ELEMENTS(programs); i++) {
        g_autofree char *path = sbx_find_program(programs[i][0], programs[i][1], &error);
        g_autofree char *fix = g_strconcat(INSTALL, programs[i][1], NULL);
        judge(report, programs[i][0], &error, path, fix);
    }
    sbx_lazy_load(&sbx_libarchive, &error);
    judge(report, "libarchive", &error, "it loads", INSTALL "libarchive13");
    check_file(report, "libvirt driver", SBX_LIBVIRT_DRIVER_GLOB, "libvirt-daemon-driver-qemu");
    check_file(report, "firmware", sbx_arch.firmware, "qemu-system-data");
    check_file(report, "Debian keyring", "/usr/share/keyrings/debian-archive-keyring.*",
               "debian-archive-keyring");
    for (gsize i = 0; i < G_N_ELEMENTS(helpers); i++) {
        g_autofree char *path = sbx_find_helper(helpers[i], &error);
        judge(report, helpers[i], &error, path, "tools/start version  # in the source folder");
    }
}

static gboolean sysctl_is(const char *name, const char *value)
{
    g_autofree char *path = g_strconcat("/proc/sys/", name, NULL);
    g_autofree char *text = sbx_file_read(path, 64, NULL, NULL);
    return text && g_str_equal(g_strchomp(text), value);
}

static char *apparmor_fix(void)
{
    g_autofree char *script = sbx_find_helper(APPARMOR_SCRIPT, NULL);
    g_autofree char *quoted = g_shell_quote(script ? script : APPARMOR_SCRIPT);
    return g_strdup_printf("sudo %s install", quoted);
}

/* An outdated profile can break the system's bubblewrap, and an outdated copy lacks its fixes. */
static void check_apparmor(Report *report)
{
    if (access(APPARMOR_PROFILE, F_OK) < 0 && access(SBX_PROFILED_BWRAP, F_OK) < 0)
        return;
    g_autoptr(GError) error = NULL;
    g_autofree char *script = sbx_find_helper(APPARMOR_SCRIPT, &error);
    g_autofree char *fix = apparmor_fix();
    if (script) {
        g_autoptr(SbxLaunch) launch = sbx_launch_new(script);
        sbx_strings_add(launch->argv, "check", NULL);
        if (!sbx_launch_run(launch, "", NULL, NULL, check_wait(report), NULL))
            sbx_error_set(&error, SBX_ERROR_HOST, "%s or %s is out of date", APPARMOR_PROFILE,
                          SBX_PROFILED_BWRAP);
    }
    judge(report, "AppArmor profile", &error, "it attaches to " SBX_PROFILED_BWRAP, fix);
}

static char *namespace_fix(const GError *error)
{
    if (error && strstr(error->message, "Unknown option"))
        return g_strdup("sudo apt-get update && " INSTALL "--only-upgrade bubblewrap");
    if (sysctl_is("kernel/apparmor_restrict_unprivileged_userns", "1"))
        return apparmor_fix();
    return g_strdup(sysctl_is("kernel/unprivileged_userns_clone", "0")
                        ? "sudo sysctl -w kernel.unprivileged_userns_clone=1"
                        : "sudo sysctl -w user.max_user_namespaces=15000");
}

static gboolean check_namespaces(Report *report)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(SbxLaunch) launch = sbx_bwrap_new(SBX_SECCOMP_JAIL, (const char *[]){NULL}, &error);
    if (!launch)
        return judge(report, "user namespaces", &error, NULL, INSTALL "bubblewrap");
    /* Ubuntu's own profile lets bubblewrap make a jail, and denies it every capability inside. */
    sbx_strings_add(launch->argv, "--cap-add", "CAP_SYS_CHROOT", "chroot", "/", "true", NULL);
    sbx_launch_run(launch, "bubblewrap cannot make a jail", NULL, NULL, check_wait(report), &error);
    g_autofree char *fix = namespace_fix(error);
    return judge(report, "user namespaces", &error, "a jail can be made", fix);
}

static gboolean check_tun(Report *report)
{
    g_autoptr(GError) error = NULL;
    sbx_autofd int fd = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
    const char *fix = errno == EACCES ? "sudo chmod 0666 /dev/net/tun" : "sudo modprobe tun";
    if (fd < 0)
        sbx_error_set_errno(&error, "cannot open it");
    return judge(report, "/dev/net/tun", &error, "it opens", fix);
}

static void check_gateway(Report *report)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(SbxLaunch) launch = sbx_bwrap_new(SBX_SECCOMP_JAIL, (const char *[]){NULL}, &error);
    g_autoptr(SbxJail) jail = launch ? sbx_jail_start(launch, (const char *[]){"sleep", "60", NULL},
                                                      check_wait(report), &error)
                                     : NULL;
    SbxNetnsSockets gateway = {-1, -1, -1};
    if (jail)
        sbx_jail_open_netns(jail, SBX_NETNS_TAP, &gateway, check_wait(report), &error);
    sbx_netns_sockets_close(&gateway);
    judge(report, "gateway", &error, "a tap and nftables rules can be made",
          "sudo modprobe -a nf_tables nft_chain_nat nft_redir nft_reject_inet");
}

static void check_process_sandbox(Report *report)
{
    g_autoptr(GError) error = NULL;
    SbxError *cause = NULL;
    g_autoptr(SbxSpec) spec = sbx_spec_new_wrap("/", &cause);
    g_autoptr(SbxSandbox) sandbox =
        spec ? sbx_sandbox_create(report->client, spec, 0, report->cancel, &cause) : NULL;
    if (!sandbox || !sbx_sandbox_start(sandbox, report->cancel, &cause))
        sbx_error_set(&error, SBX_ERROR_HOST, "%s", sbx_error_get_message(cause));
    sbx_error_free(cause);
    const char *advice = error ? strstr(error->message, "; run: sudo ") : NULL;
    g_autofree char *fix =
        g_strdup(advice ? advice + strlen("; run: ") : "uname -r  # 5.12 or later?");
    judge(report, "process sandbox", &error, "one starts", fix);
}

static void check_folder(Report *report, const char *name, const char *path, gboolean must_write)
{
    g_autofree char *existing = g_strdup(path);
    while (access(existing, F_OK) < 0) {
        g_autofree char *child = existing;
        existing = g_path_get_dirname(child);
    }
    struct statvfs disk = {0};
    statvfs(existing, &disk);
    guint64 free_mib = (guint64)disk.f_bavail * disk.f_frsize >> 20;
    gboolean writable = access(existing, W_OK | X_OK) == 0;
    g_autofree char *escaped = sbx_escape(path);
    g_autofree char *message =
        g_strdup_printf("%s (%lu MiB free%s)", escaped, free_mib, writable ? "" : ", not writable");
    g_autofree char *quoted = g_shell_quote(path);
    g_autofree char *fix = g_strdup_printf("sudo install -d -o \"$(id -u)\" %s", quoted);
    if (!writable && must_write)
        add_row(report, name, "fail", message, fix);
    else if (writable && free_mib < LOW_SPACE_MIB)
        add_row(report, name, "warn", message, "sbx prune");
    else
        add_row(report, name, "pass", message, NULL);
}

static void check_libvirt(Report *report)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(SbxScratch) scratch = sbx_scratch_new(report->client->paths->state, &error);
    if (scratch)
        sbx_machine_learn_capabilities(report->client->paths, SBX_ACCEL_TCG, scratch->path,
                                       check_wait(report), &error);
    g_autofree char *fix = g_strconcat(INSTALL "--reinstall libvirt-daemon-driver-qemu ",
                                       sbx_arch.emulator_package, NULL);
    judge(report, "libvirt", &error, "its embedded driver can use QEMU", fix);
}

static void check_kvm(Report *report, const SbxBootImage *image, gboolean required)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *problem = sbx_accel_device_problem();
    const char *fix = "sbx settings set vm.accel auto";
    if (problem && access("/dev/kvm", F_OK) == 0)
        fix = "sudo usermod -aG kvm \"$USER\"  # then log in again";
    else if (problem)
        fix = "sudo modprobe kvm_intel || sudo modprobe kvm_amd";
    else if (!required)
        fix = "sbx settings set vm.accel tcg  # or turn on nested virtualization";
    if (!problem && (!image || report->failed)) {
        add_row(report, "KVM", "warn", "/dev/kvm opens; a test boot needs the checks above to pass",
                "sbx prepare");
        return;
    }
    if (!problem)
        sbx_accel_probe_kvm(report->client->paths, image->kernel, check_wait(report), &problem,
                            &error);
    g_autofree char *message =
        g_strconcat(problem, required ? "" : "; sandboxes use slower software emulation", NULL);
    if (problem)
        add_row(report, "KVM", required ? "fail" : "warn", message, fix);
    else
        judge(report, "KVM", &error, "a test kernel boots under it", fix);
}

static void check_sandbox(Report *report, const char *name)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(SbxSandbox) sandbox = sbx_sandbox_open_internal(report->client, name, NULL);
    g_autoptr(SbxRecord) record = sandbox ? sbx_sandbox_load_record(sandbox, &error) : NULL;
    if (!sandbox || (record && sbx_folder_get_supervisor(sandbox->folder) == 0))
        return;
    if (record)
        sbx_control_ping(sandbox, sbx_wait_for(report->cancel, PING_TIMEOUT_MS), &error);
    if (sbx_error_is(error, SBX_ERROR_STOPPED) || sbx_error_is(error, SBX_ERROR_NOT_FOUND))
        return;
    g_autofree char *title = g_strconcat("sandbox ", name, NULL);
    g_autofree char *fix = g_strdup_printf(record ? "sbx stop -f %s" : "sbx rm -f %s", name);
    judge(report, title, &error, "it answers", fix);
}

static void check_home(Report *report, gboolean *kvm_required)
{
    const SbxPaths *paths = report->client->paths;
    g_autoptr(GError) error = NULL;
    g_autoptr(SbxSettings) settings = sbx_settings_load(paths, &error);
    g_autofree char *path = sbx_settings_path(paths);
    g_autofree char *quoted = g_shell_quote(path);
    g_autofree char *fix =
        g_strdup_printf("\"${EDITOR:-vi}\" %s  # or unset the variable named above", quoted);
    judge(report, "settings", &error, "all are valid", fix);
    *kvm_required = settings && g_str_equal(sbx_settings_get(settings, SBX_SETTING_ACCEL), "kvm");
    check_folder(report, "home", paths->state, TRUE);
}

static SbxBootImage *check_store(Report *report)
{
    g_autoptr(GError) error = NULL;
    const SbxPaths *paths = report->client->paths;
    SbxBootImage *image = sbx_boot_image_find(paths, SBX_DEFAULT_IMAGE, &error);
    check_folder(report, "store", paths->store, !image);
    g_autofree char *quoted = g_shell_quote(paths->store);
    g_autofree char *fix = g_strdup_printf("mv %s %s.old && sbx prepare", quoted, quoted);
    if (sbx_error_is(error, SBX_ERROR_NOT_FOUND))
        add_row(report, "default image", "warn", "it will be built on first use", "sbx prepare");
    else
        judge(report, "default image", &error, image ? image->reference : NULL, fix);
    return image;
}

char *sbx_client_diagnose(SbxClient *client, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(JsonArray) rows = json_array_new();
    Report report = {client, cancel, rows, FALSE};
    gboolean kvm_required = FALSE;
    check_dependencies(&report);
    check_apparmor(&report);
    gboolean has_tun = check_tun(&report);
    if (check_namespaces(&report) && has_tun)
        check_gateway(&report);
    check_home(&report, &kvm_required);
    g_autoptr(SbxBootImage) image = check_store(&report);
    if (!report.failed)
        check_process_sandbox(&report);
    if (!report.failed)
        check_libvirt(&report);
    check_kvm(&report, image, kvm_required);
    g_auto(GStrv) names = sbx_folder_list(client->paths, NULL);
    for (char **name = names; name && *name; name++)
        check_sandbox(&report, *name);
    return sbx_wait_check(sbx_wait_unlimited(cancel), error) ? sbx_json_print_array(rows) : NULL;
}

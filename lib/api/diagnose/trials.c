/* Checks that start real sandboxes and VMs. */
#include <string.h>

#include "api/diagnose/report.h"
#include "api/exec/exec.h"
#include "base/error.h"
#include "base/file.h"
#include "base/host.h"
#include "base/scratch.h"
#include "base/text.h"
#include "client/process.h"
#include "ipc/probe.h"
#include "state/command.h"
#include "state/spec.h"
#include "vm/kvm.h"
#include "vm/machine.h"

#define WORD "shared"

enum {
    VM_MEMORY_MIB = 512,
    VM_DISK_MIB = 256,
    OUTPUT_MAX = 1024,
};

/* A throwaway sandbox in a folder of its own. Its client has no handler, since the rows say all. */
typedef struct {
    char *folder;
    SbxClient *client;
    SbxSandbox *sandbox;
    SbxCancel *cancel;
} Trial;

static void clear_trial(Trial *trial)
{
    if (trial->sandbox)
        sbx_sandbox_remove(trial->sandbox, SBX_FORCE, NULL, NULL);
    sbx_sandbox_free(trial->sandbox);
    sbx_client_free(trial->client);
    if (trial->folder)
        sbx_tree_remove(trial->folder, NULL);
    g_free(trial->folder);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Trial, clear_trial)

static gboolean take_error(SbxError *cause, GError **error)
{
    g_set_error_literal(error, SBX_ERROR_DOMAIN, SBX_ERROR_HOST, sbx_error_get_message(cause));
    sbx_error_free(cause);
    return FALSE;
}

static SbxSpec *describe_vm(const char *folder, SbxError **cause)
{
    g_autoptr(SbxSpec) spec = sbx_spec_new("shell", cause);
    if (!spec || !sbx_spec_add_mount(spec, folder, NULL, 0, cause))
        return NULL;
    spec->options->memory_mib = VM_MEMORY_MIB;
    spec->options->disk_mib = VM_DISK_MIB;
    return g_steal_pointer(&spec);
}

static gboolean begin_trial(Trial *trial, const SbxDiagnosis *report, gboolean is_vm,
                            GError **error)
{
    g_autoptr(GPtrArray) paths = sbx_strings_new();
    sbx_paths_to_arguments(report->client->paths, paths);
    trial->cancel = report->cancel;
    trial->client = sbx_client_new_with_paths(sbx_paths_from_arguments(sbx_strv(paths)), error);
    trial->folder = trial->client ? g_dir_make_tmp("sbx-diagnose-XXXXXX", error) : NULL;
    if (!trial->folder)
        return FALSE;
    SbxError *cause = NULL;
    g_autoptr(SbxSpec) spec =
        is_vm ? describe_vm(trial->folder, &cause) : sbx_spec_new_wrap(trial->folder, &cause);
    if (spec) {
        spec->options->has_no_history = TRUE;
        trial->sandbox =
            sbx_sandbox_create(trial->client, spec, SBX_CREATE_EPHEMERAL, trial->cancel, &cause);
    }
    return trial->sandbox || take_error(cause, error);
}

/* Fails with `failure` unless the command prints the line `wanted`. */
static gboolean expect(const Trial *trial, SbxCommand *taken, const char *wanted,
                       const char *failure, GError **error)
{
    g_autoptr(SbxCommand) command = taken;
    g_autoptr(SbxProcess) process =
        sbx_process_start(trial->sandbox, command, trial->cancel, error);
    if (!process)
        return FALSE;
    SbxError *cause = NULL;
    char output[OUTPUT_MAX] = "";
    gint64 count = 1;
    for (gsize size = 0; count > 0 && size < sizeof output - 1; size += (gsize)count)
        count = sbx_process_read(process, SBX_STDOUT, output + size, sizeof output - 1 - size,
                                 trial->cancel, &cause);
    if (count < 0)
        return take_error(cause, error);
    return g_str_equal(g_strchomp(output), wanted) ||
           sbx_fail(error, SBX_ERROR_HOST, "%s: %s", failure, output);
}

static SbxCommand *new_command(gboolean is_probe, const char *const *argv)
{
    SbxCommand *command = sbx_command_new_agent(NULL);
    command->for_agent = FALSE;
    command->probes = is_probe;
    sbx_strings_add_all(command->argv, argv);
    return command;
}

/* A word goes from the host through the sandbox, and back to the host. */
static gboolean try_files(const Trial *trial, GError **error)
{
    g_autofree char *in = g_build_filename(trial->folder, "in", NULL);
    g_autofree char *out = g_build_filename(trial->folder, "out", NULL);
    const char *const copy[] = {"sh", "-c", "exec 2>&1; cat in >out && echo done", NULL};
    if (!sbx_file_write(in, WORD, -1, 0644, error) ||
        !expect(trial, new_command(FALSE, copy), "done", "a command cannot write its workspace",
                error))
        return FALSE;
    g_autofree char *arrived = sbx_file_read(out, OUTPUT_MAX, NULL, NULL);
    return g_strcmp0(arrived, WORD) == 0 ||
           sbx_fail(error, SBX_ERROR_HOST, "what a command wrote has not reached the host");
}

static const char *advise_on_process_sandbox(const GError *error)
{
    if (error && strstr(error->message, "seccomp listener") && sbx_host_get_wsl_version() != 0)
        return "# in Windows, put networkingMode=nat under [wsl2] in .wslconfig, and run: wsl "
               "--shutdown";
    return NULL;
}

void sbx_diagnose_process_sandbox(SbxDiagnosis *report)
{
    g_autoptr(GError) error = NULL;
    g_auto(Trial) trial = {0};
    const char *const probe[] = {(const char[]){SBX_PROBE_OWN_SOCKET, '\0'}, NULL};
    if (begin_trial(&trial, report, FALSE, &error) && try_files(&trial, &error))
        expect(&trial, new_command(TRUE, probe), "yes", "a socket made inside does not connect",
               &error);
    sbx_diagnosis_judge(report, "process sandbox", &error,
                        "one writes a file and connects to a socket, through its broker",
                        advise_on_process_sandbox(error));
}

void sbx_diagnose_vm(SbxDiagnosis *report)
{
    g_autoptr(GError) error = NULL;
    g_auto(Trial) trial = {0};
    if (begin_trial(&trial, report, TRUE, &error))
        try_files(&trial, &error);
    sbx_diagnosis_judge(report, "VM", &error, "one boots, and reads and writes a shared folder",
                        NULL);
}

void sbx_diagnose_libvirt(SbxDiagnosis *report)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(SbxScratch) scratch = sbx_scratch_new(report->client->paths->state, &error);
    if (scratch)
        sbx_machine_learn_capabilities(report->client->paths, SBX_ACCEL_TCG, scratch->path,
                                       sbx_diagnosis_wait(report), &error);
    g_autofree char *fix = sbx_host_advise_install("libvirt-daemon-driver-qemu");
    sbx_diagnosis_judge(report, "libvirt", &error, "its embedded driver can use QEMU", fix);
}

void sbx_diagnose_kvm(SbxDiagnosis *report, const SbxSettings *settings, const SbxBootImage *image)
{
    const char *wanted = settings ? sbx_settings_get(settings, SBX_SETTING_ACCEL) : "auto";
    g_autoptr(GError) error = NULL;
    g_autoptr(SbxKvmProblem) problem = sbx_kvm_check_device();
    if (!problem && !image) {
        sbx_diagnosis_add(report, "KVM", "warn",
                          "/dev/kvm opens; a test boot needs the checks above to pass",
                          "sbx prepare");
        return;
    }
    if (!problem)
        sbx_kvm_probe(report->client->paths, image->kernel, sbx_diagnosis_wait(report), &problem,
                      &error);
    gboolean is_chosen = problem && g_str_equal(wanted, "tcg");
    g_autofree char *reset =
        settings ? sbx_settings_advise_reset(settings, SBX_SETTING_ACCEL) : NULL;
    if (!problem && !error && g_str_equal(wanted, "tcg"))
        problem = sbx_kvm_problem_new("KVM works, but the setting vm.accel is tcg", reset);
    if (!problem) {
        sbx_diagnosis_judge(report, "KVM", &error, "a test kernel boots under it", NULL);
        return;
    }
    gboolean is_required = g_str_equal(wanted, "kvm");
    g_autofree char *message =
        is_required
            ? g_strdup_printf("%s; vm.accel is kvm, and `%s` allows emulation", problem->reason,
                              reset)
            : g_strconcat(is_chosen ? "the setting vm.accel is tcg, and besides, " : "",
                          problem->reason, "; sandboxes use slower software emulation", NULL);
    g_autofree char *fix =
        is_chosen ? g_strconcat(reset, "; ", problem->remedy, NULL) : g_strdup(problem->remedy);
    sbx_diagnosis_add(report, "KVM", is_required ? "fail" : "warn", message, fix);
}

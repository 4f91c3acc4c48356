/* Plans a check for each rule, has sbx-init run the probes, and judges the answers. */
#include <string.h>

#include "api/exec/exec.h"
#include "api/sandbox/start.h"
#include "api/verify/check.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"
#include "client/control.h"
#include "client/process.h"
#include "ipc/guest.h"
#include "ipc/probe.h"
#include "ipc/socket.h"
#include "state/command.h"
#include "state/folder.h"

#define PLANTED_NAME "VERIFY_DUMMY_TOKEN"

enum {
    BATCH_BYTES = 256 << 10,
    ANSWER_MAX = 16,
};

static void control_variables(SbxRuleCheck *check)
{
    sbx_rule_check_control(check, SBX_PROBE_VARIABLE, "IS_SANDBOX", g_strdup("IS_SANDBOX is set"));
}

/* Each denied variable is offered with a dummy value, so that there is something to keep out. */
static void plan_variables(GPtrArray *checks, const SbxOptions *options, GPtrArray *offered)
{
    for (guint i = 0; i < options->rules->len; i++) {
        const SbxRule *rule = options->rules->pdata[i];
        if (rule->kind != SBX_POLICY_DENY_ENV)
            continue;
        SbxRuleCheck *check = sbx_rule_checks_add_for(checks, rule);
        if (!rule->mask || !g_getenv(rule->value))
            sbx_strings_add_printf(offered, "%s=dummy", rule->value);
        sbx_rule_check_expect(check, rule->mask ? SBX_PROBE_MASKED_VARIABLE : SBX_PROBE_VARIABLE,
                              rule->value, rule->mask ? "masked absent" : "absent");
        sbx_rule_check_describe(check, rule->mask ? "it has a stand-in, or is not set"
                                                  : "it was offered, and is not set");
        control_variables(check);
    }
    if (!sbx_options_is_throwaway(options))
        return;
    SbxRuleCheck *check =
        sbx_rule_checks_add(checks, "variables that look secret", SBX_SOURCE_BUILT_IN);
    sbx_rule_check_expect(check, SBX_PROBE_VARIABLE, PLANTED_NAME, "absent");
    sbx_rule_check_describe(check, PLANTED_NAME " was offered, and is not set");
    control_variables(check);
}

typedef struct {
    int fd;
    char *path;
} Decoy;

static void clear_decoy(Decoy *decoy)
{
    if (decoy->fd >= 0)
        unlink(decoy->path);
    sbx_fd_close(&decoy->fd);
    g_free(decoy->path);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Decoy, clear_decoy)

/* Listens on the host, in a folder of ours that the sandbox sees. */
static gboolean plan_host_socket(GPtrArray *checks, const SbxSandbox *sandbox,
                                 const SbxOptions *options, Decoy *decoy, GError **error)
{
    if (options->kind == SBX_SANDBOX_VM ||
        sbx_rules_find(options->rules, SBX_POLICY_ALLOW_SOCKET, "/"))
        return TRUE;
    g_autofree char *name = g_strdup_printf("verify-%08x.sock", g_random_int());
    g_autofree char *inside = g_build_filename(SBX_JAIL_FILES, name, NULL);
    decoy->path = g_build_filename(sandbox->folder, SBX_FOLDER_INSIDE, name, NULL);
    decoy->fd = sbx_socket_listen(decoy->path, error);
    SbxRuleCheck *check =
        sbx_rule_checks_add(checks, "all other sockets of the host", SBX_SOURCE_BUILT_IN);
    sbx_rule_check_expect(check, SBX_PROBE_SOCKET, inside, "no");
    sbx_rule_check_describe(check, "a socket that is visible and listening cannot be reached");
    sbx_rule_check_control(check, SBX_PROBE_OWN_SOCKET, "", g_strdup(SBX_CONTROL_OWN_SOCKET));
    return decoy->fd >= 0;
}

typedef struct {
    SbxSandbox *sandbox;
    gboolean is_vm;
    const GPtrArray *offered;
    SbxCancel *cancel;
    const SbxSettings *settings;
} Runner;

static char *read_output(const Runner *runner, SbxProcess *process, gsize limit, GError **error)
{
    g_autoptr(GString) output = g_string_new(NULL);
    SbxWait wait = sbx_settings_wait(runner->settings, SBX_SETTING_TIMEOUT_BOOT, runner->cancel);
    char buffer[16384];
    while (sbx_wait_fd(wait, process->streams[STDOUT_FILENO], POLLIN, error)) {
        ssize_t count = read(process->streams[STDOUT_FILENO], buffer, sizeof buffer);
        if (count == 0 || (count < 0 && !sbx_errno_is_transient()) || output->len > limit)
            return g_string_free(g_steal_pointer(&output), FALSE);
        g_string_append_len(output, buffer, MAX(count, 0));
    }
    return NULL;
}

static gboolean run_batch(const Runner *runner, GPtrArray *probes, GError **error)
{
    g_autoptr(SbxCommand) command = sbx_command_new_agent(NULL);
    command->for_agent = FALSE;
    command->probes = TRUE;
    command->planted = PLANTED_NAME "=dummy";
    command->workdir = g_strdup("/");
    /* The rules must hold against the guest's root. */
    command->user = runner->is_vm ? g_strdup("root") : NULL;
    sbx_strings_add_all(command->variables, sbx_strv(runner->offered));
    for (guint i = 0; i < probes->len; i++)
        sbx_strings_add(command->argv, ((SbxProbe *)probes->pdata[i])->request, NULL);
    g_autoptr(SbxProcess) process =
        sbx_process_start(runner->sandbox, command, runner->cancel, error);
    g_autofree char *output =
        process ? read_output(runner, process, (gsize)probes->len * ANSWER_MAX, error) : NULL;
    if (!output)
        return FALSE;
    g_auto(GStrv) answers = g_strsplit(output, "\n", -1);
    if (g_strv_length(answers) != probes->len + 1)
        return sbx_fail(error, SBX_ERROR_PROTOCOL, "sandbox '%s' did not answer every probe",
                        runner->sandbox->name);
    for (guint i = 0; i < probes->len; i++)
        ((SbxProbe *)probes->pdata[i])->answer = g_strdup(answers[i]);
    g_ptr_array_set_size(probes, 0);
    return TRUE;
}

static gboolean run_checks(const Runner *runner, const GPtrArray *checks, GError **error)
{
    g_autoptr(GPtrArray) batch = g_ptr_array_new();
    gsize size = 0;
    for (guint i = 0; i < checks->len; i++) {
        const GArray *probes = ((SbxRuleCheck *)checks->pdata[i])->probes;
        for (guint j = 0; j < probes->len; j++) {
            SbxProbe *probe = &g_array_index(probes, SbxProbe, j);
            size = (batch->len > 0 ? size : 0) + strlen(probe->request) + 2 * sizeof(char *);
            g_ptr_array_add(batch, probe);
            if (size > BATCH_BYTES && !run_batch(runner, batch, error))
                return FALSE;
        }
    }
    return batch->len == 0 || run_batch(runner, batch, error);
}

/* The proxy rehearses for as long as the channel is open. */
static SbxChannel *begin_dry_run(const SbxSandbox *sandbox, const SbxRecord *record,
                                 const SbxSettings *settings, SbxCancel *cancel, GError **error)
{
    g_autoptr(SbxChannel) channel =
        sbx_sandbox_connect_started(sandbox, record, settings, cancel, error);
    SbxWait wait = sbx_settings_wait(settings, SBX_SETTING_TIMEOUT_REQUEST, cancel);
    g_autoptr(SbxMessage) done =
        channel
            ? sbx_control_ask(sandbox, channel, sbx_message_new(SBX_MSG_DRY_RUN), NULL, wait, error)
            : NULL;
    return done ? g_steal_pointer(&channel) : NULL;
}

char *sbx_sandbox_verify(SbxSandbox *sandbox, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    const SbxPaths *paths = sandbox->client->paths;
    g_autoptr(SbxRecord) record = sbx_sandbox_load_record(sandbox, error);
    g_autoptr(SbxSettings) settings = record ? sbx_settings_load(paths, error) : NULL;
    g_autoptr(SbxChannel) dry_run =
        settings ? begin_dry_run(sandbox, record, settings, cancel, error) : NULL;
    if (!dry_run)
        return NULL;
    SbxFilePolicy policy = sbx_options_get_file_policy(record->options, paths);
    g_autoptr(SbxScan) scan =
        sbx_scan_new(&policy, SBX_SCAN_TO_SHOW,
                     sbx_settings_wait(settings, SBX_SETTING_TIMEOUT_BOOT, cancel), error);
    if (!scan)
        return NULL;
    g_autoptr(GPtrArray) checks = sbx_rule_checks_new();
    g_autoptr(GPtrArray) offered = sbx_strings_new();
    g_autofree char *unshared = g_build_filename(sandbox->folder, SBX_FILE_USED, NULL);
    g_auto(Decoy) decoy = {-1, NULL};
    sbx_rule_checks_plan_files(checks, record->options, scan, unshared);
    plan_variables(checks, record->options, offered);
    Runner runner = {sandbox, !policy.shows_host, offered, cancel, settings};
    if (!plan_host_socket(checks, sandbox, record->options, &decoy, error) ||
        !sbx_rule_checks_plan_network(checks, record, sandbox->client->paths, error) ||
        !run_checks(&runner, checks, error))
        return NULL;
    g_autoptr(JsonArray) rows = json_array_new();
    for (guint i = 0; i < checks->len; i++)
        sbx_rule_check_judge(checks->pdata[i], sbx_json_append_object(rows));
    return sbx_json_print_array(rows);
}

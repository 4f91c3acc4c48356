#include "programs/supervisor/commands/hooks.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "base/trace.h"
#include "base/watch.h"
#include "config/document.h"
#include "ipc/guest.h"
#include "programs/supervisor/audience.h"
#include "programs/supervisor/commands/commands.h"
#include "programs/supervisor/network.h"
#include "programs/supervisor/ssh-agent.h"
#include "programs/supervisor/supervisor.h"
#include "secret/grants.h"
#include "secret/store.h"
#include "state/environment.h"
#include "state/folder.h"
#include "state/installed.h"

#include <string.h>

enum {
    MERGED_MAX = 1 << 20
};

static struct {
    void (*done)(void);
    GPtrArray *steps[SBX_STAGES]; /* those that are due, borrowed from the plan */
    SbxImage *image;
    SbxLog *log;
    SbxStage stage;
    guint index;
    guint deadline;
    /* The rest is of the current step, for which the supervisor is its own client. */
    const SbxStep *step;
    SbxStep writing; /* what a step that merges turns into */
    SbxRelayedCommand *command;
    SbxLink *ends[2];
    int output;
    SbxWatch *output_watch;
    SbxLog *said;
    GString *printed; /* by a step that merges */
} hooks = {.output = -1};

static gboolean is_slow_stage(void)
{
    return hooks.stage == SBX_STAGE_INSTALL || hooks.stage == SBX_STAGE_CLONE;
}

static const char *get_source(void)
{
    return hooks.step && hooks.step->source ? hooks.step->source : "a kit";
}

static void read_output(GIOCondition ready, void *unused)
{
    char piece[4096];
    ssize_t size = -1;
    for (int rounds = 0; rounds < 256 && (size = read(hooks.output, piece, sizeof piece)) > 0;
         rounds++) {
        if (hooks.printed && hooks.printed->len <= MERGED_MAX)
            g_string_append_len(hooks.printed, piece, size);
        if (hooks.printed)
            continue;
        sbx_log_append(hooks.log, piece, (gsize)size);
        sbx_log_append(hooks.said, piece, (gsize)size);
    }
    if (size == 0)
        sbx_watch_clear(&hooks.output_watch);
}

static void fail(const char *problem)
{
    g_autoptr(GError) error = NULL;
    sbx_error_set(&error, SBX_ERROR_FAILED, "the %s step of %s %s%s",
                  sbx_stage_get_name(hooks.stage), get_source(), problem,
                  supervisor.record->kits ? " (SBX_KITS_RUN_HOOKS=false starts it without)" : "");
    sbx_error_add_log(&error, "it said", hooks.said ? sbx_log_get_tail(hooks.said) : "");
    sbx_supervisor_end(error);
}

static void on_late(void *unused)
{
    hooks.deadline = 0;
    fail(is_slow_stage() ? "did not end within the setting timeout.build"
                         : "did not end within the setting timeout.boot");
}

static void advance(void *unused);

/* A step that merges first reads its file. If anything is missing there, it becomes one that
 * writes. */
static gboolean turn_to_writing(void)
{
    const char *path = sbx_strings_get(hooks.step->argv, 1);
    g_autofree char *text = sbx_text_decode(hooks.printed->str, hooks.printed->len, NULL);
    gboolean is_new = text && !text[strspn(text, " \t\r\n")];
    g_autoptr(SbxDocument) old = text && hooks.printed->len <= MERGED_MAX
                                     ? sbx_document_parse(is_new ? "{}" : text, NULL)
                                     : NULL;
    if (!old || !JSON_NODE_HOLDS_OBJECT(old->root)) {
        sbx_log_printf(hooks.log,
                       "%s is left as it is, since it is too large or is not a JSON object", path);
        return FALSE;
    }
    JsonObject *ours = hooks.step->merge;
    g_autofree char *merged = is_new ? sbx_json_print_object(ours) : sbx_document_fill(old, ours);
    if (g_str_equal(merged, text) || strlen(merged) > (gsize)2 * MERGED_MAX)
        return FALSE;
    g_clear_pointer(&hooks.writing.argv, g_ptr_array_unref);
    hooks.writing = *hooks.step;
    hooks.writing.merge = NULL;
    hooks.writing.argv = sbx_strings_new();
    sbx_strings_add(hooks.writing.argv, "write", path, is_new ? "600" : "-1", "replace", merged,
                    NULL);
    hooks.step = &hooks.writing;
    return TRUE;
}

static void end_step(const char *problem)
{
    read_output(0, NULL);
    if (hooks.printed && !problem && turn_to_writing()) {
        g_idle_add_once(advance, NULL);
        return;
    }
    g_autofree char *notice =
        g_strdup_printf("%s is skipped: %s", get_source(), sbx_log_get_tail(hooks.said));
    if (problem && !hooks.step->is_optional) {
        fail(problem);
        return;
    }
    if (problem)
        sbx_notify_clients(g_strchomp(notice));
    hooks.step = NULL;
    hooks.index++;
    g_idle_add_once(advance, NULL);
}

static void on_message(SbxMessage *message, void *unused)
{
    gint64 signal_number = sbx_message_get_number(message, SBX_KEY_SIGNAL);
    gint64 status =
        signal_number ? 128 + signal_number : sbx_message_get_number(message, SBX_KEY_STATUS);
    const char *text = sbx_message_get_text(message, SBX_KEY_TEXT);
    g_autofree char *problem = *text ? g_strconcat("failed: ", text, NULL)
                                     : g_strdup_printf("failed with status %ld", status);
    if (sbx_message_is(message, SBX_MSG_EXIT) || sbx_message_is(message, SBX_MSG_ERROR))
        end_step(status || *text ? problem : NULL);
    else if (*text)
        sbx_notify_clients(text);
}

static void on_closed(const GError *cause, void *unused)
{
    fail(cause->message);
}

/* A hook gets PATH, and else only the variables that it names. */
static GPtrArray *list_variables(GError **error)
{
    g_autoptr(GPtrArray) secrets =
        sbx_secret_stores_list(supervisor.paths, supervisor.folder, error);
    if (!secrets)
        return NULL;
    sbx_secrets_apply_grants(secrets, supervisor.record->plan,
                             hooks.stage == SBX_STAGE_INSTALL ? SBX_PHASE_INSTALL
                                                              : SBX_PHASE_RUNTIME);
    g_autoptr(SbxCommand) command = sbx_command_new_agent(NULL);
    g_autoptr(GPtrArray) masked = sbx_strings_new();
    g_autoptr(GPtrArray) all =
        sbx_environment_build(command, supervisor.record, hooks.image, secrets, masked);
    g_autofree char *agent = sbx_ssh_agent_dup_socket();
    if (agent)
        sbx_strings_add_printf(all, "SSH_AUTH_SOCK=%s", agent);
    GPtrArray *variables = sbx_strings_new();
    for (guint i = 0; i < all->len; i++) {
        g_autofree char *name = g_strndup(all->pdata[i], strcspn(all->pdata[i], "="));
        if (g_str_equal(name, "PATH") || (!hooks.image && g_str_equal(name, "HOME")) ||
            (hooks.step->variables && g_strv_contains(sbx_strv(hooks.step->variables), name)))
            sbx_strings_add(variables, all->pdata[i], NULL);
    }
    return variables;
}

static SbxMessage *build_request(GError **error)
{
    g_autoptr(GPtrArray) variables = list_variables(error);
    if (!variables)
        return NULL;
    gboolean is_action = hooks.step->is_action;
    const char *workspace = sbx_options_get_workspace_target(supervisor.record->options);
    SbxMessage *request = sbx_message_new(SBX_MSG_EXEC);
    sbx_message_set_texts(request, SBX_KEY_ARGV, sbx_strv(hooks.step->argv));
    sbx_message_set_texts(request, SBX_KEY_ENV, sbx_strv(variables));
    if (hooks.image)
        sbx_message_set_text(request, SBX_KEY_USER,
                             hooks.step->user ? hooks.step->user : hooks.image->user);
    sbx_message_set_text(request, SBX_KEY_WORKDIR,
                         is_action || !hooks.image ? "/"
                         : workspace               ? workspace
                                                   : hooks.image->workdir);
    sbx_message_set_number(request, SBX_KEY_HOOK, TRUE);
    sbx_message_set_number(request, SBX_KEY_ACTION, is_action);
    sbx_message_set_number(request, SBX_KEY_BACKGROUND, hooks.step->is_background);
    sbx_message_set_number(request, SBX_KEY_UNPRIVILEGED,
                           sbx_record_is_unprivileged(supervisor.record));
    sbx_message_set_number(request, SBX_KEY_MERGE_OUTPUT, TRUE);
    return request;
}

static gboolean begin_step(GError **error)
{
    static const SbxLinkHandlers handlers = {on_message, on_closed};
    int ours[] = {-1, -1, -1, -1};
    int theirs[] = {-1, -1, -1, -1};
    g_autoptr(SbxMessage) request = build_request(error);
    for (gsize i = 0; i < G_N_ELEMENTS(ours); i++)
        if (!request || !sbx_fd_socketpair(&ours[i], &theirs[i], error))
            return FALSE;
    sbx_fd_close(&ours[STDIN_FILENO]);
    sbx_fd_close(&ours[STDERR_FILENO]);
    hooks.output = ours[STDOUT_FILENO];
    hooks.output_watch = sbx_watch_new(hooks.output, G_IO_IN, read_output, NULL);
    hooks.said = sbx_log_new(NULL);
    hooks.printed = hooks.step->merge ? g_string_new(NULL) : NULL;
    hooks.ends[0] = sbx_link_new(ours[SBX_STREAMS_PER_COMMAND], SBX_FRAME_MAX, &handlers, NULL);
    hooks.ends[1] = sbx_link_new(theirs[SBX_STREAMS_PER_COMMAND], SBX_FRAME_MAX, &handlers, NULL);
    const char *source = get_source();
    g_autofree char *notice = g_strconcat(
        "installing: ", hooks.step->description ? hooks.step->description : source, NULL);
    sbx_log_printf(hooks.log, "%s: %s", sbx_stage_get_name(hooks.stage), source);
    sbx_trace("running a set-up step (%s): %s", sbx_stage_get_name(hooks.stage), source);
    if (hooks.stage == SBX_STAGE_INSTALL)
        sbx_notify_clients(notice);
    hooks.command = sbx_commands_run(hooks.ends[1], request, theirs);
    return TRUE;
}

static void clear_step(void)
{
    g_clear_pointer(&hooks.command, sbx_commands_free);
    sbx_link_clear(&hooks.ends[0]);
    sbx_link_clear(&hooks.ends[1]);
    sbx_watch_clear(&hooks.output_watch);
    sbx_fd_close(&hooks.output);
    g_clear_pointer(&hooks.said, sbx_log_free);
    if (hooks.printed)
        g_string_free(g_steal_pointer(&hooks.printed), TRUE);
}

/* Notes on disk what the stage that has just ended has done. */
static gboolean note_stage(GError **error)
{
    if (hooks.stage == SBX_STAGE_FLUSH && hooks.steps[SBX_STAGE_INSTALL]->len > 0)
        return sbx_installed_note(supervisor.folder, supervisor.record->plan, error);
    if (hooks.stage != SBX_STAGE_CLONE || !supervisor.record->options->clones)
        return TRUE;
    g_autofree char *cloned = g_build_filename(supervisor.folder, SBX_FILE_CLONED, NULL);
    return sbx_file_write(cloned, "", 0, 0600, error);
}

static gboolean enter_next_stage(GError **error)
{
    if (!note_stage(error))
        return FALSE;
    hooks.stage++;
    hooks.index = 0;
    sbx_timer_clear(&hooks.deadline);
    if (hooks.stage == SBX_STAGES || hooks.steps[hooks.stage]->len == 0)
        return TRUE;
    SbxSetting timeout = is_slow_stage() ? SBX_SETTING_TIMEOUT_BUILD : SBX_SETTING_TIMEOUT_BOOT;
    hooks.deadline = g_timeout_add_once(sbx_supervisor_get_timeout_ms(timeout), on_late, NULL);
    if (hooks.stage == SBX_STAGE_INSTALL)
        return sbx_network_enter_phase(SBX_PHASE_INSTALL, error);
    /* The install phase's grants end before anything else runs. */
    if (hooks.stage == SBX_STAGE_FLUSH)
        return sbx_network_enter_phase(SBX_PHASE_RUNTIME, error);
    return TRUE;
}

static void advance(void *unused)
{
    g_autoptr(GError) error = NULL;
    clear_step();
    if (supervisor.state != SBX_STATE_BOOTING)
        return;
    while (hooks.stage < SBX_STAGES && hooks.index == hooks.steps[hooks.stage]->len) {
        if (!enter_next_stage(&error)) {
            sbx_supervisor_end(error);
            return;
        }
    }
    if (hooks.stage == SBX_STAGES) {
        hooks.done();
        return;
    }
    if (!hooks.step)
        hooks.step = hooks.steps[hooks.stage]->pdata[hooks.index];
    if (!begin_step(&error))
        sbx_supervisor_end(error);
}

static gboolean list_due_steps(const SbxPlan *plan, GError **error)
{
    for (SbxStage stage = 0; stage < SBX_STAGES; stage++) {
        if (stage == SBX_STAGE_INSTALL)
            continue;
        hooks.steps[stage] = g_ptr_array_new();
        for (guint i = 0; i < plan->steps[stage]->len; i++) {
            SbxStep *step = plan->steps[stage]->pdata[i];
            if (!step->if_secret ||
                sbx_credential_cache_has(sbx_network_get_credentials(), step->if_secret))
                g_ptr_array_add(hooks.steps[stage], step);
        }
    }
    hooks.steps[SBX_STAGE_INSTALL] = sbx_installed_list_due(supervisor.folder, plan, error);
    if (!hooks.steps[SBX_STAGE_INSTALL])
        return FALSE;
    if (hooks.steps[SBX_STAGE_INSTALL]->len == 0)
        return TRUE;

    /* A hook counts as run only once what it wrote is on the disk. */
    static SbxStep flush = {.source = (char *)"the install hooks", .is_action = TRUE};
    flush.argv = sbx_strings_new();
    sbx_strings_add(flush.argv, "sync", NULL);
    g_ptr_array_add(hooks.steps[SBX_STAGE_FLUSH], &flush);
    return TRUE;
}

void sbx_hooks_run(void (*done)(void))
{
    const SbxRecord *record = supervisor.record;
    if (sbx_options_is_throwaway(record->options) ||
        !sbx_settings_get_number(supervisor.settings, SBX_SETTING_RUN_HOOKS)) {
        done();
        return;
    }
    g_autofree char *log = g_build_filename(supervisor.folder, SBX_FOLDER_LOGS, "hooks.log", NULL);
    hooks.done = done;
    hooks.log = sbx_log_new(log);
    g_autoptr(GError) error = NULL;
    if (list_due_steps(record->plan, &error) && record->image)
        hooks.image = sbx_image_load(supervisor.paths->store, record->image, &error);
    if (error) {
        sbx_supervisor_end(error);
        return;
    }
    hooks.deadline =
        g_timeout_add_once(sbx_supervisor_get_timeout_ms(SBX_SETTING_TIMEOUT_BOOT), on_late, NULL);
    advance(NULL);
}

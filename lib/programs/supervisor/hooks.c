#include "programs/supervisor/hooks.h"

#include <string.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "base/watch.h"
#include "config/document.h"
#include "ipc/guest.h"
#include "kit/capability.h"
#include "programs/supervisor/clients.h"
#include "programs/supervisor/commands.h"
#include "programs/supervisor/network.h"
#include "programs/supervisor/ssh-agent.h"
#include "programs/supervisor/supervisor.h"
#include "secret/store.h"
#include "state/environment.h"
#include "state/folder.h"
#include "state/installed.h"

enum {
    MERGED_MAX = 1 << 20
};

/* The plan's lists, in the order in which they run. "flush" is ours. */
static const char *const stages[] = {"identity", "clone",    "install", "flush",
                                     "files",    "services", "startup", NULL};

static struct {
    void (*done)(void);
    JsonObject *plan;
    SbxImage *image;
    SbxLog *log;
    const char *const *stage;
    guint index;
    guint deadline;
    /* Of the current step. We are a client of our own. */
    JsonObject *step;
    SbxRelayedCommand *command;
    SbxLink *ends[2];
    int output;
    SbxWatch *output_watch;
    SbxLog *said;
    GString *printed; /* by a step that merges */
} hooks = {.output = -1};

static gboolean is_at(const char *stage)
{
    return g_strcmp0(*hooks.stage, stage) == 0;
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
    sbx_error_set(&error, SBX_ERROR_FAILED, "the %s step of %s %s%s", *hooks.stage,
                  sbx_json_get_string_or(hooks.step, "source", "a kit"), problem,
                  supervisor.record->kits ? " (SBX_KITS_RUN_HOOKS=false starts it without)" : "");
    sbx_error_add_log(&error, "it said", hooks.said ? sbx_log_get_tail(hooks.said) : "");
    sbx_supervisor_end(error);
}

static void on_late(void *unused)
{
    hooks.deadline = 0;
    fail(is_at("install") || is_at("clone") ? "did not end within the setting timeout.build"
                                            : "did not end within the setting timeout.boot");
}

static void advance(void *unused);

/* A step that merges first reads its file. If anything is missing there, it becomes one that
 * writes. */
static gboolean turn_to_writing(void)
{
    g_autofree char *path = g_strdup(sbx_json_string_at(hooks.step, "argv", 1));
    g_autofree char *text = sbx_text_decode(hooks.printed->str, hooks.printed->len, NULL);
    gboolean is_new = text && !text[strspn(text, " \t\r\n")];
    g_autoptr(SbxDocument) old = text && hooks.printed->len <= MERGED_MAX
                                     ? sbx_document_parse(is_new ? "{}" : text, NULL)
                                     : NULL;
    if (!old || !JSON_NODE_HOLDS_OBJECT(old->root)) {
        sbx_log_printf(hooks.log, "%s is left as it is, since it is large or no JSON object", path);
        return FALSE;
    }
    JsonObject *ours = sbx_json_get_object(hooks.step, "merge");
    g_autofree char *merged = is_new ? sbx_json_print_object(ours) : sbx_document_fill(old, ours);
    if (g_str_equal(merged, text))
        return FALSE;
    sbx_json_set_strings(
        hooks.step, "argv",
        (const char *[]){"write", path, is_new ? "600" : "-1", "replace", merged, NULL});
    json_object_remove_member(hooks.step, "merge");
    return strlen(merged) <= (gsize)2 * MERGED_MAX;
}

static void end_step(const char *problem)
{
    read_output(0, NULL);
    if (hooks.printed && !problem && turn_to_writing()) {
        g_idle_add_once(advance, NULL);
        return;
    }
    g_autofree char *notice =
        g_strdup_printf("%s is skipped: %s", sbx_json_get_string_or(hooks.step, "source", ""),
                        sbx_log_get_tail(hooks.said));
    if (problem && !sbx_json_get_bool(hooks.step, "optional", FALSE)) {
        fail(problem);
        return;
    }
    if (problem)
        sbx_clients_notify(g_strchomp(notice));
    hooks.index++;
    g_idle_add_once(advance, NULL);
}

static void on_message(SbxMessage *message, void *unused)
{
    gint64 signal_number = sbx_message_get_number(message, "signal");
    gint64 status = signal_number ? 128 + signal_number : sbx_message_get_number(message, "status");
    const char *text = sbx_message_get_text(message, "text");
    g_autofree char *problem = *text ? g_strconcat("failed: ", text, NULL)
                                     : g_strdup_printf("failed with status %ld", status);
    if (sbx_message_is(message, "exit") || sbx_message_is(message, "error"))
        end_step(status || *text ? problem : NULL);
    else if (*text)
        sbx_clients_notify(text);
}

static void on_closed(const GError *cause, void *unused)
{
    fail(cause->message);
}

/* A hook gets PATH, and else only the variables that it names. */
static GPtrArray *list_variables(GError **error)
{
    g_autoptr(GPtrArray) secrets = sbx_shelves_list(supervisor.paths, supervisor.folder, error);
    if (!secrets)
        return NULL;
    sbx_secrets_apply_grants(secrets, hooks.plan, is_at("install"));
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
            sbx_json_lists(hooks.step, "env", name))
            sbx_strings_add(variables, all->pdata[i], NULL);
    }
    return variables;
}

static SbxMessage *build_request(GError **error)
{
    g_autoptr(GPtrArray) variables = list_variables(error);
    g_autoptr(GPtrArray) argv = sbx_json_dup_strings(hooks.step, "argv");
    if (!variables || !sbx_check_given(argv, "the step's command", error))
        return NULL;
    gboolean is_action = sbx_json_get_bool(hooks.step, "action", FALSE);
    const char *workspace = sbx_spec_get_workspace_target(supervisor.record->spec);
    SbxMessage *request = sbx_message_new("exec");
    sbx_message_set_texts(request, "argv", sbx_strv(argv));
    sbx_message_set_texts(request, "env", sbx_strv(variables));
    if (hooks.image)
        sbx_message_set_text(request, "user",
                             sbx_json_get_string_or(hooks.step, "user", hooks.image->user));
    sbx_message_set_text(request, "workdir",
                         is_action || !hooks.image ? "/"
                         : workspace               ? workspace
                                                   : hooks.image->workdir);
    sbx_message_set_number(request, "hook", TRUE);
    sbx_message_set_number(request, "action", is_action);
    sbx_message_set_number(request, "background",
                           sbx_json_get_bool(hooks.step, "background", FALSE));
    sbx_message_set_number(request, "unprivileged",
                           sbx_spec_is_unprivileged(supervisor.record->spec));
    sbx_message_set_number(request, "merge-output", TRUE);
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
    hooks.printed = sbx_json_get(hooks.step, "merge") ? g_string_new(NULL) : NULL;
    hooks.ends[0] = sbx_link_new(ours[SBX_STREAMS_PER_COMMAND], SBX_FRAME_MAX, &handlers, NULL);
    hooks.ends[1] = sbx_link_new(theirs[SBX_STREAMS_PER_COMMAND], SBX_FRAME_MAX, &handlers, NULL);
    const char *source = sbx_json_get_string_or(hooks.step, "source", "");
    g_autofree char *notice = g_strconcat(
        "installing: ", sbx_json_get_string_or(hooks.step, "description", source), NULL);
    sbx_log_printf(hooks.log, "%s: %s", *hooks.stage, source);
    if (is_at("install"))
        sbx_clients_notify(notice);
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

/* The install phase's grants end before anything else runs. */
static gboolean enter_next_stage(GError **error)
{
    gboolean installs = sbx_json_count(hooks.plan, "install") > 0;
    if (installs && is_at("flush") &&
        !sbx_installed_note(supervisor.folder, supervisor.record->spec->plan, error))
        return FALSE;
    g_autofree char *cloned = g_build_filename(supervisor.folder, SBX_FILE_CLONED, NULL);
    if (is_at("clone") && supervisor.record->spec->clones &&
        !sbx_file_write(cloned, "", 0, 0600, error))
        return FALSE;
    hooks.stage++;
    hooks.index = 0;
    sbx_timer_clear(&hooks.deadline);
    if (sbx_json_count(hooks.plan, *hooks.stage ? *hooks.stage : "") > 0)
        hooks.deadline =
            g_timeout_add_once(sbx_supervisor_get_timeout_ms(is_at("install") || is_at("clone")
                                                                 ? SBX_SETTING_TIMEOUT_BUILD
                                                                 : SBX_SETTING_TIMEOUT_BOOT),
                               on_late, NULL);
    return !installs || !(is_at("install") || is_at("flush")) ||
           sbx_network_enter_phase(is_at("install"), error);
}

static void advance(void *unused)
{
    g_autoptr(GError) error = NULL;
    clear_step();
    if (supervisor.state != SBX_STATE_BOOTING)
        return;
    while (*hooks.stage &&
           !(hooks.step = sbx_json_object_at(hooks.plan, *hooks.stage, hooks.index)))
        if (!enter_next_stage(&error))
            break;
    if (!error && !*hooks.stage)
        hooks.done();
    else if (error || !begin_step(&error))
        sbx_supervisor_end(error);
}

void sbx_hooks_run(void (*done)(void))
{
    g_autoptr(GError) error = NULL;
    if (!supervisor.record->spec->plan ||
        !sbx_settings_get_number(supervisor.settings, SBX_SETTING_RUN_HOOKS)) {
        done();
        return;
    }
    g_autofree char *log = g_build_filename(supervisor.folder, SBX_FOLDER_LOGS, "hooks.log", NULL);
    hooks.done = done;
    hooks.stage = stages;
    hooks.log = sbx_log_new(log);
    hooks.plan = sbx_json_copy(supervisor.record->spec->plan);
    if (sbx_installed_skip(supervisor.folder, hooks.plan, &error) && supervisor.record->image)
        hooks.image = sbx_image_load(supervisor.paths->store, supervisor.record->image, &error);
    if (error) {
        sbx_supervisor_end(error);
        return;
    }
    for (guint i = sbx_json_count(hooks.plan, "files"); i-- > 0;) {
        const char *secret =
            sbx_json_get_string(sbx_json_object_at(hooks.plan, "files", i), "if_secret");
        if (secret && !sbx_wallet_has(sbx_network_get_wallet(), secret))
            json_array_remove_element(sbx_json_ensure_array(hooks.plan, "files"), i);
    }
    if (sbx_json_count(hooks.plan, "install") > 0)
        sbx_plan_add_action(hooks.plan, "flush", "the install hooks", "sync", NULL);
    hooks.deadline =
        g_timeout_add_once(sbx_supervisor_get_timeout_ms(SBX_SETTING_TIMEOUT_BOOT), on_late, NULL);
    advance(NULL);
}

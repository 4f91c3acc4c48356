#include "state/command.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "config/data.h"
#include "ipc/guest.h"
#include "state/environment.h"
#include "state/variables.h"

static SbxCommand *new_command(const char *const *argv, gboolean for_agent)
{
    SbxCommand *command = g_new(SbxCommand, 1);
    *command = (SbxCommand){
        .argv = sbx_strings_new(), .for_agent = for_agent, .variables = sbx_strings_new()};
    sbx_strings_add_all(command->argv, argv);
    return command;
}

SbxCommand *sbx_command_new(const char *const *argv, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (argv && argv[0])
        return new_command(argv, FALSE);
    sbx_error_set(error, SBX_ERROR_INVALID, "the command is empty");
    return NULL;
}

SbxCommand *sbx_command_new_agent(const char *const *args)
{
    return new_command(args, !args || !args[0] || args[0][0] == '-');
}

void sbx_command_free(SbxCommand *command)
{
    if (!command)
        return;
    g_ptr_array_unref(command->argv);
    g_ptr_array_unref(command->variables);
    g_free(command->prompt);
    g_free(command->session_id);
    g_free(command->workdir);
    g_free(command->user);
    g_free(command);
}

bool sbx_command_set_env(SbxCommand *command, const char *name, const char *value, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return sbx_variables_set(command->variables, name, value, error);
}

bool sbx_command_read_env_file(SbxCommand *command, const char *path, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return sbx_variables_read_file(command->variables, path, error);
}

static gboolean set_text(char **field, const char *text, const char *what, GError **error)
{
    if (!text || !*text || strlen(text) >= PATH_MAX)
        return sbx_fail(error, SBX_ERROR_INVALID, "%s is empty or too long", what);
    g_free(*field);
    *field = g_strdup(text);
    return TRUE;
}

bool sbx_command_set_workdir(SbxCommand *command, const char *path, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return set_text(&command->workdir, path, "the working folder", error);
}

bool sbx_command_set_user(SbxCommand *command, const char *user, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return set_text(&command->user, user, "the user", error);
}

void sbx_command_allow_suspend(SbxCommand *command)
{
    command->may_suspend = TRUE;
}

void sbx_command_merge_output(SbxCommand *command)
{
    command->merges_output = TRUE;
}

void sbx_command_set_terminal(SbxCommand *command, uint16_t rows, uint16_t columns)
{
    command->terminal = TRUE;
    command->rows = rows;
    command->columns = columns;
}

static gboolean count_size(const GPtrArray *strings, gsize *total, GError **error)
{
    for (guint i = 0; i < strings->len; i++) {
        gsize size = strlen(strings->pdata[i]) + 1;
        *total += size + sizeof(char *);
        if (size > SBX_STRING_MAX || *total > SBX_STRINGS_MAX)
            return sbx_fail(error, SBX_ERROR_LIMIT,
                            "the command is over the limit: %zu KiB for one argument, and %zu KiB "
                            "for all arguments and variables",
                            SBX_STRING_MAX >> 10, SBX_STRINGS_MAX >> 10);
    }
    return TRUE;
}

/* The supervisor has changed its own. */
static void pass_on_limits(SbxMessage *request)
{
    g_autofree char *status = sbx_file_read("/proc/self/status", 1 << 20, NULL, NULL);
    const char *line = status ? strstr(status, "\nUmask:") : NULL;
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    sbx_message_set_number(request, SBX_KEY_UMASK,
                           line ? strtol(strchr(line, ':') + 1, NULL, 8) : 077);
    sbx_message_set_number(request, SBX_KEY_OPEN_FILES, (gint64)files.rlim_cur);
}

/* Variables and folders below the home folder, in turn. */
static void list_caches(SbxMessage *request)
{
    g_autoptr(JsonObject) caches = sbx_data_find("protections.json", "caches", "table", NULL);
    g_autoptr(GList) names = json_object_get_members(caches);
    g_autoptr(GPtrArray) pairs = sbx_strings_new();
    for (GList *name = names; name; name = name->next)
        sbx_strings_add(pairs, name->data, sbx_json_get_string(caches, name->data), NULL);
    sbx_message_set_texts(request, SBX_KEY_CACHES, sbx_strv(pairs));
}

SbxMessage *sbx_command_build_request(const SbxCommand *command, const SbxRecord *record,
                                      const SbxImage *image, const GPtrArray *secrets,
                                      GError **error)
{
    g_autoptr(GPtrArray) argv = sbx_command_build_argv(command, record, image, error);
    g_autoptr(GPtrArray) masked = sbx_strings_new();
    g_autoptr(GPtrArray) environment =
        sbx_environment_build(command, record, image, secrets, masked);
    gsize size = 0;
    if (!argv || !count_size(argv, &size, error) || !count_size(environment, &size, error) ||
        !count_size(masked, &size, error))
        return NULL;
    if (command->user && !image) {
        sbx_error_set(error, SBX_ERROR_INVALID, "a process sandbox has no user but you");
        return NULL;
    }
    const char *workspace = sbx_options_get_workspace_target(record->options);
    const char *base = workspace ? workspace : image ? image->workdir : SBX_JAIL_HOME;
    g_autofree char *workdir = command->workdir && g_path_is_absolute(command->workdir)
                                   ? g_strdup(command->workdir)
                                   : g_build_filename(base, command->workdir, NULL);
    SbxMessage *request = sbx_message_new(SBX_MSG_EXEC);
    sbx_message_set_texts(request, SBX_KEY_ARGV, sbx_strv(argv));
    sbx_message_set_texts(request, SBX_KEY_ENV, sbx_strv(environment));
    sbx_message_set_texts(request, SBX_KEY_MASKED, sbx_strv(masked));
    sbx_message_set_text(request, SBX_KEY_WORKDIR, workdir);
    if (image)
        sbx_message_set_text(request, SBX_KEY_USER, command->user ? command->user : image->user);
    else
        pass_on_limits(request);
    if (sbx_options_is_throwaway(record->options))
        list_caches(request);
    sbx_message_set_number(request, SBX_KEY_UNPRIVILEGED, sbx_record_is_unprivileged(record));
    sbx_message_set_number(request, SBX_KEY_JOB, command->job);
    sbx_message_set_number(request, SBX_KEY_AGENT, command->for_agent);
    sbx_message_set_number(request, SBX_KEY_ACTION, command->action);
    sbx_message_set_number(request, SBX_KEY_PROBE, command->probes);
    sbx_message_set_number(request, SBX_KEY_MERGE_OUTPUT, command->merges_output);
    sbx_message_set_number(request, SBX_KEY_TERMINAL, command->terminal);
    sbx_message_set_number(request, SBX_KEY_MAY_SUSPEND,
                           command->may_suspend && command->terminal && !command->job);
    sbx_message_set_number(request, SBX_KEY_ROWS, command->rows);
    sbx_message_set_number(request, SBX_KEY_COLUMNS, command->columns);
    return request;
}

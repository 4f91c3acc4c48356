/* diff, history, undo, redo, apply and discard */
#include "commands/history.h"

#include <stdio.h>
#include <unistd.h>

#include "args/options.h"
#include "output/output.h"

static const char *const change_names[] = {NULL, "added", "modified", "deleted"};

/* A sandbox that is gone is known by its runs. */
static gboolean is_known(const Call *call, const SbxSelection *selection, const char *name,
                         SbxError **error)
{
    SbxPastRuns *runs = sbx_history_list(call->client, selection, call->cancel, error);
    gboolean has_runs = runs && (sbx_past_runs_count(runs) > 0 || g_str_equal(name, "wrap"));
    g_autoptr(SbxSandbox) sandbox =
        runs && !has_runs ? sbx_sandbox_open(call->client, name, error) : NULL;
    sbx_past_runs_free(runs);
    return has_runs || sandbox;
}

static SbxSelection *select_given(const Call *call, int *status)
{
    g_autoptr(SbxError) error = NULL;
    const char *since = option_value(call, "since");
    const char *sandbox = option_value(call, "sandbox");
    guint64 run = 0;
    if (since && !g_ascii_string_to_unsigned(since, 10, 1, G_MAXUINT32, &run, NULL)) {
        *status =
            usage_error(call, "--since takes a run's number from `sbx history`, not '%s'", since);
        return NULL;
    }
    g_autoptr(SbxSelection) selection = sbx_selection_new(NULL, &error);
    gboolean is_made = selection &&
                       (!sandbox || (sbx_selection_set_sandbox(selection, sandbox, &error) &&
                                     is_known(call, selection, sandbox, &error))) &&
                       (!run || sbx_selection_set_since(selection, (guint32)run, &error));
    for (guint i = 0; is_made && operand(call, i); i++)
        is_made = sbx_selection_add_path(selection, operand(call, i), &error);
    *status = is_made ? EXIT_OK : failure(call, error);
    return is_made ? g_steal_pointer(&selection) : NULL;
}

/* A program gets every file, and so does someone who has named paths. */
static guint32 choose_flags(const Call *call)
{
    return (has_option(call, "force") ? SBX_HISTORY_FORCE : 0) |
           (has_option(call, "dry-run") ? SBX_HISTORY_DRY_RUN : 0) |
           (wants_json(call) || operand(call, 0) ? 0 : SBX_HISTORY_SUMMARIZE);
}

char *describe_change(const SbxChange *change)
{
    guint32 flags = change->flags;
    g_autofree char *path = sbx_escape(change->path);
    GString *line = g_string_new(NULL);
    g_string_printf(line, "%-8s  %s%s", change_names[change->kind], path,
                    flags & SBX_CHANGE_IS_FOLDER ? "/" : "");
    if (flags & SBX_CHANGE_IS_SUMMARY)
        g_string_append_printf(line, "  (%s, %" G_GUINT64_FORMAT " change%s)", change->note,
                               change->count, change->count == 1 ? "" : "s");
    else if (change->note)
        g_string_append_printf(line, "  (%s)", change->note);
    if (flags & SBX_CHANGE_IS_HELD)
        g_string_append(line, flags & SBX_CHANGE_HAS_CONFLICT
                                  ? "  (held, and the host has changed it too)"
                                  : "  (held)");
    return g_string_free(line, FALSE);
}

/* Of a summary, only one that was left is a row. */
static void print_as_json(const SbxChanges *changes)
{
    static const struct {
        const char *name;
        guint32 flag;
    } extras[] = {{"conflict", SBX_CHANGE_HAS_CONFLICT},
                  {"left", SBX_CHANGE_IS_LEFT},
                  {"folder", SBX_CHANGE_IS_FOLDER},
                  {"unkept", SBX_CHANGE_IS_UNKEPT}};
    g_autoptr(JsonNode) root = json_from_string("[]", NULL);
    const SbxChange *change = NULL;
    for (gsize i = 0; (change = sbx_changes_get(changes, i)); i++) {
        if (change->flags & SBX_CHANGE_IS_SUMMARY && !(change->flags & SBX_CHANGE_IS_LEFT))
            continue;
        JsonObject *row = json_object_new();
        g_autofree char *escaped = sbx_escape(change->path);
        json_object_set_string_member(
            row, "path", g_utf8_validate(change->path, -1, NULL) ? change->path : escaped);
        json_object_set_string_member(row, "change", change_names[change->kind]);
        json_object_set_boolean_member(row, "held", (change->flags & SBX_CHANGE_IS_HELD) != 0);
        for (gsize j = 0; j < G_N_ELEMENTS(extras); j++)
            if (change->flags & extras[j].flag)
                json_object_set_boolean_member(row, extras[j].name, TRUE);
        if (change->note)
            json_object_set_string_member(row, "note", change->note);
        json_array_add_object_element(json_node_get_array(root), row);
    }
    print_json(root);
}

static void print_stat(const SbxChange *change, const char *patch)
{
    guint counts[2] = {0};
    gboolean in_hunk = FALSE;
    for (const char *line = patch; *line; line = strchr(line, '\n') ? strchr(line, '\n') + 1 : "") {
        in_hunk = *line == '@' || (in_hunk && *line != 'd');
        if (in_hunk && (*line == '+' || *line == '-'))
            counts[*line == '-']++;
    }
    g_autofree char *text = describe_change(change);
    if (counts[0] || counts[1])
        printf("%s  +%u -%u\n", text, counts[0], counts[1]);
    else
        puts(text);
}

static void print_patch(const SbxChange *change, const char *patch)
{
    gboolean has_colors =
        isatty(STDOUT_FILENO) && !g_getenv("NO_COLOR") && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
    g_autofree char *text = describe_change(change);
    /* `patch` and `git apply` pass over such a line. */
    if (!*patch || change->flags & SBX_CHANGE_IS_HELD)
        printf("# %s\n", text);
    for (const char *line = patch, *end = NULL; *line; line = end + (*end != '\0')) {
        end = strchrnul(line, '\n');
        const char *color = *line == '+' ? "32" : *line == '-' ? "31" : *line == '@' ? "36" : "1";
        if (has_colors && *line != ' ')
            printf("\033[%sm%.*s\033[m\n", color, (int)(end - line), line);
        else
            printf("%.*s\n", (int)(end - line), line);
    }
}

static int diff(Call *call)
{
    int status = EXIT_OK;
    g_autoptr(SbxError) error = NULL;
    g_autoptr(SbxSelection) selection = select_given(call, &status);
    g_autoptr(SbxChanges) changes =
        selection
            ? sbx_history_diff(call->client, selection, choose_flags(call), call->cancel, &error)
            : NULL;
    if (!changes)
        return error ? failure(call, error) : status;
    if (wants_json(call))
        print_as_json(changes);
    else if (sbx_changes_count(changes) == 0)
        say("%s", operand(call, 0) ? "that run has changed nothing at those paths"
                                   : "no change by a sandbox is in effect here");
    for (gsize i = 0; !wants_json(call) && i < sbx_changes_count(changes); i++) {
        char *patch = sbx_changes_read_patch(changes, i, call->cancel, &error);
        if (!patch)
            return failure(call, error);
        (has_option(call, "stat") ? print_stat : print_patch)(sbx_changes_get(changes, i), patch);
        sbx_free(patch);
    }
    return EXIT_OK;
}

static int history(Call *call)
{
    static const char *const kinds[] = {NULL, "command", "apply", "discard", "undo", "redo"};
    static const char *const columns[] = {
        "RUN",     "run",   "TIME",  "started_at", "SANDBOX",  "sandbox", "PROGRAM",
        "program", "ADDED", "added", "MODIFIED",   "modified", "DELETED", "deleted",
        "HELD",    "held",  "NOTE",  "note",       NULL};
    int status = EXIT_OK;
    g_autoptr(SbxError) error = NULL;
    g_autoptr(SbxSelection) selection = select_given(call, &status);
    SbxPastRuns *runs =
        selection ? sbx_history_list(call->client, selection, call->cancel, &error) : NULL;
    if (!runs)
        return error ? failure(call, error) : status;
    g_autoptr(JsonNode) root = json_from_string("[]", NULL);
    const SbxPastRun *run = NULL;
    for (gsize i = 0; (run = sbx_past_runs_get(runs, i)); i++) {
        JsonObject *row = json_object_new();
        g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(run->time);
        g_autofree char *stamp = time ? g_date_time_format_iso8601(time) : NULL;
        g_autofree char *own = g_strconcat("sbx ", kinds[run->kind], NULL);
        json_object_set_int_member(row, "run", run->id);
        json_object_set_string_member(row, "kind", kinds[run->kind]);
        json_object_set_string_member(row, "started_at", stamp);
        json_object_set_string_member(row, "sandbox", run->sandbox);
        json_object_set_string_member(row, "program", run->program ? run->program : own);
        json_object_set_int_member(row, "added", (gint64)run->added);
        json_object_set_int_member(row, "modified", (gint64)run->modified);
        json_object_set_int_member(row, "deleted", (gint64)run->deleted);
        json_object_set_int_member(row, "held", (gint64)run->held);
        json_object_set_boolean_member(row, "git", run->has_git_changes);
        json_object_set_boolean_member(row, "undone", run->is_undone);
        JsonArray *notes = json_array_new();
        if (run->has_git_changes)
            json_array_add_string_element(notes, "also git");
        if (run->is_undone)
            json_array_add_string_element(notes, "taken back");
        if (wants_json(call))
            json_array_unref(notes);
        else
            json_object_set_array_member(row, "note", notes);
        json_array_add_object_element(json_node_get_array(root), row);
    }
    sbx_past_runs_free(runs);
    print_rows(call, root, columns);
    return EXIT_OK;
}

/* `verbs` has a word for each kind of change, and first one for all that there is to do. */
static int report(const Call *call, const SbxChanges *changes, const char *const *verbs,
                  gboolean as_json)
{
    int status = EXIT_OK;
    const SbxChange *change = NULL;
    if (as_json)
        print_as_json(changes);
    else if (sbx_changes_count(changes) == 0)
        say("there is nothing to %s here", verbs[0]);
    for (gsize i = 0; (change = sbx_changes_get(changes, i)); i++) {
        g_autofree char *path = sbx_escape(change->path);
        if (change->flags & (SBX_CHANGE_IS_LEFT | SBX_CHANGE_IS_UNKEPT))
            say("left %s: %s", change->path, change->note);
        else if (!wants_json(call))
            printf("%s%s %s%s\n", has_option(call, "dry-run") ? "would have " : "",
                   !(change->flags & SBX_CHANGE_IS_HELD) ? verbs[change->kind]
                   : change->kind == SBX_CHANGE_DELETED  ? "dropped the held change to"
                                                         : "restored the held change to",
                   path, change->flags & SBX_CHANGE_IS_FOLDER ? "/" : "");
        status = change->flags & SBX_CHANGE_IS_LEFT ? EXIT_FAILED : status;
    }
    if (status != EXIT_OK && !has_option(call, "force"))
        say("to overwrite what was left, and with it the later changes there, run: sbx %s -f",
            verbs[0]);
    return status;
}

static const char *const undo_verbs[] = {"undo", "restored", "restored", "removed"};

int undo_selection(const Call *call, const SbxSelection *selection, guint32 flags)
{
    g_autoptr(SbxError) error = NULL;
    g_autoptr(SbxChanges) changes =
        sbx_history_undo(call->client, selection, flags, call->cancel, &error);
    return changes ? report(call, changes, undo_verbs, FALSE) : failure(call, error);
}

static int perform(const Call *call, HistoryFunc function, const char *const *verbs)
{
    int status = EXIT_OK;
    g_autoptr(SbxError) error = NULL;
    g_autoptr(SbxSelection) selection = select_given(call, &status);
    g_autoptr(SbxChanges) changes =
        selection ? function(call->client, selection, choose_flags(call), call->cancel, &error)
                  : NULL;
    if (!changes)
        return error ? failure(call, error) : status;
    return report(call, changes, verbs, wants_json(call));
}

static int undo(Call *call)
{
    return perform(call, sbx_history_undo, undo_verbs);
}

static int redo(Call *call)
{
    return perform(call, sbx_history_redo,
                   (const char *[]){"redo", "restored", "restored", "removed"});
}

static int settle(Call *call)
{
    if (has_option(call, "all") == (operand(call, 0) != NULL))
        return usage_error(call, "expected either paths or --all; `sbx diff` shows what is held");
    return call->command == &apply_command
               ? perform(call, sbx_history_apply,
                         (const char *[]){"apply", "applied", "applied", "removed"})
               : perform(call, sbx_history_discard,
                         (const char *[]){"discard", "discarded", "discarded", "discarded"});
}

static const Option sandbox_options[] = {
    {"sandbox", 0, "SANDBOX", "Only that sandbox's runs; those of wrap have the name wrap"},
    {0},
};

static const Option since_options[] = {
    {"since", 0, "RUN", "That run and all later ones (default: the latest)"},
    {0},
};

static const Option diff_options[] = {
    {"stat", 0, NULL, "Print one line for each file"},
    {0},
};

static const Option force_options[] = {
    {"force", 'f', NULL, "Also overwrite what the host has changed since"},
    {0},
};

static const Option dry_options[] = {
    {"dry-run", 0, NULL, "Only say what would be done"},
    {0},
};

static const Option all_options[] = {
    {"all", 'a', NULL, "All held files of this workspace"},
    {0},
};

const Command diff_command = {
    .name = "diff",
    .heading = "Review and take back",
    .operands = "[PATH...]",
    .summary = "Show what the latest run changed in this workspace, and what is held",
    .example = "sbx diff --stat",
    .options =
        (const Option *const[]){diff_options, since_options, sandbox_options, format_options, NULL},
    .max_operands = G_MAXUINT,
    .run = diff,
};

const Command history_command = {
    .name = "history",
    .operands = "",
    .summary = "List the runs that changed this workspace",
    .example = "sbx history",
    .options = (const Option *const[]){sandbox_options, format_options, NULL},
    .run = history,
};

const Command undo_command = {
    .name = "undo",
    .operands = "[PATH...]",
    .summary = "Take back what the latest run changed",
    .example = "sbx undo --dry-run",
    .options = (const Option *const[]){since_options, sandbox_options, force_options, dry_options,
                                       format_options, NULL},
    .max_operands = G_MAXUINT,
    .run = undo,
};

const Command redo_command = {
    .name = "redo",
    .operands = "[PATH...]",
    .summary = "Take back the latest undo",
    .example = "sbx redo",
    .options = (const Option *const[]){since_options, sandbox_options, force_options, dry_options,
                                       format_options, NULL},
    .max_operands = G_MAXUINT,
    .run = redo,
};

const Command apply_command = {
    .name = "apply",
    .operands = "(PATH... | --all)",
    .summary = "Give the host files that are held back",
    .example = "sbx apply .vscode/tasks.json",
    .options = (const Option *const[]){all_options, sandbox_options, force_options, dry_options,
                                       format_options, NULL},
    .max_operands = G_MAXUINT,
    .run = settle,
};

const Command discard_command = {
    .name = "discard",
    .operands = "(PATH... | --all)",
    .summary = "Drop files that are held back",
    .example = "sbx discard --all",
    .options =
        (const Option *const[]){all_options, sandbox_options, dry_options, format_options, NULL},
    .max_operands = G_MAXUINT,
    .run = settle,
};

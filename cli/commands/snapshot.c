/* snapshot and fork */
#include "args/options.h"
#include "args/verbs.h"
#include "commands/history.h"
#include "output/output.h"

#define LEFT_OUT "shared paths, such as the workspace, and running processes are not part of it"

static int save(const Call *call, SbxSandbox *sandbox)
{
    g_autoptr(SbxError) error = NULL;
    g_autoptr(JsonNode) row = take_json(sbx_snapshots_save(
        sandbox, operand(call, 2), has_option(call, "force") ? SBX_SNAPSHOT_REPLACE : 0,
        call->cancel, &error));
    if (!row)
        return failure(call, error);
    say("saved its disks; " LEFT_OUT);
    return print_outcome(call, row, "name");
}

static gboolean has_changed_since(const Call *call, const SbxSelection *selection)
{
    g_autoptr(SbxChanges) changes = sbx_history_undo(
        call->client, selection, SBX_HISTORY_DRY_RUN | SBX_HISTORY_SUMMARIZE, call->cancel, NULL);
    return changes && sbx_changes_count(changes) > 0;
}

static int restore_workspace(const Call *call, SbxSandbox *sandbox)
{
    g_autoptr(SbxError) error = NULL;
    g_autoptr(SbxSelection) selection =
        sbx_selection_new_for_snapshot(sandbox, operand(call, 2), &error);
    if (!selection)
        return failure(call, error);
    gboolean has_changed = has_changed_since(call, selection);
    if (has_changed && (has_option(call, "workspace") ||
                        (may_ask(call) &&
                         confirm(call, "Take back its changes to the workspace since then too?"))))
        return undo_selection(call, selection, SBX_HISTORY_SUMMARIZE);
    say("restored its disks; " LEFT_OUT "%s",
        has_changed ? ". To take back its changes to the workspace too, add: --workspace" : "");
    return EXIT_OK;
}

static int restore(const Call *call, SbxSandbox *sandbox)
{
    if (!confirm(call, "Discard what was written to the sandbox's disks since the snapshot?"))
        return EXIT_FAILED;
    g_autoptr(SbxError) error = NULL;
    g_autoptr(JsonNode) row = take_json(
        sbx_snapshots_restore(sandbox, operand(call, 2), has_option(call, "force") ? SBX_FORCE : 0,
                              call->cancel, &error));
    if (!row)
        return failure(call, error);
    int status = restore_workspace(call, sandbox);
    print_outcome(call, row, "name");
    return status;
}

static int list(const Call *call, SbxSandbox *sandbox)
{
    static const char *const columns[] = {"SNAPSHOT", "name",       "CREATED", "created_at",
                                          "SIZE",     "size_bytes", NULL};
    g_autoptr(SbxError) error = NULL;
    char *rows = sbx_snapshots_list(sandbox, &error);
    return print_listing(call, rows, columns, error);
}

static int remove_snapshots(const Call *call, SbxSandbox *sandbox)
{
    int status = EXIT_OK;
    for (guint i = 2; operand(call, i); i++) {
        g_autoptr(SbxError) error = NULL;
        if (!sbx_snapshots_remove(sandbox, operand(call, i), call->cancel, &error))
            status = failure(call, error);
    }
    return status;
}

static const Verb verbs[] = {
    {"save", "SANDBOX [NAME]", 1, 2, "force", save},
    {"restore", "SANDBOX [NAME]", 1, 2, "force workspace", restore},
    {"ls", "SANDBOX", 1, 1, "", list},
    {"rm", "SANDBOX NAME...", 2, G_MAXUINT, "force", remove_snapshots},
    {0},
};

static int snapshot(Call *call)
{
    int status = EXIT_OK;
    const Verb *verb = find_verb(call, &status);
    if (!verb)
        return status;
    g_autoptr(SbxError) error = NULL;
    g_autoptr(SbxSandbox) sandbox = sbx_sandbox_open(call->client, operand(call, 1), &error);
    return sandbox ? verb->run(call, sandbox) : failure(call, error);
}

static int fork_sandbox(Call *call)
{
    g_autoptr(SbxError) error = NULL;
    g_autoptr(SbxSandbox) parent = sbx_sandbox_open(call->client, operand(call, 0), &error);
    g_autoptr(SbxSandbox) child =
        parent ? sbx_sandbox_fork(parent, operand(call, 1), option_value(call, "snapshot"),
                                  call->cancel, &error)
               : NULL;
    g_autoptr(JsonNode) details = child ? take_json(sbx_sandbox_describe(child, &error)) : NULL;
    if (!details)
        return failure(call, error);
    say("forked its disks; both have the same shared paths, such as the workspace, and running "
        "processes are not part of it");
    return print_outcome(call, details, "name");
}

static const Option snapshot_options[] = {
    {"force", 'f', NULL, "Replace a snapshot of that name; or restore though commands run"},
    {"workspace", 0, NULL, "With restore: also take back its changes to the workspace since then"},
    {0},
};

static const Option fork_options[] = {
    {"snapshot", 0, "NAME", "Fork that snapshot (default: the disks as they are now)"},
    {0},
};

const Command snapshot_command = {
    .name = "snapshot",
    .operands = "VERB",
    .summary = "Save a VM's disks, and go back to them",
    .verb_help = "  save SANDBOX [NAME]     Save them, even while it runs\n"
                 "  restore SANDBOX [NAME]  Go back to that snapshot, or to the newest\n"
                 "  ls SANDBOX              List its snapshots\n"
                 "  rm SANDBOX NAME...      Delete them\n",
    .example = "sbx snapshot save box before-upgrade",
    .options = (const Option *const[]){snapshot_options, format_options, NULL},
    .min_operands = 1,
    .max_operands = G_MAXUINT,
    .verbs = verbs,
    .run = snapshot,
};

const Command fork_command = {
    .name = "fork",
    .operands = "SANDBOX NEW",
    .summary = "Make a new VM from another's disks",
    .example = "sbx fork box second-try",
    .options = (const Option *const[]){fork_options, format_options, NULL},
    .min_operands = 2,
    .max_operands = 2,
    .run = fork_sandbox,
};

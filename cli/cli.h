/* sbx: each command parses, calls the public API, and prints. */
#pragma once

#include <json-glib/json-glib.h>
#include <sandbox/sandbox.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxError, sbx_error_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxClient, sbx_client_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxPolicy, sbx_policy_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxKits, sbx_kits_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxSpec, sbx_spec_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxSandbox, sbx_sandbox_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxCommand, sbx_command_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxProcess, sbx_process_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxSubscription, sbx_subscription_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxSelection, sbx_selection_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxChanges, sbx_changes_free)

enum {
    EXIT_OK = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    /* Commands that pass on another command's status exit with these. */
    EXIT_TIMED_OUT = 124,
    EXIT_OWN_FAILURE = 125,
    EXIT_NOT_EXECUTABLE = 126,
    EXIT_NOT_FOUND = 127,
};

typedef struct {
    const char *name;
    char letter;       /* or 0 */
    const char *value; /* its name in the help; NULL for a switch */
    const char *help;
    const char *choices; /* "a|b", for completion; or NULL */
    const char *heading; /* In the help, a new group begins here. */
} Option;

typedef struct Call Call;

typedef struct {
    const char *words; /* NULL ends a table */
    const char *operands;
    guint least; /* operands after the words */
    guint most;
    const char *options; /* beyond those that all take */
    int (*run)(const Call *call, SbxSandbox *scope);
} Verb;

typedef struct {
    const char *name;
    const char *alias;
    const char *operands;
    const char *heading; /* In the overview, a new group begins here. */
    const char *summary;
    const Verb *verbs; /* or NULL */
    const char *verb_help;
    const char *example;
    const Option *const *options; /* groups; each ends with a NULL name, and the list with NULL */
    guint min_operands;
    guint max_operands;
    /* It runs a command, whose status it returns. What follows "--", or the last operand if
     * `operands_end_options` is set, is that command. */
    gboolean runs_command;
    gboolean operands_end_options;
    int (*run)(Call *call);
} Command;

typedef struct {
    const Option *option;
    const char *value;
} GivenOption;

struct Call {
    const Command *command;
    GArray *options;     /* of GivenOption, in order */
    GPtrArray *operands; /* ends with NULL */
    const char *const *rest;
    SbxClient *client;
    SbxCancel *cancel;
};

extern const Command run_command, create_command, exec_command, wrap_command;
extern const Command diff_command, history_command, undo_command, redo_command;
extern const Command apply_command, discard_command;
extern const Command ls_command, inspect_command, stats_command, tui_command;
extern const Command start_command, stop_command, rm_command, prune_command;
extern const Command policy_command, verify_command, settings_command;
extern const Command audit_command, events_command, proxy_command, secret_command;
extern const Command kit_command, template_command, volume_command, df_command;
extern const Command prepare_command, diagnose_command, completion_command, version_command;
extern const Command jobs_command, logs_command, wait_command, attach_command, kill_command;
extern const Command cp_command, mount_command, umount_command, ports_command;
extern const Command agents_command, skills_command, mcp_command, setup_command;
extern const Command snapshot_command, fork_command, pool_command;

/* The commands are in the order of the help, and the list ends with NULL. */
extern const Command *const all_commands[];
const Command *find_command(const char *name);

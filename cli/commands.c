/* The table of all commands. */
#include "cli.h"

const Command *const all_commands[] = {
    &run_command,      &create_command,   &exec_command,       &wrap_command,     &diff_command,
    &history_command,  &undo_command,     &redo_command,       &apply_command,    &discard_command,
    &ls_command,       &inspect_command,  &stats_command,      &tui_command,      &start_command,
    &stop_command,     &rm_command,       &prune_command,      &jobs_command,     &logs_command,
    &wait_command,     &attach_command,   &kill_command,       &cp_command,       &mount_command,
    &umount_command,   &ports_command,    &snapshot_command,   &fork_command,     &pool_command,
    &policy_command,   &secret_command,   &audit_command,      &events_command,   &proxy_command,
    &verify_command,   &agents_command,   &skills_command,     &mcp_command,      &kit_command,
    &template_command, &volume_command,   &df_command,         &settings_command, &setup_command,
    &prepare_command,  &diagnose_command, &completion_command, &version_command,  NULL,
};

const Command *find_command(const char *name)
{
    for (const Command *const *command = all_commands; *command; command++)
        if (g_str_equal((*command)->name, name) || g_strcmp0((*command)->alias, name) == 0)
            return *command;
    return NULL;
}

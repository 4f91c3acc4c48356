/* What to run in a sandbox. */
#ifndef SANDBOX_COMMAND_H
#define SANDBOX_COMMAND_H

#include <sandbox/base.h>

#ifdef __cplusplus
extern "C" {
#endif

/* May be run any number of times, in any sandbox. One thread at a time may change it. */
typedef struct SbxCommand SbxCommand;

/* `argv` ends with NULL and may hold any bytes. No shell reads it; argv[0] is looked up on the
 * sandbox's PATH. */
/* Free with sbx_command_free(). Fails with NULL. Any thread. */
SbxCommand *sbx_command_new(const char *const *argv, SbxError **error);

/* The sandbox's agent. `args` may be NULL. If the first begins with '-' they are added to the
 * agent's own; otherwise they replace the agent's command. */
/* Free with sbx_command_free(). Cannot fail. Any thread. */
SbxCommand *sbx_command_new_agent(const char *const *args);

/* Values never change. */
typedef enum {
    SBX_SESSION_PROMPT = 1,
    SBX_SESSION_RESUME = 2, /* the session `id`; on a terminal, NULL offers a choice */
    SBX_SESSION_CONTINUE = 3,
    SBX_SESSION_LIST = 4
} SbxSessionVerb;

/* The agent, with the arguments that its kit declares for that. A command with a terminal takes the
 * interactive ones. `prompt` and `id` may be NULL where the verb needs none. */
/* Free with sbx_command_free(). Fails with NULL. Any thread. */
SbxCommand *sbx_command_new_session(SbxSessionVerb verb, const char *prompt, const char *id,
                                    SbxError **error);

/* Frees its argument, which may be NULL. Cannot fail. After all other calls on it. */
void sbx_command_free(SbxCommand *command);

/* As sbx_spec_set_env(), for this command alone. */
/* Keeps no argument. Fails with false. One thread per object. */
bool sbx_command_set_env(SbxCommand *command, const char *name, const char *value,
                         SbxError **error);

/* As sbx_spec_read_env_file(), for this command alone. */
/* Keeps no argument. Fails with false. One thread per object. */
bool sbx_command_read_env_file(SbxCommand *command, const char *path, SbxError **error);

/* A folder inside. A relative one starts at the workspace, which is also the default. */
/* Keeps no argument. Fails with false. One thread per object. */
bool sbx_command_set_workdir(SbxCommand *command, const char *path, SbxError **error);

/* "USER[:GROUP]", by name or number. The default is the image's user. For VMs only. */
/* Keeps no argument. Fails with false. One thread per object. */
bool sbx_command_set_user(SbxCommand *command, const char *user, SbxError **error);

/* Sends standard error to standard output, in the order in which they are written. */
/* Keeps no argument. Cannot fail. One thread per object. */
void sbx_command_merge_output(SbxCommand *command);

/* Gives the command a terminal. All its output then arrives as standard output. */
/* Keeps no argument. Cannot fail. One thread per object. */
void sbx_command_set_terminal(SbxCommand *command, uint16_t rows, uint16_t columns);

/* Lets Ctrl-Z on its terminal stop the command, which otherwise ignores that key. Its process then
 * gives SBX_EVENT_SUSPENDED, and goes on at SIGCONT. A job is never suspended. Since 0.2. */
/* Keeps no argument. Cannot fail. One thread per object. */
void sbx_command_allow_suspend(SbxCommand *command);

#ifdef __cplusplus
}
#endif

#endif

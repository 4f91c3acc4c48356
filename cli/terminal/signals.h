/* One thread takes every signal. It passes them to the command, if one runs, and otherwise cancels
 * the call in progress. */
#pragma once

#include "cli.h"

void signals_start(SbxCancel *cancel);

/* NULL stops the passing on. With a `terminal`, changes of its size are passed on too. */
void signals_pass_to(SbxProcess *process, int terminal);

/* While a question or a stream waits, there is no call to cancel, and a signal ends the program. */
void signals_set_prompting(gboolean prompting);

/* The signal that cancelled. */
int signals_get_interruption(void);

/* The command has been stopped by SIGTSTP on its own terminal. */
void signals_take_suspension(void);

/* If the user's interrupt is what ended the work, sbx dies of SIGINT here. A shell takes any other
 * end to mean that the interrupt was dealt with, and goes on with its script. */
void signals_end_if_interrupted(int status);

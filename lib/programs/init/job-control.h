/* Lets Ctrl-Z suspend a command, although no shell is its parent. */
#pragma once

/* For the leader of a session, before it becomes a command: lets SIGTSTP stop its process group. */
void sbx_job_control_enable(void);

/* Tells a command's client what the command has changed. */
#pragma once

#include "ipc/link.h"

/* `summary` is the keeper's answer to "end-run". */
void sbx_summary_send(SbxLink *client, SbxMessage *summary);

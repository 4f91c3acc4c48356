/* A ping every few seconds shows that the guest lives, and keeps its clock right. */
#pragma once

#include "ipc/message.h"

void sbx_heartbeat_start(void);

/* Pings now, unless a ping is already on its way. */
void sbx_heartbeat_ping(void);

void sbx_heartbeat_take_pong(SbxMessage *pong);

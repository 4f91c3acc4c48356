/* The guest's name, its resolver and the CAs that it trusts. */
#pragma once

#include "ipc/message.h"

/* On a disk that another sandbox has used, as a fork's is, it first takes out what was that one's.
 */
void sbx_identity_apply(SbxMessage *settings);

/* Renews the identity on the Docker disk, once that is mounted. */
void sbx_identity_finish(void);

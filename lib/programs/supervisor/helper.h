/* The supervisor's side of its helper programs. */
#pragma once

#include <glib.h>

#include "ipc/link.h"

/* The program gets the sandbox's name and the paths as arguments, and the link as its
 * standard input, at whose end it must exit. NULL, after logging why, if it cannot start. */
SbxLink *sbx_supervisor_start_helper(const char *name, const SbxLinkHandlers *handlers, void *data);

/* Sends sbx-vmm a request that has a text for each disk. */
void sbx_vm_ask(const char *type, const GPtrArray *texts);

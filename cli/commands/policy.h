/* The verbs of `sbx policy`. Each gets the sandbox that the call names, or NULL. */
#pragma once

#include "cli.h"

int policy_check_command(const Call *call, SbxSandbox *scope);
int policy_check_network(const Call *call, SbxSandbox *scope);

int policy_ls(const Call *call, SbxSandbox *scope);
int policy_inspect(const Call *call, SbxSandbox *scope);
int policy_log(const Call *call, SbxSandbox *scope);

int policy_approval_ls(const Call *call, SbxSandbox *scope);
int policy_approval_inspect(const Call *call, SbxSandbox *scope);
int policy_approval_respond(const Call *call, SbxSandbox *scope);

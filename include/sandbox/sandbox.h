/* libsandbox: run commands in a sandbox whose files and network are controlled from outside.
 *
 * This header includes all the others.
 *
 * Names. sbx_OBJECT_VERB() is a method of that object, and sbx_THINGS_VERB() acts on a collection.
 * `get` is at hand and cannot fail; `describe` and `list` return JSON.
 *
 * Contracts. The last comment above each function states ownership, failure and threads.
 *
 * Ownership. Arguments are copied, unless a contract says otherwise. A borrowed result lasts as
 * long as its object. An object keeps alive what it was made from, so they may be freed in any
 * order. A handler's `destroy` runs once no call of it is left, on the thread that lets go last.
 *
 * Errors. `error` comes last, and may be NULL. It is set only on failure, without a look at what it
 * held, and the caller frees it. The object that a function acts on must not be NULL. Any other bad
 * argument is SBX_ERROR_INVALID; base.h has the other codes.
 *
 * Threads. "Any thread" allows many at once, while none changes a const argument. "One thread per
 * object" allows one such call at a time, beside those for any thread. The dispatching thread is
 * the one that calls sbx_client_dispatch().
 *
 * Text. Strings are UTF-8. So must a path be, if it is to be stored or shown.
 *
 * Waiting. A function that can block takes an `SbxCancel *`, which may be NULL. Freeing a proxy or
 * an ephemeral sandbox waits for its end; remove the sandbox first to hear of a failure.
 *
 * Forks. A child must not use its parent's objects. Until it execs or ends, it keeps the parent's
 * ephemeral sandboxes alive.
 *
 * The host program. The library starts no thread, installs no signal handler, never exits, prints
 * only if SBX_DEBUG asks for a trace, and leaves the caller's main loop alone.
 *
 * Everything here exists since version 0.1, unless it says otherwise. */
#ifndef SANDBOX_SANDBOX_H
#define SANDBOX_SANDBOX_H

#include <sandbox/agent.h>
#include <sandbox/audit.h>
#include <sandbox/base.h>
#include <sandbox/cancel.h>
#include <sandbox/client.h>
#include <sandbox/command.h>
#include <sandbox/event.h>
#include <sandbox/history.h>
#include <sandbox/image.h>
#include <sandbox/job.h>
#include <sandbox/kit.h>
#include <sandbox/lifecycle.h>
#include <sandbox/mcp.h>
#include <sandbox/network.h>
#include <sandbox/policy.h>
#include <sandbox/pool.h>
#include <sandbox/port.h>
#include <sandbox/process.h>
#include <sandbox/proxy.h>
#include <sandbox/secret.h>
#include <sandbox/snapshot.h>
#include <sandbox/spec.h>
#include <sandbox/workspace.h>

#endif

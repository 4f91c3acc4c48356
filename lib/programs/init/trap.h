/* A thread of init that answers some system calls in the kernel's place, for init and for all that
 * it starts. The main thread forks while init's other threads run, so they use no lock of GLib's.
 */
#pragma once

#include <glib.h>
#include <linux/filter.h>
#include <linux/seccomp.h>

typedef void (*SbxTrapFunc)(const struct seccomp_notif *call);

/* Installs the filter, and returns its listener or sets errno. */
int sbx_trap_install(struct sock_fprog filter);

/* `serve` gets each call for which the filter returns SECCOMP_RET_USER_NOTIF. Threads that exist
 * already stay outside the filter. It sets errno on failure. */
gboolean sbx_trap_start(struct sock_fprog filter, SbxTrapFunc serve);

void sbx_trap_answer(guint64 id, int error_number);
/* Lets the kernel make the call after all. */
void sbx_trap_pass(guint64 id);

/* Fills `text` with the start of a thread's file in /proc, or leaves it empty. */
void sbx_thread_read_file(pid_t thread, const char *name, char *text, gsize size);
/* Starts a detached thread. Returns 0 or an errno value. */
int sbx_thread_start(void *(*work)(void *), void *data);

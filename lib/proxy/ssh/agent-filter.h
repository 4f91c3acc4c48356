/* Which requests to an SSH agent may pass. No I/O. */
#pragma once

#include <glib.h>

/* Part of a message, read from its start. After a read past its end, all is empty. */
typedef struct {
    const guint8 *data;
    gsize size;
    gboolean is_broken;
} SbxSshBytes;

SbxSshBytes sbx_ssh_take(SbxSshBytes *from, gsize size);
SbxSshBytes sbx_ssh_take_string(SbxSshBytes *from);
gboolean sbx_ssh_is(SbxSshBytes bytes, const char *text);

/* This is in host-key.c. It knows Ed25519, ECDSA and RSA with SHA-2, but not certificates. */
gboolean sbx_ssh_verify(SbxSshBytes key, SbxSshBytes signature, SbxSshBytes data);
/* Whether the text of known_hosts files has that key for HOST or HOST:PORT, and does not revoke it.
 */
gboolean sbx_ssh_is_known(const char *known_hosts, const char *host, SbxSshBytes key);

typedef struct {
    const GPtrArray *logins; /* [USER@]HOST[:PORT] */
    const GPtrArray *namespaces;
    const char *known_hosts;
    gboolean are_default; /* nobody named them, and the logins are what the network rules allow */
    gboolean is_open;     /* any signature is made */
} SbxSshBounds;

/* The server that a connection to the agent has been shown to be for. */
typedef struct {
    GBytes *host_key;
    GBytes *session;
} SbxSshBinding;
void sbx_ssh_binding_clear(SbxSshBinding *binding);

/* What does not apply, or is not known, is NULL. */
typedef struct {
    const char *request; /* "list", "bind", "login", "sign" or "other" */
    const char *refusal;
    char *key; /* fingerprints */
    char *host_key;
    char *host;
    char *user;
    char *name_space;
} SbxSshVerdict;
void sbx_ssh_verdict_clear(SbxSshVerdict *verdict);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SbxSshVerdict, sbx_ssh_verdict_clear)

/* `message` is without its length. */
SbxSshVerdict sbx_ssh_judge(const SbxSshBounds *bounds, SbxSshBinding *binding,
                            SbxSshBytes message);

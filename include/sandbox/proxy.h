/* The proxy alone, for programs that run in no sandbox of ours. Nothing forces them to use it. */
#ifndef SANDBOX_PROXY_H
#define SANDBOX_PROXY_H

#include <sandbox/lifecycle.h>

#ifdef __cplusplus
extern "C" {
#endif

/* It runs in a helper program, and takes HTTP, CONNECT and SOCKS5. It serves this user's programs,
 * and other clients only with its token. It is listed among the sandboxes, with the isolation
 * "proxy": open it by name to change its rules. Any thread may use it. */
typedef struct SbxProxy SbxProxy;

/* `listen` is ADDRESS:PORT, where port 0 takes a free one; NULL means 127.0.0.1:3128. Of the spec's
 * setters, those for the name, the network, masked variables and the SSH agent count. */
/* Free with sbx_spec_free(). Fails with NULL. Any thread. */
SbxSpec *sbx_spec_new_proxy(const char *listen, SbxError **error);

/* Returns once it serves. It ends when it is freed or the program ends, however that ends. */
/* Free with sbx_proxy_free(). Fails with NULL. Any thread. */
SbxProxy *sbx_proxy_start(SbxClient *client, const SbxSpec *spec, SbxCancel *cancel,
                          SbxError **error);

/* Ends it, and waits for that. */
/* Frees its argument, which may be NULL. Cannot fail. After all other calls on it. */
void sbx_proxy_free(SbxProxy *proxy);

/* Its name among the sandboxes. */
/* The result is borrowed. Cannot fail. Any thread. */
const char *sbx_proxy_get_name(const SbxProxy *proxy);

/* ADDRESS:PORT, with the real port. */
/* The result is borrowed. Cannot fail. Any thread. */
const char *sbx_proxy_get_address(const SbxProxy *proxy);

/* Fails with SBX_ERROR_STOPPED when the proxy ends, or as `cancel` says. One thread at a time. */
/* Keeps no argument. Fails with false. One thread per object. */
bool sbx_proxy_wait(SbxProxy *proxy, SbxCancel *cancel, SbxError **error);

/* The certificate, as PEM, that clients must trust where TLS is opened. It lasts across runs. */
/* Free with sbx_free(). Fails with NULL. Any thread. */
char *sbx_client_read_proxy_ca(SbxClient *client, SbxError **error);

/* The password that the proxy at `address`, or for NULL the one that runs, asks of clients that are
 * another user's or on another machine. Each run has a new one. Since 0.2. */
/* Free with sbx_free(). Fails with NULL. Any thread. */
char *sbx_client_read_proxy_token(SbxClient *client, const char *address, SbxError **error);

/* A JSON object of the variables that lead a client to the proxy at `address`; NULL means the
 * one that runs, or else the default. They include its secrets' stand-ins, and its token unless it
 * listens on loopback. It writes the file of roots that they name. */
/* Free with sbx_free(). Fails with NULL. Any thread. */
char *sbx_client_describe_proxy_env(SbxClient *client, const char *address, SbxError **error);

#ifdef __cplusplus
}
#endif

#endif

/* The version, errors, and helpers for text that users type. */
#ifndef SANDBOX_BASE_H
#define SANDBOX_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The version of these headers. */
#define SBX_VERSION_MAJOR 0
#define SBX_VERSION_MINOR 2
#define SBX_VERSION_PATCH 0
#define SBX_VERSION_AT_LEAST(major, minor)                                                         \
    (SBX_VERSION_MAJOR > (major) || (SBX_VERSION_MAJOR == (major) && SBX_VERSION_MINOR >= (minor)))

/* The version of the library that was loaded, such as "0.2.0". */
/* The result is borrowed. Cannot fail. Any thread. */
const char *sbx_version(void);

/* Frees a string that the library returned. */
/* Frees its argument, which may be NULL. Cannot fail. After all other calls on it. */
void sbx_free(void *memory);

/* Called exactly once when the library is done with a callback's user data. */
typedef void (*SbxDestroyFunc)(void *user_data);

/* Values never change. Later versions add codes: treat an unknown one as SBX_ERROR_FAILED. */
typedef enum {
    SBX_ERROR_FAILED = 1,
    SBX_ERROR_INVALID = 2,            /* a bad argument, setting or file */
    SBX_ERROR_NOT_FOUND = 3,          /* no such sandbox, rule or setting */
    SBX_ERROR_EXISTS = 4,             /* the name is taken */
    SBX_ERROR_IN_USE = 5,             /* the sandbox is running a command */
    SBX_ERROR_TIMEOUT = 6,            /* a deadline passed */
    SBX_ERROR_CANCELLED = 7,          /* the cancel handle was triggered */
    SBX_ERROR_HOST = 8,               /* the host lacks something: see sbx_client_diagnose() */
    SBX_ERROR_BOOT = 9,               /* the VM did not come up */
    SBX_ERROR_STOPPED = 10,           /* the sandbox stopped during the call */
    SBX_ERROR_COMMAND_NOT_FOUND = 11, /* a shell's 127 */
    SBX_ERROR_NOT_EXECUTABLE = 12,    /* a shell's 126 */
    SBX_ERROR_NO_SPACE = 13,          /* the host's disk is full */
    SBX_ERROR_VERSION = 14,           /* a file or a supervisor is from a newer release */
    SBX_ERROR_PROTOCOL = 15,          /* the other side broke the protocol */
    SBX_ERROR_CLOSED = 16,            /* the process no longer reads its input */
    SBX_ERROR_LIMIT = 17,             /* a stated limit was reached */
    SBX_ERROR_REFUSED = 18            /* a kit requires what cannot be given, or lacks consent */
} SbxErrorCode;

/* Immutable, so any thread may read one. */
typedef struct SbxError SbxError;

/* What kind of failure it is. */
/* Keeps no argument. Cannot fail. Any thread. */
SbxErrorCode sbx_error_get_code(const SbxError *error);

/* The first line names the cause. Further lines, if any, quote a log. Control characters are
 * escaped, so the text is safe to print. */
/* The result is borrowed. Cannot fail. Any thread. */
const char *sbx_error_get_message(const SbxError *error);

/* Frees its argument, which may be NULL. Cannot fail. After all other calls on it. */
void sbx_error_free(SbxError *error);

/* Reads a size such as "512m", "4g" or "1.5GiB". Units are powers of 1024, and one is required. */
/* Keeps no argument. Fails with false. Any thread. */
bool sbx_parse_size_mib(const char *text, uint64_t *mib, SbxError **error);

/* Reads a duration such as "500ms", "90s", "1h30m" or "7d". A bare number is seconds. */
/* Keeps no argument. Fails with false. Any thread. */
bool sbx_parse_duration_ms(const char *text, uint64_t *ms, SbxError **error);

/* A copy of `text` that is safe for a terminal: control characters, direction overrides and
 * invalid UTF-8 are written as escapes. */
/* Free with sbx_free(). Cannot fail. Any thread. */
char *sbx_escape(const char *text);

/* Gets one line of the debug trace, which is escaped and holds no secret. It runs on whichever
 * thread is in the library, and must not call the library. The lines may change between releases.
 */
typedef void (*SbxLogFunc)(const char *line, void *user_data);

/* Turns the debug trace on for the whole process, or with NULL, off. Without a handler, the trace
 * goes to standard error if the variable SBX_DEBUG is set. Since 0.2. */
/* Keeps `user_data` until it calls `destroy`. Cannot fail. Any thread. */
void sbx_set_log_handler(SbxLogFunc handler, void *user_data, SbxDestroyFunc destroy);

#ifdef __cplusplus
}
#endif

#endif

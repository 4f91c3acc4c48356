/* Errors are GErrors inside the library, with SbxErrorCode as their code. */
#pragma once

#include <glib.h>
#include <sandbox/base.h>

#define SBX_ERROR_DOMAIN g_quark_from_static_string("libsandbox")

/* These escape and shorten the formatted text, so it may quote users and guests. */
void sbx_error_set(GError **error, SbxErrorCode code, const char *format, ...) G_GNUC_PRINTF(3, 4);
void sbx_error_set_errno(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
void sbx_error_add_prefix(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* These set the error too, and are expressions whose value is FALSE, for `return sbx_fail(...)`. */
#define sbx_fail(...) (sbx_error_set(__VA_ARGS__), FALSE)
#define sbx_fail_errno(...) (sbx_error_set_errno(__VA_ARGS__), FALSE)
#define sbx_fail_prefix(...) (sbx_error_add_prefix(__VA_ARGS__), FALSE)

/* Quotes the last lines of `log` below the message. */
void sbx_error_add_log(GError **error, const char *title, const char *log);

gboolean sbx_error_is(const GError *error, SbxErrorCode code);

/* Guards for the arguments of public functions. */
gboolean sbx_check_given(const void *argument, const char *what, GError **error);
gboolean sbx_check_flags(guint32 flags, guint32 known, GError **error);

typedef struct {
    SbxError **out;
    GError *error;
} SbxErrorScope;

void sbx_error_scope_end(SbxErrorScope *scope);

/* Opens a public function: declares `error`, which reaches `out` when the function returns. */
#define SBX_ERROR_SCOPE(out)                                                                       \
    __attribute__((cleanup(sbx_error_scope_end))) SbxErrorScope error_scope = {(out), NULL};       \
    GError **error = &error_scope.error

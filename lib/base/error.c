#include "base/error.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"

enum {
    MESSAGE_MAX = 1200,
    LOG_LINES = 15,
    LOG_LINE_MAX = 400,
};

struct SbxError {
    SbxErrorCode code;
    char *message;
};

G_GNUC_PRINTF(1, 0) static char *format_line(const char *format, va_list arguments)
{
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    return sbx_text_line(text, MESSAGE_MAX);
}

void sbx_error_set(GError **error, SbxErrorCode code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = format_line(format, arguments);
    va_end(arguments);
    g_set_error_literal(error, SBX_ERROR_DOMAIN, (int)code, message);
}

void sbx_error_set_errno(GError **error, const char *format, ...)
{
    int number = errno;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = format_line(format, arguments);
    va_end(arguments);
    int code = number == ENOSPC || number == EDQUOT ? SBX_ERROR_NO_SPACE : SBX_ERROR_FAILED;
    g_set_error(error, SBX_ERROR_DOMAIN, code, "%s: %s", message, strerrordesc_np(number));
    errno = number;
}

void sbx_error_add_prefix(GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *prefix = format_line(format, arguments);
    va_end(arguments);
    g_prefix_error(error, "%s: ", prefix);
}

void sbx_error_add_log(GError **error, const char *title, const char *log)
{
    if (!error || !*error)
        return;
    g_auto(GStrv) lines = g_strsplit_set(log, "\r\n", -1);
    g_autoptr(GString) tail = g_string_new(NULL);
    guint kept = 0;
    for (guint i = g_strv_length(lines); i-- > 0 && kept < LOG_LINES;) {
        if (!*g_strchomp(lines[i]))
            continue;
        g_autofree char *line = sbx_text_line(lines[i], LOG_LINE_MAX);
        g_string_prepend(tail, line);
        g_string_prepend(tail, "\n  ");
        kept++;
    }
    if (kept == 0)
        return;
    g_autofree char *head = (*error)->message;
    (*error)->message = g_strdup_printf("%s\n%s:%s", head, title, tail->str);
}

gboolean sbx_error_is(const GError *error, SbxErrorCode code)
{
    return g_error_matches(error, SBX_ERROR_DOMAIN, (int)code);
}

gboolean sbx_check_given(const void *argument, const char *what, GError **error)
{
    return argument || sbx_fail(error, SBX_ERROR_INVALID, "%s is NULL", what);
}

gboolean sbx_check_flags(guint32 flags, guint32 known, GError **error)
{
    return !(flags & ~known) ||
           sbx_fail(error, SBX_ERROR_INVALID, "unknown flags 0x%x", flags & ~known);
}

void sbx_error_scope_end(SbxErrorScope *scope)
{
    g_autoptr(GError) error = scope->error;
    if (!error || !scope->out)
        return;
    gboolean ours = error->domain == SBX_ERROR_DOMAIN;
    *scope->out = g_new(SbxError, 1);
    (*scope->out)->code = ours ? (SbxErrorCode)error->code : SBX_ERROR_FAILED;
    (*scope->out)->message = ours ? g_strdup(error->message) : sbx_escape(error->message);
}

SbxErrorCode sbx_error_get_code(const SbxError *error)
{
    return error->code;
}

const char *sbx_error_get_message(const SbxError *error)
{
    return error->message;
}

void sbx_error_free(SbxError *error)
{
    if (error)
        g_free(error->message);
    g_free(error);
}

#include <sandbox/base.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "base/trace.h"

enum {
    LINE_MAX_BYTES = 1000
};

/* A handler is counted, so that it can be replaced while another thread is in it. */
typedef struct {
    SbxLogFunc function;
    void *user_data;
    SbxDestroyFunc destroy;
} Handler;

static GMutex lock;
static Handler *current;

static void clear_handler(void *data)
{
    const Handler *handler = data;
    if (handler->destroy)
        handler->destroy(handler->user_data);
}

void sbx_set_log_handler(SbxLogFunc function, void *user_data, SbxDestroyFunc destroy)
{
    Handler given = {.function = function, .user_data = user_data, .destroy = destroy};
    Handler *next = function ? g_atomic_rc_box_dup(sizeof given, &given) : NULL;
    g_mutex_lock(&lock);
    Handler *previous = current;
    g_atomic_pointer_set(&current, next);
    g_mutex_unlock(&lock);
    if (previous)
        g_atomic_rc_box_release_full(previous, clear_handler);
    if (!function)
        clear_handler(&given);
}

static gboolean is_asked_for(void)
{
    const char *value = g_getenv("SBX_DEBUG");
    return value && *value && !sbx_text_is_one_of(value, "0 false no off");
}

gboolean sbx_trace_is_on(void)
{
    return g_atomic_pointer_get(&current) || is_asked_for();
}

static void print(const char *line)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    g_autofree char *time = g_date_time_format(now, "%T");
    /* The terminal may be raw. */
    g_autofree char *text =
        g_strdup_printf("sbx: debug %s.%03d %s%s\n", time, g_date_time_get_microsecond(now) / 1000,
                        line, isatty(STDERR_FILENO) ? "\r" : "");
    sbx_fd_write_all(STDERR_FILENO, text, strlen(text));
}

void sbx_trace(const char *format, ...)
{
    if (!sbx_trace_is_on())
        return;
    /* A caller may trace between a failed call and its look at errno. */
    int saved = errno;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *line = sbx_text_line(text, LINE_MAX_BYTES);

    g_mutex_lock(&lock);
    Handler *handler = current ? g_atomic_rc_box_acquire(current) : NULL;
    g_mutex_unlock(&lock);
    if (handler) {
        handler->function(line, handler->user_data);
        g_atomic_rc_box_release_full(handler, clear_handler);
    } else if (is_asked_for()) {
        print(line);
    }
    errno = saved;
}

#include "client/event.h"

struct SbxHandler {
    SbxEventFunc function;
    void *user_data;
    SbxDestroyFunc destroy;
};

SbxHandler *sbx_handler_new(SbxEventFunc function, void *user_data, SbxDestroyFunc destroy)
{
    SbxHandler *handler = g_atomic_rc_box_new(SbxHandler);
    *handler = (SbxHandler){function, user_data, destroy};
    return handler;
}

SbxHandler *sbx_handler_ref(SbxHandler *handler)
{
    return handler ? g_atomic_rc_box_acquire(handler) : NULL;
}

static void clear_handler(void *data)
{
    SbxHandler *handler = data;
    if (handler->destroy)
        handler->destroy(handler->user_data);
}

void sbx_handler_unref(SbxHandler *handler)
{
    g_atomic_rc_box_release_full(handler, clear_handler);
}

/* An event is one line, but may quote an error that ends in a log. */
static char *dup_as_line(const char *text)
{
    g_autoptr(GRegex) breaks =
        text && strstr(text, ":\n  ") ? g_regex_new("\n *", G_REGEX_RAW, 0, NULL) : NULL;
    g_autofree char *joined =
        breaks ? g_regex_replace_literal(breaks, text, -1, 0, " | ", 0, NULL) : NULL;
    return sbx_escape(joined ? joined : text);
}

void sbx_handler_call(SbxHandler *handler, SbxEvent event)
{
    if (!handler || !handler->function)
        return;
    g_autofree char *message = dup_as_line(event.message);
    event.message = message;
    handler->function(&event, handler->user_data);
}

SbxEventKind sbx_event_get_kind(const SbxEvent *event)
{
    return event->kind;
}

const char *sbx_event_get_message(const SbxEvent *event)
{
    return event->message;
}

const char *sbx_event_get_field(const SbxEvent *event, const char *name)
{
    if (g_strcmp0(name, "sandbox") == 0)
        return event->sandbox;
    if (name && sbx_json_get_string(event->record, name))
        return sbx_json_get_string(event->record, name);
    const char *const fields[][2] = {
        {"id", event->id},           {"task", event->task},
        {"percent", event->percent}, {"path", event->path},
        {"run", event->run},         {"files", event->files},
        {"held", event->held},       {"destination", event->destination}};
    for (gsize i = 0; i < G_N_ELEMENTS(fields); i++)
        if (g_strcmp0(name, fields[i][0]) == 0)
            return fields[i][1];
    return NULL;
}

const void *sbx_event_get_data(const SbxEvent *event, size_t *size)
{
    if (size)
        *size = event->size;
    return event->data;
}

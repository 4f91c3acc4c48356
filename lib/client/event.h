/* Events, and the handlers that callers set for them. */
#pragma once

#include <sandbox/event.h>

#include "config/json.h"

/* Lives on the stack of whoever emits it. */
struct SbxEvent {
    SbxEventKind kind;
    const char *message;
    const char *sandbox;
    const char *task;
    const char *percent;
    const char *destination;
    const char *path;
    const char *id;
    const char *run;
    const char *files;
    const char *held;
    JsonObject *record; /* of the audit; it has the other fields */
    const void *data;
    gsize size;
};

/* A callback with its user data. It is counted, so it can be replaced while it runs. */
typedef struct SbxHandler SbxHandler;

SbxHandler *sbx_handler_new(SbxEventFunc function, void *user_data, SbxDestroyFunc destroy);
SbxHandler *sbx_handler_ref(SbxHandler *handler);
void sbx_handler_unref(SbxHandler *handler);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxHandler, sbx_handler_unref)

/* Escapes the event's message. `handler` may be NULL. */
void sbx_handler_call(SbxHandler *handler, SbxEvent event);

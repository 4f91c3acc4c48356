/* A message is a dictionary of texts and numbers. ipc/protocol.h lists the types and the keys. */
#pragma once

#include "ipc/protocol.h"
#include <glib.h>

typedef GVariantDict SbxMessage;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxMessage, g_variant_dict_unref)

SbxMessage *sbx_message_new(const char *type);

/* Checks untrusted bytes. */
SbxMessage *sbx_message_decode(const void *bytes, gsize size, GError **error);
/* Empties the message. */
GBytes *sbx_message_encode(SbxMessage *message);

SbxMessage *sbx_message_copy(SbxMessage *message);

gboolean sbx_message_is(SbxMessage *message, const char *type);

/* Text may hold any bytes but NUL. Setting NULL sets nothing. */
void sbx_message_set_text(SbxMessage *message, const char *key, const char *text);
void sbx_message_set_texts(SbxMessage *message, const char *key, const char *const *texts);
void sbx_message_set_number(SbxMessage *message, const char *key, gint64 number);

/* A missing key, or one of another type, reads as "", no texts or 0. */
const char *sbx_message_get_text(SbxMessage *message, const char *key);
char **sbx_message_dup_texts(SbxMessage *message, const char *key);
gint64 sbx_message_get_number(SbxMessage *message, const char *key);

SbxMessage *sbx_message_new_notice(const char *text);
SbxMessage *sbx_message_new_error(const GError *error);

/* Fails, with the error that it carries, if it is an error message. */
gboolean sbx_message_check(SbxMessage *message, GError **error);

/* A checked reader of untrusted bytes. They must be a copy, which their sender cannot change after
 * they were checked. */
#pragma once

#include <errno.h>
#include <glib.h>
#include <limits.h>
#include <string.h>

typedef struct {
    const guint8 *next;
    gsize left;
} SbxReader;

/* Returns NULL if fewer bytes are left. */
static inline const void *sbx_reader_take(SbxReader *reader, gsize size)
{
    if (size > reader->left)
        return NULL;
    reader->next += size;
    reader->left -= size;
    return reader->next - size;
}

static inline gboolean sbx_reader_copy(SbxReader *reader, void *into, gsize size)
{
    const void *bytes = sbx_reader_take(reader, size);
    if (bytes)
        memcpy(into, bytes, size);
    return bytes != NULL;
}

/* Takes a text that ends with a NUL. Returns 0 or an errno value. */
static inline int sbx_reader_take_text(SbxReader *reader, const char **text)
{
    *text = sbx_reader_take(reader, strnlen((const char *)reader->next, reader->left) + 1);
    return *text ? 0 : EINVAL;
}

/* Takes a name that can only mean an entry of the folder that it is looked up in. */
static inline int sbx_reader_take_name(SbxReader *reader, const char **name)
{
    if (sbx_reader_take_text(reader, name) || !**name || strchr(*name, '/') ||
        strcmp(*name, ".") == 0 || strcmp(*name, "..") == 0)
        return EINVAL;
    return strlen(*name) > NAME_MAX ? ENAMETOOLONG : 0;
}

#include "base/git-index.h"

#include "base/reader.h"

enum {
    FLAG_EXTENDED = 0x4000,
    NAME_LENGTH_MASK = 0xfff,
    SHA1_SIZE = 20,
    SHA256_SIZE = 32,
};

/* Version 4 says how much to cut off the last name, before the rest of this one. */
static gboolean take_cut(SbxReader *reader, gsize *length)
{
    guint8 byte = 0x80;
    gsize cut = G_MAXSIZE;
    while (byte & 0x80 && sbx_reader_copy(reader, &byte, 1))
        cut = (cut + 1) << 7 | (byte & 0x7f);
    if (byte & 0x80 || cut > *length)
        return FALSE;
    *length -= cut;
    return TRUE;
}

static gboolean skip_entry(SbxReader *reader, guint32 version, gsize digest_size, gsize *length)
{
    gsize before = reader->left;
    guint16 flags = 0;
    const char *name = NULL;
    if (!sbx_reader_take(reader, sizeof(SbxGitEntry) + digest_size) ||
        !sbx_reader_copy(reader, &flags, sizeof flags))
        return FALSE;
    flags = GUINT16_FROM_BE(flags);
    *length = version == 4 ? *length : 0;
    if ((flags & FLAG_EXTENDED && !sbx_reader_take(reader, sizeof flags)) ||
        (version == 4 && !take_cut(reader, length)) || sbx_reader_take_text(reader, &name))
        return FALSE;
    *length += strlen(name);
    return MIN(*length, NAME_LENGTH_MASK) == (flags & NAME_LENGTH_MASK) &&
           (version == 4 || sbx_reader_take(reader, (reader->left - before) % 8));
}

GArray *sbx_git_index_find_entries(const guint8 *bytes, gsize size, gsize digest_size)
{
    SbxReader reader = {bytes, size};
    guint32 header[3];
    if (!sbx_reader_copy(&reader, header, sizeof header) || memcmp(header, "DIRC", 4) != 0)
        return NULL;
    guint32 version = GUINT32_FROM_BE(header[1]);
    g_autoptr(GArray) offsets = g_array_new(FALSE, FALSE, sizeof(gsize));
    gsize length = 0;
    while (offsets->len < GUINT32_FROM_BE(header[2])) {
        gsize offset = size - reader.left;
        g_array_append_val(offsets, offset);
        if (!skip_entry(&reader, version, digest_size, &length))
            return NULL;
    }
    g_array_append_vals(offsets, &(gsize){size - reader.left}, 1);
    guint32 extension[2];
    while (reader.left > digest_size)
        if (!sbx_reader_copy(&reader, extension, sizeof extension) ||
            !sbx_reader_take(&reader, GUINT32_FROM_BE(extension[1])))
            return NULL;
    return version >= 2 && version <= 4 && reader.left == digest_size ? g_steal_pointer(&offsets)
                                                                      : NULL;
}

static guint64 add_to_hash(guint64 hash, const guint8 *bytes, gsize size)
{
    for (gsize i = 0; i < size; i++)
        hash = (hash ^ bytes[i]) * 0x100000001b3;
    return hash;
}

guint64 sbx_git_index_hash_staged(const guint8 *bytes, gsize size)
{
    g_autoptr(GArray) offsets = sbx_git_index_find_entries(bytes, size, SHA1_SIZE);
    if (!offsets && !(offsets = sbx_git_index_find_entries(bytes, size, SHA256_SIZE)))
        return 0;
    guint64 hash = 0xcbf29ce484222325;
    for (guint i = 0; i + 1 < offsets->len; i++) {
        const guint8 *entry = bytes + g_array_index(offsets, gsize, i);
        const guint8 *rest = entry + sizeof(SbxGitEntry);
        hash = add_to_hash(hash, entry + offsetof(SbxGitEntry, mode), sizeof(guint32));
        hash =
            add_to_hash(hash, rest, (gsize)(bytes + g_array_index(offsets, gsize, i + 1) - rest));
    }
    return hash | 1;
}

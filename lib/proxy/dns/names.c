#include "proxy/dns/names.h"

enum {
    SLOTS = 65534
};

typedef struct {
    GList age; /* its data is the entry */
    guint32 address;
    char *name;
} Entry;

struct SbxNames {
    GHashTable *by_name; /* owns the entries */
    GHashTable *by_address;
    GQueue by_age;
};

static void free_entry(void *entry)
{
    g_free(((Entry *)entry)->name);
    g_free(entry);
}

SbxNames *sbx_names_new(void)
{
    SbxNames *names = g_new0(SbxNames, 1);
    names->by_name = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_entry);
    names->by_address = g_hash_table_new(NULL, NULL);
    return names;
}

void sbx_names_free(SbxNames *names)
{
    g_hash_table_unref(names->by_address);
    g_hash_table_unref(names->by_name);
    g_free(names);
}

static Entry *touch(SbxNames *names, Entry *entry)
{
    if (entry) {
        g_queue_unlink(&names->by_age, &entry->age);
        g_queue_push_tail_link(&names->by_age, &entry->age);
    }
    return entry;
}

static guint32 free_address(SbxNames *names, const char *name)
{
    /* Similar names have neighbouring hashes, which the multiplier spreads. */
    for (guint slot = (g_str_hash(name) * 2654435761U) >> 16;; slot++) {
        guint32 address = SBX_NAMES_NETWORK + 1 + slot % SLOTS;
        if (!g_hash_table_contains(names->by_address, GUINT_TO_POINTER(address)))
            return address;
    }
}

guint32 sbx_names_assign(SbxNames *names, const char *name)
{
    Entry *entry = touch(names, g_hash_table_lookup(names->by_name, name));
    if (entry)
        return entry->address;
    if (names->by_age.length == SBX_NAMES_MAX) {
        Entry *oldest = g_queue_pop_head_link(&names->by_age)->data;
        g_hash_table_remove(names->by_address, GUINT_TO_POINTER(oldest->address));
        g_hash_table_remove(names->by_name, oldest->name);
    }
    entry = g_new(Entry, 1);
    *entry = (Entry){{.data = entry}, free_address(names, name), g_strdup(name)};
    g_hash_table_insert(names->by_name, entry->name, entry);
    g_hash_table_insert(names->by_address, GUINT_TO_POINTER(entry->address), entry);
    g_queue_push_tail_link(&names->by_age, &entry->age);
    return entry->address;
}

const char *sbx_names_find(SbxNames *names, guint32 address)
{
    Entry *entry = touch(names, g_hash_table_lookup(names->by_address, GUINT_TO_POINTER(address)));
    return entry ? entry->name : NULL;
}

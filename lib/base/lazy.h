/* Libraries that are loaded on first use. Loading them at start would be a quarter of the cost of
 * each `wrap`, which needs none of them. */
#pragma once

#include <glib.h>

typedef struct {
    const char *sonames[2]; /* the second may be NULL */
    const char *package;
    void *handle;
} SbxLazy;

extern SbxLazy sbx_libarchive;
extern SbxLazy sbx_libcurl;
extern SbxLazy sbx_gnutls;

gboolean sbx_lazy_load(SbxLazy *library, GError **error);
void *sbx_lazy_find(SbxLazy *library, const char *name, void **cache);

/* A function of a library that has been loaded. */
#define SBX_LAZY(library, name)                                                                    \
    __extension__({                                                                                \
        static void *sbx_cache;                                                                    \
        (__typeof__(&(name)))sbx_lazy_find(&(library), #name, &sbx_cache);                         \
    })

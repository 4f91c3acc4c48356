#include "base/lazy.h"

#include <dlfcn.h>

#include "base/error.h"

SbxLazy sbx_libarchive = {"libarchive.so.13", "libarchive13"};
SbxLazy sbx_libcurl = {"libcurl-gnutls.so.4", "libcurl3-gnutls"};
SbxLazy sbx_gnutls = {"libgnutls.so.30", "libgnutls30"};

gboolean sbx_lazy_load(SbxLazy *library, GError **error)
{
    if (g_atomic_pointer_get(&library->handle))
        return TRUE;
    void *handle = dlopen(library->soname, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return sbx_fail(error, SBX_ERROR_HOST, "%s; run: sudo apt-get install %s", dlerror(),
                        library->package);
    g_atomic_pointer_set(&library->handle, handle);
    return TRUE;
}

void *sbx_lazy_find(SbxLazy *library, const char *name, void **cache)
{
    if (!g_atomic_pointer_get(cache))
        g_atomic_pointer_set(cache, dlsym(g_atomic_pointer_get(&library->handle), name));
    return g_atomic_pointer_get(cache);
}

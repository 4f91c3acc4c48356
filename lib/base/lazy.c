#include "base/lazy.h"

#include <dlfcn.h>

#include "base/host.h"

SbxLazy sbx_libarchive = {{"libarchive.so.13"}, "libarchive13"};
/* Only Debian and its kin have the first name. */
SbxLazy sbx_libcurl = {{"libcurl-gnutls.so.4", "libcurl.so.4"}, "libcurl3-gnutls"};
SbxLazy sbx_gnutls = {{"libgnutls.so.30"}, "libgnutls30"};

gboolean sbx_lazy_load(SbxLazy *library, GError **error)
{
    if (g_atomic_pointer_get(&library->handle))
        return TRUE;
    void *handle = dlopen(library->sonames[0], RTLD_NOW | RTLD_LOCAL);
    if (!handle && library->sonames[1])
        handle = dlopen(library->sonames[1], RTLD_NOW | RTLD_LOCAL);
    if (!handle) {
        g_autofree char *problem = g_strdup(dlerror());
        return sbx_host_fail_missing(problem, library->package, error);
    }
    g_atomic_pointer_set(&library->handle, handle);
    return TRUE;
}

void *sbx_lazy_find(SbxLazy *library, const char *name, void **cache)
{
    if (!g_atomic_pointer_get(cache))
        g_atomic_pointer_set(cache, dlsym(g_atomic_pointer_get(&library->handle), name));
    return g_atomic_pointer_get(cache);
}

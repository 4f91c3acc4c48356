/* Replaces free() and realloc(), so that freed memory is wiped after sbx_heap_begin_wiping(). This
 * is never part of the library, which must leave its caller's allocator alone. */
#include <malloc.h>
#include <stdlib.h>

#include "secret/wipe.h"

#ifndef __has_feature
#define __has_feature(name) 0 /* NOLINT: clang's own name */
#endif

/* The sanitizer brings its own allocator. */
#if !defined(__SANITIZE_ADDRESS__) && !__has_feature(address_sanitizer)
void glibc_free(void *block) __asm__("__libc_free");
void *glibc_realloc(void *block, size_t size) __asm__("__libc_realloc");

void free(void *block)
{
    if (block && sbx_heap_is_wiping())
        explicit_bzero(block, malloc_usable_size(block));
    glibc_free(block);
}

void *realloc(void *block, size_t size)
{
    if (!block || !sbx_heap_is_wiping())
        return glibc_realloc(block, size);
    void *moved = size > 0 ? malloc(size) : NULL;
    if (moved)
        memcpy(moved, block, MIN(size, malloc_usable_size(block)));
    if (moved || size == 0)
        free(block);
    return moved;
}
#endif

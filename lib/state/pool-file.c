#include <unistd.h>

#include "base/file.h"
#include "config/json.h"
#include "state/pool-file.h"

#define FILE_NAME "pool.json"

enum {
    FORMAT_VERSION = 1
};

char *sbx_pool_dup_path(const SbxPaths *paths, const char *name)
{
    return g_build_filename(paths->state, "pool", name, NULL);
}

SbxPool *sbx_pool_load(const SbxPaths *paths, GError **error)
{
    g_autofree char *path = sbx_pool_dup_path(paths, FILE_NAME);
    if (access(path, F_OK) < 0)
        return g_new0(SbxPool, 1);
    g_autoptr(JsonObject) file = sbx_json_read_versioned(path, FORMAT_VERSION, error);
    if (!file)
        return NULL;
    SbxPool *pool = g_new(SbxPool, 1);
    *pool = (SbxPool){
        .size = (guint)MAX(sbx_json_get_int(file, "size", 0), 0),
        .cpus = (guint)sbx_json_get_int(file, "cpus", 0),
        .memory_mib = (guint64)sbx_json_get_int(file, "memory_mib", 0),
        .kernel = g_strdup(sbx_json_get_string_or(file, "kernel", "")),
        .accel = g_strdup(sbx_json_get_string_or(file, "accel", "")),
        .nests = sbx_json_get_bool(file, "nests", FALSE),
        .shape = g_strdup(sbx_json_get_string(file, "shape")),
        .boot_ms = (guint64)sbx_json_get_int(file, "boot_ms", 0),
    };
    return pool;
}

gboolean sbx_pool_save(const SbxPaths *paths, const SbxPool *pool, GError **error)
{
    g_autofree char *path = sbx_pool_dup_path(paths, FILE_NAME);
    if (!pool)
        return sbx_tree_remove(path, error);
    g_autoptr(JsonObject) file = json_object_new();
    json_object_set_int_member(file, "version", FORMAT_VERSION);
    json_object_set_int_member(file, "size", pool->size);
    json_object_set_int_member(file, "cpus", pool->cpus);
    json_object_set_int_member(file, "memory_mib", (gint64)pool->memory_mib);
    json_object_set_string_member(file, "kernel", pool->kernel);
    json_object_set_string_member(file, "accel", pool->accel);
    json_object_set_boolean_member(file, "nests", pool->nests);
    json_object_set_string_member(file, "shape", pool->shape);
    json_object_set_int_member(file, "boot_ms", (gint64)pool->boot_ms);
    return sbx_json_write(path, file, 0600, error);
}

void sbx_pool_free(SbxPool *pool)
{
    g_free(pool->kernel);
    g_free(pool->accel);
    g_free(pool->shape);
    g_free(pool);
}

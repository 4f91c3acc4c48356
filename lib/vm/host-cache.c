#include "vm/host-cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/scratch.h"
#include "base/text.h"
#include "vm/machine.h"
#include "vm/qemu.h"

static void describe_file(GString *facts, const char *path)
{
    struct stat info = {0};
    if (path && stat(path, &info) == 0)
        g_string_append_printf(facts, "%ld %ld\n", info.st_size, info.st_ctime);
}

static void describe_processor(GString *facts)
{
    sbx_autofd int fd = open("/proc/cpuinfo", O_RDONLY | O_CLOEXEC);
    char text[4096] = "";
    if (fd < 0 || read(fd, text, sizeof text - 1) <= 0)
        return;
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line && **line; line++)
        if (sbx_text_matches(*line, "(model|microcode|flags|Features|CPU ).*"))
            g_string_append(facts, *line);
}

char *sbx_host_cache_dup_path(const SbxPaths *paths, const char *name)
{
    g_autoptr(GString) facts = g_string_new(NULL);
    g_autofree char *emulator = sbx_qemu_find_emulator(NULL);
    g_autofree char *driver = sbx_qemu_find_driver(NULL);
    describe_file(facts, emulator);
    describe_file(facts, driver);
    struct utsname system = {0};
    uname(&system);
    g_string_append_printf(facts, "%s %s\n", system.release, system.version);
    describe_processor(facts);
    g_autofree char *key = g_compute_checksum_for_string(G_CHECKSUM_SHA256, facts->str, -1);
    /* A store that others share with us may be read-only. */
    g_autofree char *shared = g_strdup_printf("%s/hosts/%.16s", paths->store, key);
    gboolean usable = access(paths->store, W_OK) == 0 || access(shared, R_OK) == 0;
    return g_strdup_printf("%s/hosts/%.16s/%s", usable ? paths->store : paths->state, key, name);
}

char *sbx_capabilities_dup_path(const SbxPaths *paths, SbxAccel accel)
{
    return sbx_host_cache_dup_path(paths, sbx_accel_name(accel));
}

gboolean sbx_capabilities_ensure(const SbxPaths *paths, SbxAccel accel, SbxWait wait,
                                 GError **error)
{
    g_autofree char *folder = sbx_capabilities_dup_path(paths, accel);
    g_autofree char *host = g_path_get_dirname(folder);
    if (g_file_test(folder, G_FILE_TEST_IS_DIR))
        return TRUE;
    /* With nowhere to keep notes, each boot takes its own. */
    if (!sbx_dir_make(host, 0755, NULL) || access(host, W_OK) < 0)
        return TRUE;
    g_autoptr(SbxScratch) scratch = sbx_scratch_new(host, error);
    if (!scratch || !sbx_machine_learn_capabilities(paths, accel, scratch->path, wait, error))
        return FALSE;
    g_auto(GStrv) names = sbx_dir_list(scratch->path, NULL);
    for (char **name = names; name && *name; name++) {
        g_autofree char *path = sbx_scratch_path(scratch, *name);
        chmod(path, 0644);
    }
    chmod(scratch->path, 0755);
    /* Another program may have been quicker. */
    sbx_file_commit(scratch->path, folder, NULL);
    return TRUE;
}

void sbx_capabilities_forget(const SbxPaths *paths, SbxAccel accel)
{
    g_autofree char *folder = sbx_capabilities_dup_path(paths, accel);
    sbx_tree_remove(folder, NULL);
}

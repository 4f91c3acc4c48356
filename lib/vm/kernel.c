#include "vm/kernel.h"

#include <string.h>

#include "base/arch.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "ipc/guest.h"
#include "oci/compress.h"
#include "oci/libarchive.h"
#include "oci/root.h"

#define FILE_MAX ((gsize)256 << 20)

/* These offsets are from the x86 boot protocol. */
enum {
    SETUP_SECTORS_AT = 0x1f1,
    MAGIC_AT = 0x202,
    PAYLOAD_OFFSET_AT = 0x248,
    PAYLOAD_LENGTH_AT = 0x24c,
    HEADER_END = 0x250,
    SECTOR_SIZE = 512,
};

static const char *const boot_modules[] = {"virtio_blk", "squashfs",       "overlay",
                                           "virtio_net", "virtio_balloon", NULL};

static char *kernel_file(const char *store, const char *digest, const char *name)
{
    g_autofree char *folder = sbx_store_path(store, SBX_STORE_KERNELS, digest);
    return g_build_filename(folder, name, NULL);
}

char *sbx_kernel_image_path(const char *store, const char *digest)
{
    return kernel_file(store, digest, "vmlinux");
}

char *sbx_kernel_modules_path(const char *store, const char *digest)
{
    return kernel_file(store, digest, "modules.squashfs");
}

char *sbx_kernel_read_release(const char *store, const char *digest)
{
    g_autofree char *path = kernel_file(store, digest, "release");
    return sbx_file_read_text(path, 256, NULL);
}

char *sbx_kernel_find_newest(const char *store, const char *digest)
{
    if (!sbx_digest_is_valid(digest))
        return g_strdup(digest);
    char *newest = g_strdup(digest);
    g_autofree char *best = sbx_kernel_read_release(store, digest);
    g_autofree char *folder = g_build_filename(store, SBX_STORE_KERNELS, NULL);
    g_auto(GStrv) names = sbx_dir_list(folder, NULL);
    for (char **name = names; name && *name; name++) {
        g_autofree char *other = g_strconcat(SBX_DIGEST_PREFIX, *name, NULL);
        g_autofree char *release =
            sbx_digest_is_valid(other) ? sbx_kernel_read_release(store, other) : NULL;
        if (release && (!best || strverscmp(release, best) > 0)) {
            sbx_text_replace(&best, release);
            sbx_text_replace(&newest, other);
        }
    }
    return newest;
}

static gsize read_le32(const char *bytes)
{
    guint32 value = 0;
    memcpy(&value, bytes, sizeof value);
    return GUINT32_FROM_LE(value);
}

static gboolean write_decompressed(const char *bytes, gsize size, const char *to, GError **error)
{
    g_autoptr(GBytes) plain = sbx_decompress(bytes, size, FILE_MAX, error);
    return plain && sbx_file_replace(to, g_bytes_get_data(plain, NULL),
                                     (gssize)g_bytes_get_size(plain), 0644, error);
}

static gboolean unpack_kernel(const char *from, const char *to, GError **error)
{
    gsize size = 0;
    g_autofree char *image = sbx_file_read(from, FILE_MAX, &size, error);
    if (!image)
        return FALSE;
    if (!sbx_arch.is_pc)
        return write_decompressed(image, size, to, error);
    if (size < HEADER_END || memcmp(image + MAGIC_AT, "HdrS", 4) != 0)
        return sbx_fail(error, SBX_ERROR_INVALID, "the kernel is not a bzImage");
    gsize start = ((gsize)(guchar)image[SETUP_SECTORS_AT] + 1) * SECTOR_SIZE +
                  read_le32(image + PAYLOAD_OFFSET_AT);
    gsize length = read_le32(image + PAYLOAD_LENGTH_AT);
    if (start > size || length > size - start || length < 4)
        return sbx_fail(error, SBX_ERROR_INVALID, "the kernel is cut short");
    /* The unpacked size follows the stream. Only in gzip is it part of the format. */
    gboolean is_gzip = memcmp(image + start, "\x1f\x8b", 2) == 0;
    return write_decompressed(image + start, length - (is_gzip ? 0 : 4), to, error);
}

/* Adds a module's file after those that it needs. One that is not listed is built in. */
static void add_with_dependencies(GPtrArray *files, char **dependency_lines, const char *name)
{
    g_autofree char *marker = g_strdup_printf("/%s.ko", name);
    for (char **line = dependency_lines; *line; line++) {
        g_auto(GStrv) words = g_strsplit_set(*line, ": ", -1);
        if (!words[0] || !strstr(words[0], marker))
            continue;
        for (guint i = g_strv_length(words); i-- > 0;)
            if (*words[i])
                sbx_strings_add_once(files, words[i]);
    }
}

static gboolean extract_boot_modules(const char *from, const char *to, GError **error)
{
    g_autofree char *index_path = g_build_filename(from, "modules.dep", NULL);
    g_autofree char *index = sbx_file_read(index_path, FILE_MAX, NULL, error);
    if (!index || !sbx_dir_make(to, 0755, error))
        return FALSE;
    g_auto(GStrv) lines = g_strsplit(index, "\n", -1);
    g_autoptr(GPtrArray) files = sbx_strings_new();
    for (const char *const *name = boot_modules; *name; name++)
        add_with_dependencies(files, lines, *name);
    for (guint i = 0; i < files->len; i++) {
        g_autofree char *source = g_build_filename(from, files->pdata[i], NULL);
        g_autofree char *name = g_path_get_basename(source);
        g_autofree char *target =
            g_strdup_printf("%s/%02u-%.*s.ko", to, i, (int)strcspn(name, "."), name);
        gsize size = 0;
        g_autofree char *module = sbx_file_read(source, FILE_MAX, &size, error);
        if (!module || !write_decompressed(module, size, target, error))
            return FALSE;
    }
    return TRUE;
}

static char *find_release(const char *folder, GError **error)
{
    g_autofree char *path = g_build_filename(folder, "kernel/modules", NULL);
    g_auto(GStrv) releases = sbx_dir_list(path, error);
    if (releases && g_strv_length(releases) == 1)
        return g_strdup(releases[0]);
    if (releases)
        sbx_error_set(error, SBX_ERROR_INVALID, "the kernel package has no single release");
    return NULL;
}

static gboolean fill_draft(const char *folder, const char *release, const char *draft, SbxWait wait,
                           GError **error)
{
    g_autofree char *vmlinuz = g_build_filename(folder, "kernel/vmlinuz", NULL);
    g_autofree char *modules = g_build_filename(folder, "kernel/modules", release, NULL);
    g_autofree char *modules_tar = g_build_filename(folder, "modules.tar", NULL);
    g_autofree char *image = g_build_filename(draft, "vmlinux", NULL);
    g_autofree char *boot = g_build_filename(draft, "boot", NULL);
    g_autofree char *disk = g_build_filename(draft, "modules.squashfs", NULL);
    /* The folder is named by this file's digest, and the benchmark's baseline boots it. */
    g_autofree char *original = g_build_filename(draft, "vmlinuz", NULL);
    return sbx_dir_make(draft, 0755, error) && unpack_kernel(vmlinuz, image, error) &&
           sbx_file_commit(vmlinuz, original, error) &&
           extract_boot_modules(modules, boot, error) &&
           sbx_squashfs_from_tar(modules_tar, disk, wait, error) &&
           sbx_file_commit(disk, disk, error);
}

char *sbx_kernel_import(const char *store, const char *folder, SbxWait wait, GError **error)
{
    g_autofree char *vmlinuz = g_build_filename(folder, "kernel/vmlinuz", NULL);
    g_autofree char *release = find_release(folder, error);
    g_autofree char *digest = release ? sbx_digest_file(vmlinuz, wait, error) : NULL;
    if (!digest)
        return NULL;
    g_autofree char *home = sbx_store_path(store, SBX_STORE_KERNELS, digest);
    g_autofree char *kernels = g_path_get_dirname(home);
    g_autofree char *draft = g_build_filename(folder, "kernel/draft", NULL);
    sbx_autofd int lock = sbx_store_lock_work(store, digest, wait, error);
    if (lock < 0)
        return NULL;
    if (!g_file_test(home, G_FILE_TEST_IS_DIR) &&
        (!fill_draft(folder, release, draft, wait, error) || !sbx_dir_make(kernels, 0755, error) ||
         !sbx_file_commit(draft, home, error)))
        return NULL;
    g_autofree char *note = kernel_file(store, digest, "release");
    return sbx_file_replace(note, release, -1, 0644, error) ? g_steal_pointer(&digest) : NULL;
}

static la_ssize_t append_output(struct archive *writer, void *output, const void *bytes,
                                size_t size)
{
    g_byte_array_append(output, bytes, (guint)size);
    return (la_ssize_t)size;
}

/* A NULL `path` makes a folder. */
static gboolean pack(struct archive *writer, const char *name, const char *path, GError **error)
{
    gsize size = 0;
    g_autofree char *bytes = path ? sbx_file_read(path, FILE_MAX, &size, error) : NULL;
    if (path && !bytes)
        return FALSE;
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, name);
    archive_entry_set_mode(entry, (path ? AE_IFREG : AE_IFDIR) | 0755);
    archive_entry_set_size(entry, (la_int64_t)size);
    archive_entry_set_nlink(entry, 1);
    gboolean packed = archive_write_header(writer, entry) == ARCHIVE_OK &&
                      (size == 0 || archive_write_data(writer, bytes, size) == (la_ssize_t)size);
    archive_entry_free(entry);
    return packed || sbx_fail(error, SBX_ERROR_FAILED, "cannot pack %s", name);
}

GBytes *sbx_kernel_build_initramfs(const char *store, const char *digest, GError **error)
{
    g_autofree char *init = sbx_find_helper("sbx-init", error);
    g_autofree char *boot = kernel_file(store, digest, "boot");
    g_auto(GStrv) modules = init ? sbx_dir_list(boot, error) : NULL;
    if (!modules || !sbx_lazy_load(&sbx_libarchive, error))
        return NULL;
    g_autoptr(GByteArray) output = g_byte_array_new();
    struct archive *writer = archive_write_new();
    archive_write_set_format_cpio_newc(writer);
    archive_write_open(writer, output, NULL, append_output, NULL);
    gboolean packed =
        pack(writer, "init", init, error) && pack(writer, SBX_GUEST_BOOT_MODULES, NULL, error);
    for (char **module = modules; packed && *module; module++) {
        g_autofree char *name = g_build_filename(SBX_GUEST_BOOT_MODULES, *module, NULL);
        g_autofree char *path = g_build_filename(boot, *module, NULL);
        packed = pack(writer, name, path, error);
    }
    archive_write_free(writer);
    return packed ? g_byte_array_free_to_bytes(g_steal_pointer(&output)) : NULL;
}

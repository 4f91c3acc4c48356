#include "oci/root.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/scratch.h"
#include "base/text.h"
#include "ipc/child.h"
#include "oci/rootfs.h"

#include <fcntl.h>
#include <string.h>

#define LARGE_LAYER ((guint64)16 << 20)

enum {
    FORMAT_VERSION = 1,
    ACCOUNTS_MAX = 1 << 20,
};

gboolean sbx_squashfs_from_tar(const char *tar, const char *disk, SbxWait wait, GError **error)
{
    g_autoptr(SbxLaunch) launch = sbx_launch_new_tool("tar2sqfs", "squashfs-tools-ng", error);
    if (!launch)
        return FALSE;
    int input = open(tar, O_RDONLY | O_CLOEXEC);
    if (input < 0)
        return sbx_fail_errno(error, "cannot open %s", tar);
    sbx_launch_take_stdio(launch, STDIN_FILENO, input);
    /* lz4 costs the guest least to read, which counts most under emulation. */
    sbx_strings_add(launch->argv, "--quiet", "--no-skip", "--compressor", "lz4", disk, NULL);
    return sbx_launch_run(launch, "cannot make a disk image", NULL, NULL, wait, error);
}

void sbx_root_free(SbxRoot *root)
{
    g_free(root->key);
    g_ptr_array_unref(root->disks);
    g_free(root->passwd);
    g_free(root->group);
    g_free(root);
}

static guint count_base_layers(const SbxImage *image)
{
    guint count = sbx_image_count_layers(image);
    while (count > 1 && sbx_image_get_layer_size(image, count - 1) < LARGE_LAYER)
        count--;
    return count;
}

/* A disk is named for the layers that it stands for. */
static SbxRoot *plan(const SbxRootPart *parts, guint count)
{
    SbxRoot *root = g_memdup2(&(SbxRoot){.disks = sbx_strings_new()}, sizeof *root);
    g_autoptr(GString) layers = g_string_new(NULL);
    guint base = count_base_layers(parts->image);
    for (guint i = 0; i < base; i++)
        g_string_append(layers, sbx_image_get_layer(parts->image, i));
    g_ptr_array_add(root->disks, sbx_digest_text(layers->str));
    for (guint part = 0; part < count; part++) {
        g_string_append_c(layers, '/');
        for (guint i = part == 0 ? base : 0; i < sbx_image_count_layers(parts[part].image); i++)
            g_string_append(layers, sbx_image_get_layer(parts[part].image, i));
    }
    root->key = sbx_digest_text(layers->str);
    if (count > 1 || base < sbx_image_count_layers(parts->image))
        sbx_strings_add(root->disks, root->key, NULL);
    return root;
}

GPtrArray *sbx_root_list_keys(const SbxImage *image)
{
    g_autoptr(SbxRoot) root = plan(&(SbxRootPart){image}, 1);
    sbx_strings_add(root->disks, root->key, NULL);
    return g_ptr_array_ref(root->disks);
}

static gboolean read_notes(SbxRoot *root, const char *store)
{
    for (guint i = 0; i < root->disks->len; i++)
        if (!sbx_store_has(store, SBX_STORE_DISKS, root->disks->pdata[i]))
            return FALSE;
    g_autofree char *path = sbx_store_path(store, SBX_STORE_ROOTS, root->key);
    g_autoptr(JsonObject) notes = sbx_json_read_versioned(path, FORMAT_VERSION, NULL);
    if (!notes)
        return FALSE;
    root->passwd = g_strdup(sbx_json_get_string_or(notes, "passwd", ""));
    root->group = g_strdup(sbx_json_get_string_or(notes, "group", ""));
    return TRUE;
}

static gboolean write_notes(const SbxRoot *root, const SbxRootfs *rootfs, const SbxScratch *scratch,
                            const SbxStoreTask *job, GError **error)
{
    static const char *const names[] = {"passwd", "group"};
    g_autoptr(GPtrArray) nodes = g_ptr_array_new();
    g_ptr_array_add(nodes, sbx_rootfs_find(rootfs, "/etc/passwd", TRUE));
    g_ptr_array_add(nodes, sbx_rootfs_find(rootfs, "/etc/group", TRUE));
    g_autoptr(GHashTable) texts = sbx_rootfs_read_texts(rootfs, nodes, error);
    g_autoptr(JsonObject) notes = json_object_new();
    json_object_set_int_member(notes, "version", FORMAT_VERSION);
    for (guint i = 0; texts && i < G_N_ELEMENTS(names); i++) {
        const char *text = g_hash_table_lookup(texts, nodes->pdata[i]);
        if (text && strlen(text) <= ACCOUNTS_MAX)
            json_object_set_string_member(notes, names[i], text);
    }
    g_autofree char *draft = sbx_scratch_path(scratch, "notes");
    return texts && sbx_json_write(draft, notes, 0644, error) &&
           sbx_store_commit(job->store, SBX_STORE_ROOTS, root->key, draft, error);
}

static gboolean ensure_disk(const SbxRootfs *rootfs, const char *digest, const SbxScratch *scratch,
                            const SbxStoreTask *job, GError **error)
{
    g_autofree char *tar = sbx_scratch_path(scratch, "root.tar");
    g_autofree char *draft = sbx_scratch_path(scratch, "root.squashfs");
    return sbx_store_has(job->store, SBX_STORE_DISKS, digest) ||
           (sbx_rootfs_write(rootfs, tar, error) &&
            sbx_squashfs_from_tar(tar, draft, job->wait, error) &&
            sbx_store_commit(job->store, SBX_STORE_DISKS, digest, draft, error));
}

static gboolean add_layers(SbxRootfs *rootfs, const SbxRootPart *part, guint first, guint end,
                           const SbxStoreTask *job, GError **error)
{
    for (guint i = first; i < end; i++) {
        g_autofree char *file =
            sbx_store_path(job->store, SBX_STORE_BLOBS, sbx_image_get_layer(part->image, i));
        if (!sbx_rootfs_add_layer(rootfs, file, part->name, error))
            return sbx_fail_prefix(error, "layer %u of %s", i + 1, part->name);
    }
    return TRUE;
}

static gboolean make(const SbxRoot *root, const SbxRootPart *parts, guint count,
                     const SbxStoreTask *job, GError **error)
{
    g_autofree char *task = g_strdup_printf("Making a disk of %s", parts->name);
    sbx_report_progress(job->reporter, task, "reading the layers");
    g_autoptr(SbxScratch) scratch = sbx_scratch_new(job->store, error);
    g_autoptr(SbxRootfs) rootfs = sbx_rootfs_new(job->wait);
    guint base = count_base_layers(parts->image);
    if (!scratch || !add_layers(rootfs, parts, 0, base, job, error) ||
        !ensure_disk(rootfs, root->disks->pdata[0], scratch, job, error))
        return FALSE;
    sbx_rootfs_mark_base(rootfs);
    for (guint i = 0; i < count; i++)
        if (!add_layers(rootfs, &parts[i], i == 0 ? base : 0,
                        sbx_image_count_layers(parts[i].image), job, error))
            return FALSE;
    return (root->disks->len == 1 || ensure_disk(rootfs, root->key, scratch, job, error)) &&
           write_notes(root, rootfs, scratch, job, error);
}

SbxRoot *sbx_root_ensure(const SbxRootPart *parts, guint count, const SbxStoreTask *job,
                         GError **error)
{
    g_autoptr(SbxRoot) root = plan(parts, count);
    if (read_notes(root, job->store))
        return g_steal_pointer(&root);
    sbx_autofd int lock = sbx_store_lock_work(job->store, root->disks->pdata[0], job->wait, error);
    if (lock < 0 || (!read_notes(root, job->store) && !make(root, parts, count, job, error)))
        return NULL;
    if (root->passwd || read_notes(root, job->store))
        return g_steal_pointer(&root);
    sbx_error_set(error, SBX_ERROR_FAILED, "the store has lost the disk of %s", parts->name);
    return NULL;
}

/* The fields of the line that has `wanted` as its name or number. */
static char **find_entry(const char *text, const char *wanted, guint fields)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) entry = g_strsplit(*line, ":", -1);
        if (g_strv_length(entry) >= fields &&
            g_str_equal(entry[sbx_text_matches(wanted, "[0-9]+") ? 2 : 0], wanted))
            return g_steal_pointer(&entry);
    }
    return NULL;
}

void sbx_root_find_user(const SbxRoot *root, const char *user, guint *uid, guint *gid, char **home)
{
    g_auto(GStrv) sides = g_strsplit(user, ":", 2);
    g_auto(GStrv) account = find_entry(root->passwd, sides[0], 7);
    g_auto(GStrv) group = sides[1] ? find_entry(root->group, sides[1], 3) : NULL;
    *uid = (guint)g_ascii_strtoull(account ? account[2] : sides[0], NULL, 10);
    *gid = (guint)g_ascii_strtoull(group      ? group[2]
                                   : sides[1] ? sides[1]
                                   : account  ? account[3]
                                              : sides[0],
                                   NULL, 10);
    *home = account ? g_strdup(account[5]) : NULL;
}

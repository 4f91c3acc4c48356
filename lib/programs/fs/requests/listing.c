/* Listing a folder. The guest never opens one at the server, which saves two requests for each. */
#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include "programs/fs/cache/leases.h"
#include "programs/fs/requests/request.h"
#include "programs/fs/tree/guest-folders.h"
#include "programs/fs/tree/held.h"
#include "programs/fs/tree/hidden.h"
#include "programs/fs/tree/reach.h"

enum {
    ANSWER_MAX = 32 << 10
};

/* The names that are or lead to guest folders come first. After number N, the offset is this less
 * N. */
#define GUEST_FOLDER_OFFSET (G_MAXINT64 - 1)

/* The private copies come next, in the order of their names' hashes. After one, the offset is this
 * plus that hash, which stays right whatever comes and goes. */
#define HELD_OFFSET ((guint64)0x5b0c << 48)

typedef struct {
    SbxFsNode *folder;
    int fd;
    int copies; /* the folder of its private copies, or -1 */
    gboolean has_attributes;
    gboolean has_steps;
    gsize room;
    gsize size;
    guint8 bytes[ANSWER_MAX];
} Listing;

/* Returns FALSE if the answer is full. */
static gboolean add(Listing *listing, const char *name, struct fuse_dirent header)
{
    if (!g_str_equal(name, ".") && !g_str_equal(name, "..") &&
        sbx_fs_is_name_hidden(listing->folder, listing->fd, name))
        return TRUE;
    gsize entry_size = listing->has_attributes ? sizeof(struct fuse_entry_out) : 0;
    header.namelen = (guint32)strlen(name);
    gsize size = entry_size + FUSE_DIRENT_SIZE(&header);
    if (size > listing->room - listing->size)
        return FALSE;
    struct fuse_entry_out entry = {0};
    /* An entry without a node is only a name, which the guest looks up when it needs more. */
    if (listing->has_attributes && sbx_fs_may_lease_names(listing->folder) &&
        !g_str_equal(name, ".") && !g_str_equal(name, "..") &&
        sbx_fs_find_entry(listing->folder, name, FALSE, &entry) == 0) {
        header.ino = entry.attr.ino;
        header.type = IFTODT(entry.attr.mode);
    }
    guint8 *place = memset(listing->bytes + listing->size, 0, size);
    place = mempcpy(mempcpy(place, &entry, entry_size), &header, FUSE_NAME_OFFSET);
    memcpy(place, name, header.namelen);
    listing->size += size;
    return TRUE;
}

static gboolean is_first_with_step(const SbxFsNode *folder, const char *step, guint number)
{
    for (guint i = 0; i < number; i++) {
        g_autofree char *other = sbx_fs_guest_folder_dup_step(folder, i);
        if (g_strcmp0(step, other) == 0)
            return FALSE;
    }
    return TRUE;
}

/* Returns the offset at which the host's entries go on, or -1 if the answer is full. */
static gint64 add_guest_folders(Listing *listing, guint64 offset)
{
    guint count = sbx_fs_guest_folders_count();
    guint64 after = GUEST_FOLDER_OFFSET - offset;
    if (offset != 0 && after >= count)
        return (gint64)MIN(offset, G_MAXINT64);
    for (guint i = offset == 0 ? 0 : (guint)after + 1; i < count; i++) {
        g_autofree char *step = sbx_fs_guest_folder_dup_step(listing->folder, i);
        struct fuse_dirent header = {.ino = i + 1, .off = GUEST_FOLDER_OFFSET - i, .type = DT_DIR};
        if (step && is_first_with_step(listing->folder, step, i) && !add(listing, step, header))
            return -1;
    }
    return 0;
}

static int compare_offsets(const void *first, const void *second)
{
    guint one = g_str_hash(*(char *const *)first);
    guint other = g_str_hash(*(char *const *)second);
    return (one > other) - (one < other);
}

/* Returns as add_guest_folders() does. */
static gint64 add_private_copies(Listing *listing, guint64 offset)
{
    if (offset != 0 && offset - HELD_OFFSET > G_MAXUINT32)
        return (gint64)offset;
    if (listing->copies < 0)
        return 0;
    g_autoptr(GDir) entries = g_dir_open(sbx_fd_link(listing->copies).path, 0, NULL);
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    for (const char *name = NULL; entries && (name = g_dir_read_name(entries));)
        if (HELD_OFFSET + g_str_hash(name) > offset)
            g_ptr_array_add(names, g_strdup(name));
    g_ptr_array_sort(names, compare_offsets);
    gsize size_at_new_hash = listing->size;
    for (guint i = 0; i < names->len; i++) {
        const char *name = names->pdata[i];
        struct statx info;
        sbx_autofd int fd = sbx_fs_reach_entry(listing->folder, name, &info);
        if (i > 0 && compare_offsets(names->pdata + i - 1, names->pdata + i) != 0)
            size_at_new_hash = listing->size;
        if (fd < 0 || sbx_fs_guest_folder_find(listing->folder, name))
            continue;
        struct fuse_dirent header = {
            .ino = sbx_fs_number_inode(sbx_fs_get_device(&info), info.stx_ino),
            .off = HELD_OFFSET + g_str_hash(name),
            .type = IFTODT(info.stx_mode)};
        /* Names with one hash go in one answer, since the next begins after that hash. */
        if (!add(listing, name, header)) {
            listing->size = size_at_new_hash;
            return -1;
        }
    }
    return 0;
}

static gboolean has_private_copy(const Listing *listing, const char *name)
{
    struct statx info;
    return listing->copies >= 0 && !g_str_equal(name, ".") && !g_str_equal(name, "..") &&
           statx(listing->copies, name, AT_SYMLINK_NOFOLLOW, 0, &info) == 0;
}

static gboolean add_hosts_entries(Listing *listing, int fd, gint64 offset)
{
    _Alignas(struct dirent64) char buffer[2048];
    if (lseek(fd, offset, SEEK_SET) < 0)
        return FALSE;
    ssize_t size = 0;
    while ((size = getdents64(fd, buffer, sizeof buffer)) > 0) {
        for (ssize_t at = 0; at < size;) {
            const struct dirent64 *found = (const struct dirent64 *)(buffer + at);
            struct fuse_dirent header = {
                .ino = sbx_fs_number_inode(listing->folder->identity.device, found->d_ino),
                .off = (guint64)found->d_off,
                .type = found->d_type};
            at += found->d_reclen;
            gboolean is_listed = has_private_copy(listing, found->d_name) ||
                                 (listing->has_steps &&
                                  sbx_fs_leads_to_guest_folder(listing->folder, found->d_name));
            if (!is_listed && !sbx_fs_guest_folder_find(listing->folder, found->d_name) &&
                !add(listing, found->d_name, header))
                return TRUE;
        }
    }
    return size == 0 || listing->size > 0;
}

int sbx_fs_list(SbxFsRequest *request)
{
    static Listing listing;
    SbxFsSpan room;
    sbx_fs_call_find_output(request->call, MIN(request->in.read.size, ANSWER_MAX), &room);
    listing.folder = request->node;
    listing.has_attributes = request->opcode == FUSE_READDIRPLUS;
    listing.has_steps = sbx_fs_leads_to_guest_folder(request->node, NULL);
    listing.room = room.size;
    listing.size = 0;
    guint64 asked = request->in.read.offset;
    gboolean is_at_start = asked == 0 ||
                           GUEST_FOLDER_OFFSET - asked < sbx_fs_guest_folders_count() ||
                           asked - HELD_OFFSET <= G_MAXUINT32;
    int fd = sbx_fs_reach_listing(request->node, is_at_start);
    if (fd < 0 && !request->node->is_stand_in)
        return errno;
    sbx_autofd int copies = sbx_fs_held_open_folder(request->node);
    listing.fd = fd;
    listing.copies = copies;
    gint64 offset = add_guest_folders(&listing, asked);
    offset = offset < 0 ? offset : add_private_copies(&listing, (guint64)offset);
    if (fd >= 0 && offset >= 0 && !add_hosts_entries(&listing, fd, offset))
        return errno;
    request->node->is_cached = TRUE;
    /* The guest keeps a listing once an empty answer has ended it. An answer that is too short for
     * an entry ends it as well, and then the guest asks again the next time. */
    if (listing.size == 0 && !sbx_fs_may_lease_listing(request->node))
        return sbx_fs_answer(request->call, "", 1);
    return sbx_fs_answer(request->call, listing.bytes, listing.size);
}

/* All that QEMU and a guest send to the file server. The first part is vhost-user messages, which
 * follow a proper set-up. The second is laid over the guest's memory, rings and descriptors
 * included. Each further part is a FUSE request, or after the letter H a change on the host.
 *
 * There is no jail here. Even so, nothing beside the share is read or changed, and nothing in the
 * share becomes a device or gets a setuid bit. */
#include <fcntl.h>
#include <ftw.h>
#include <linux/virtio_ring.h>
#include <signal.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/file.h"
#include "fuzz.h"
#include "programs/fs/requests/dispatch.h"
#include "programs/fs/server.h"
#include "programs/fs/tree/git-index.h"
#include "programs/fs/tree/guest-folders.h"
#include "programs/fs/tree/reach.h"
#include "programs/fs/virtio/memory.h"
#include "programs/fs/virtio/vhost.h"

#define SECRET "dummy secret"

/* These are the places that tests/support/vhost.py uses. */
enum {
    AVAILABLE = 0x1000,
    USED = 0x2000,
    INPUT = 0x3000,
    OUTPUT = 0x20000,
    SIZE = 0x40000,
    RING = 64,
    MESSAGES_MAX = 64,
    FILE_SIZE_MAX = 64 << 20,
};

static guint8 *memory;
static int memory_fd = -1;

static void set_up_once(void)
{
    g_assert_true(sbx_dir_make(fuzz_get_path("outside"), 0700, NULL));
    fuzz_write_file("outside/secret", SECRET, strlen(SECRET));
    (void)signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){FILE_SIZE_MAX, FILE_SIZE_MAX});
    memory_fd = memfd_create("guest", MFD_CLOEXEC);
    g_assert_cmpint(ftruncate(memory_fd, SIZE), ==, 0);
    memory = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, memory_fd, 0);
    g_assert_true(sbx_fs_server_open(NULL));
    sbx_fs_host_owner = (SbxFsOwner){4242, 4242};
    sbx_fs_guest_owner = (SbxFsOwner){1000, 1000};
}

static void set_up(void)
{
    g_assert_true(sbx_dir_make(fuzz_get_path("share/d/.git"), 0700, NULL));
    fuzz_write_file("share/f", "text", 4);
    g_assert_cmpint(symlink("../outside", fuzz_get_path("share/l")), ==, 0);
    g_assert_cmpint(symlink("../outside/secret", fuzz_get_path("share/s")), ==, 0);
    sbx_fs_guest_folders_set((const char *[]){"/d/g", NULL});
    sbx_fs_node_get(FUSE_ROOT_ID)->is_skeleton = TRUE;
    g_assert_true(sbx_fs_reach_set_root(fuzz_get_path("share")));
    /* In a jail, the shares are on other devices than the root. */
    sbx_fs_note_skeleton(&(struct statx){0});
    sbx_fs_node_get(FUSE_ROOT_ID)->is_skeleton = FALSE;
    memset(memory, 0, SIZE);
    g_assert_true(sbx_fs_memory_add(&(SbxFsRegion){.size = SIZE}, memory_fd));
    sbx_fs_rings[SBX_FS_RING_REQUESTS] = (SbxFsRing){
        RING, 0, AVAILABLE, USED, .kick = eventfd(0, EFD_CLOEXEC), .call = eventfd(0, EFD_CLOEXEC)};
}

/* The first message comes with a descriptor of the guest's memory. */
static void send_messages(GBytes *messages)
{
    int pair[2];
    g_assert_cmpint(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair), ==, 0);
    union {
        struct cmsghdr rights;
        char room[CMSG_SPACE(sizeof(int))];
    } control = {{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.rights), &memory_fd, sizeof memory_fd);
    struct iovec bytes = {(void *)g_bytes_get_data(messages, NULL), g_bytes_get_size(messages)};
    sendmsg(pair[0],
            &(struct msghdr){.msg_iov = &bytes,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control},
            MSG_DONTWAIT);
    shutdown(pair[0], SHUT_WR);
    for (guint i = 0; i < MESSAGES_MAX && sbx_fs_vhost_serve(pair[1], NULL); i++) {
    }
    close(pair[0]);
    close(pair[1]);
}

/* A ring in the memory that the server writes to could feed itself for ever. */
static void serve(void)
{
    for (guint i = 0; i < RING && sbx_fs_server_step() == 0; i++) {
    }
    g_assert_null(memmem(memory + OUTPUT, AVAILABLE, SECRET, strlen(SECRET)));
}

static void send_request(const guint8 *bytes, gsize size)
{
    struct vring_desc *chain = (struct vring_desc *)memory;
    struct vring_avail *available = (struct vring_avail *)(memory + AVAILABLE);
    guint16 next = sbx_fs_rings[SBX_FS_RING_REQUESTS].next;
    size = MIN(size, OUTPUT - INPUT);
    memcpy(memory + INPUT, bytes, size);
    chain[0] = (struct vring_desc){INPUT, (guint32)size, VRING_DESC_F_NEXT, 1};
    chain[1] = (struct vring_desc){OUTPUT, SIZE - OUTPUT, VRING_DESC_F_WRITE};
    available->ring[next % RING] = 0;
    available->idx = next + 1;
    serve();
}

/* Each three bytes are a change, and two of these paths. The host leaves no symlink on them. */
static void change_host(const guint8 *bytes, gsize size)
{
    static const char *const paths[] = {"f", "d", "n", "e"};
    sbx_autofd int share = open(fuzz_get_path("share"), O_PATH | O_CLOEXEC);
    for (; size >= 3; size -= 3, bytes += 3) {
        const char *path = paths[bytes[1] % G_N_ELEMENTS(paths)];
        int way = bytes[0] % 4;
        sbx_autofd int fd =
            way == 0
                ? openat(share, path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_NONBLOCK, 0600)
                : -1;
        (void)fd;
        if (way == 1)
            mkdirat(share, path, 0700);
        else if (way == 2 && unlinkat(share, path, 0) < 0)
            unlinkat(share, path, AT_REMOVEDIR);
        else if (way == 3)
            renameat(share, path, share, paths[bytes[2] % G_N_ELEMENTS(paths)]);
    }
}

static int check_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    mode_t mode = type == FTW_NS ? 0 : status->st_mode;
    g_assert_false(S_ISCHR(mode) || S_ISBLK(mode) || mode & (S_ISUID | S_ISGID));
    return 0;
}

static void note_outside(gint64 *times)
{
    static const char *const paths[] = {"outside", "outside/secret"};
    for (gsize i = 0; i < G_N_ELEMENTS(paths); i++) {
        struct statx info;
        g_assert_cmpint(statx(AT_FDCWD, fuzz_get_path(paths[i]), 0, STATX_CTIME, &info), ==, 0);
        times[i] = sbx_fs_get_ns(info.stx_ctime);
    }
}

int LLVMFuzzerTestOneInput(const guint8 *data, size_t size)
{
    static gint64 at_first[2];
    if (!memory) {
        set_up_once();
        note_outside(at_first);
    }
    set_up();
    g_autoptr(GBytes) messages = fuzz_take_part(&data, &size);
    g_autoptr(GBytes) image = fuzz_take_part(&data, &size);
    send_messages(messages);
    if (!memmem(g_bytes_get_data(image, NULL), g_bytes_get_size(image), SECRET, strlen(SECRET)))
        memcpy(memory, g_bytes_get_data(image, NULL), MIN(g_bytes_get_size(image), OUTPUT));
    serve();
    while (size > 0) {
        gsize length = 0;
        g_autofree guint8 *part = g_bytes_unref_to_data(fuzz_take_part(&data, &size), &length);
        if (length > 0 && *part == 'H')
            change_host(part + 1, length - 1);
        else if (length > 0 && !memmem(part, length, SECRET, strlen(SECRET)))
            send_request(part, length);
        if (length > 0)
            sbx_fs_git_index_translate(part, length, SBX_FS_FOR_GUEST);
    }
    sbx_fs_forget_guest();
    sbx_fs_vhost_reset();
    g_assert_cmpuint(sbx_fs_nodes_count(), ==, 1);
    gint64 now[2];
    note_outside(now);
    g_assert_cmpmem(now, sizeof now, at_first, sizeof at_first);
    chmod(fuzz_get_path("share"), 0700);
    nftw(fuzz_get_path("share"), check_entry, 16, FTW_PHYS);
    g_assert_true(sbx_tree_remove(fuzz_get_path("share"), NULL));
    g_auto(GStrv) beside = sbx_dir_list(fuzz_get_path("."), NULL);
    g_assert_cmpuint(g_strv_length(beside), ==, 1);
    return 0;
}

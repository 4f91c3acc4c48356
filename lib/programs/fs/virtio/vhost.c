#include "programs/fs/virtio/vhost.h"

#include <linux/virtio_config.h>
#include <linux/virtio_ring.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/reader.h"
#include "programs/fs/virtio/memory.h"
#include "programs/fs/virtio/ring.h"

/* The numbers are those of QEMU's docs/interop/vhost-user.rst. */
enum {
    GET_FEATURES = 1,
    SET_FEATURES,
    SET_OWNER,
    RESET_OWNER,
    SET_MEM_TABLE,
    SET_VRING_NUM = 8,
    SET_VRING_ADDR,
    SET_VRING_BASE,
    GET_VRING_BASE,
    SET_VRING_KICK,
    SET_VRING_CALL,
    SET_VRING_ERR,
    GET_PROTOCOL_FEATURES,
    SET_PROTOCOL_FEATURES,
    GET_QUEUE_NUM,
    SET_VRING_ENABLE,
};

enum {
    VERSION = 1,
    FLAG_REPLY = 1 << 2,
    FLAG_NEED_REPLY = 1 << 3,
    F_PROTOCOL_FEATURES = 30,
    PROTOCOL_F_MQ = 1 << 0,
    PROTOCOL_F_REPLY_ACK = 1 << 3,
    RING_INDEX_MASK = 0xff,
    PAYLOAD_MAX = 8 + SBX_FS_REGIONS_MAX * sizeof(SbxFsRegion),
};

#define FEATURES                                                                                   \
    (1ULL << VIRTIO_F_VERSION_1 | 1ULL << VIRTIO_RING_F_INDIRECT_DESC | 1ULL << F_PROTOCOL_FEATURES)

typedef struct {
    guint32 request;
    guint32 flags;
    guint32 size;
} Header;

typedef struct {
    Header header;
    SbxReader payload;
    int fds[SBX_FS_REGIONS_MAX];
    guint fd_count;
    gboolean has_answer;
    guint64 answer;
} Message;

static gboolean answer_with(Message *message, guint64 value)
{
    message->has_answer = TRUE;
    message->answer = value;
    return TRUE;
}

static gboolean set_memory(Message *message)
{
    guint32 count[2];
    if (!sbx_reader_copy(&message->payload, count, sizeof count) || count[0] != message->fd_count)
        return FALSE;
    sbx_fs_memory_clear();
    SbxFsRegion region;
    for (guint i = 0; i < message->fd_count; i++)
        if (!sbx_reader_copy(&message->payload, &region, sizeof region) ||
            !sbx_fs_memory_add(&region, message->fds[i]))
            return FALSE;
    return TRUE;
}

static gboolean take_fd(Message *message, int *fd)
{
    sbx_fd_close(fd);
    if (message->fd_count > 0) {
        *fd = g_steal_fd(&message->fds[0]);
        sbx_fd_set_nonblocking(*fd);
    }
    return TRUE;
}

static gboolean serve_ring(Message *message)
{
    guint32 state[2];
    if (!sbx_reader_copy(&message->payload, state, sizeof state) ||
        (state[0] & RING_INDEX_MASK) >= SBX_FS_RINGS)
        return FALSE;
    SbxFsRing *ring = &sbx_fs_rings[state[0] & RING_INDEX_MASK];
    guint32 value = state[1];
    switch (message->header.request) {
    case SET_VRING_NUM:
        ring->size = value <= SBX_FS_RING_SIZE_MAX && !(value & (value - 1)) ? value : 0;
        return ring->size > 0;
    case SET_VRING_ADDR:
        return sbx_reader_copy(&message->payload, &ring->descriptors, sizeof(guint64)) &&
               sbx_reader_copy(&message->payload, &ring->used, sizeof(guint64)) &&
               sbx_reader_copy(&message->payload, &ring->available, sizeof(guint64));
    case SET_VRING_BASE:
        ring->next = (guint16)value;
        return TRUE;
    case GET_VRING_BASE:
        /* QEMU stops the rings while a VM is paused. Requests that wait go on waiting. */
        sbx_fs_ring_want_kicks(ring, TRUE);
        sbx_fd_close(&ring->kick);
        return answer_with(message, state[0] | (guint64)ring->next << 32);
    case SET_VRING_KICK:
        return take_fd(message, &ring->kick);
    case SET_VRING_CALL:
        take_fd(message, &ring->call);
        /* An interrupt may have gone to the descriptor that this one replaces. */
        if (ring->size > 0)
            eventfd_write(ring->call, 1);
        return TRUE;
    case SET_VRING_ENABLE:
        ring->is_disabled = !value;
        return TRUE;
    default:
        return message->header.request == SET_VRING_ERR;
    }
}

static gboolean serve(Message *message)
{
    guint64 features = 0;
    switch (message->header.request) {
    case GET_FEATURES:
        return answer_with(message, FEATURES);
    case SET_FEATURES:
        return sbx_reader_copy(&message->payload, &features, sizeof features) &&
               !(features & 1ULL << VIRTIO_F_RING_PACKED);
    case GET_PROTOCOL_FEATURES:
        return answer_with(message, PROTOCOL_F_MQ | PROTOCOL_F_REPLY_ACK);
    case GET_QUEUE_NUM:
        return answer_with(message, SBX_FS_RINGS);
    case SET_OWNER:
    case SET_PROTOCOL_FEATURES:
        return TRUE;
    case RESET_OWNER:
        sbx_fs_vhost_reset();
        return TRUE;
    case SET_MEM_TABLE:
        return set_memory(message);
    default:
        return serve_ring(message);
    }
}

static gboolean receive_header(int socket, Message *message)
{
    union {
        struct cmsghdr aligned;
        char room[CMSG_SPACE(sizeof message->fds)];
    } control;
    struct iovec place = {&message->header, sizeof message->header};
    struct msghdr received = {.msg_iov = &place,
                              .msg_iovlen = 1,
                              .msg_control = &control,
                              .msg_controllen = sizeof control};
    ssize_t size = recvmsg(socket, &received, MSG_WAITALL | MSG_CMSG_CLOEXEC);
    const struct cmsghdr *rights = size > 0 ? CMSG_FIRSTHDR(&received) : NULL;
    if (rights && rights->cmsg_type == SCM_RIGHTS) {
        message->fd_count = MIN((rights->cmsg_len - CMSG_LEN(0)) / sizeof(int), SBX_FS_REGIONS_MAX);
        memcpy(message->fds, CMSG_DATA(rights), message->fd_count * sizeof(int));
    }
    return size == sizeof message->header;
}

static gboolean read_and_serve(int socket, Message *message, GError **error)
{
    guint8 payload[PAYLOAD_MAX];
    const Header *header = &message->header;
    if (!receive_header(socket, message))
        return FALSE;
    gboolean is_whole =
        header->size == 0 || (header->size <= sizeof payload &&
                              recv(socket, payload, header->size, MSG_WAITALL) == header->size);
    message->payload = (SbxReader){payload, is_whole ? header->size : 0};
    gboolean is_served = is_whole && serve(message);
    message->payload = (SbxReader){0};
    if (!is_served)
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "QEMU sent a vhost-user message of type %u that is unknown or malformed",
                        header->request);
    if (!message->has_answer && !(header->flags & FLAG_NEED_REPLY))
        return TRUE;
    Header reply = {header->request, VERSION | FLAG_REPLY, sizeof message->answer};
    struct iovec parts[] = {{&reply, sizeof reply}, {&message->answer, sizeof message->answer}};
    return sendmsg(socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = G_N_ELEMENTS(parts)},
                   MSG_NOSIGNAL | MSG_DONTWAIT) > 0;
}

gboolean sbx_fs_vhost_serve(int socket, GError **error)
{
    Message message = {0};
    gboolean goes_on = read_and_serve(socket, &message, error);
    for (guint i = 0; i < message.fd_count; i++)
        sbx_fd_close(&message.fds[i]);
    return goes_on;
}

void sbx_fs_vhost_reset(void)
{
    for (guint i = 0; i < SBX_FS_RINGS; i++) {
        sbx_fd_close(&sbx_fs_rings[i].kick);
        sbx_fd_close(&sbx_fs_rings[i].call);
        sbx_fs_rings[i] = (SbxFsRing){.kick = -1, .call = -1};
    }
    sbx_fs_memory_clear();
}

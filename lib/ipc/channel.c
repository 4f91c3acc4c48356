#include "ipc/channel.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/fd.h"

#define HANG_UP "the connection closed"

typedef struct {
    guint32 kind;
    guint32 stream;
    guint32 size;
} Header;

typedef union {
    struct cmsghdr header;
    char space[CMSG_SPACE(SBX_FRAME_FDS_MAX * sizeof(int))];
} Ancillary;

struct SbxChannel {
    int fd;
    gboolean is_socket;
    guint32 frame_max;

    Header header;
    GByteArray *payload;
    gsize received; /* of the header and the payload together */
    int fds[SBX_FRAME_FDS_MAX];

    GByteArray *queue;
    gsize sent;
};

SbxChannel *sbx_channel_new(int fd, guint32 frame_max)
{
    SbxChannel *channel = g_new0(SbxChannel, 1);
    struct stat info;
    channel->fd = fd;
    channel->is_socket = fstat(fd, &info) == 0 && S_ISSOCK(info.st_mode);
    channel->frame_max = frame_max;
    channel->payload = g_byte_array_new();
    channel->queue = g_byte_array_new();
    for (guint i = 0; i < SBX_FRAME_FDS_MAX; i++)
        channel->fds[i] = -1;
    return channel;
}

static void close_passed_fds(SbxChannel *channel)
{
    for (guint i = 0; i < SBX_FRAME_FDS_MAX; i++)
        sbx_fd_close(&channel->fds[i]);
}

void sbx_channel_free(SbxChannel *channel)
{
    close_passed_fds(channel);
    sbx_fd_close(&channel->fd);
    g_byte_array_unref(channel->payload);
    g_byte_array_unref(channel->queue);
    g_free(channel);
}

int sbx_channel_get_fd(const SbxChannel *channel)
{
    return channel->fd;
}

int sbx_channel_take_fd(SbxChannel *channel, guint index)
{
    return g_steal_fd(&channel->fds[index]);
}

gboolean sbx_channel_is_hang_up(const GError *error)
{
    return sbx_error_is(error, SBX_ERROR_STOPPED) && g_str_equal(error->message, HANG_UP);
}

static gboolean fail_transfer(GError **error, gboolean hung_up)
{
    if (hung_up || errno == ECONNRESET || errno == EPIPE)
        return sbx_fail(error, SBX_ERROR_STOPPED, HANG_UP);
    return sbx_fail_errno(error, "the connection failed");
}

static ssize_t read_some(SbxChannel *channel, void *buffer, gsize size)
{
    /* Descriptors come with a frame's first byte. The kernel closes any that come later. */
    if (!channel->is_socket || channel->received > 0)
        return read(channel->fd, buffer, size);
    close_passed_fds(channel);
    Ancillary ancillary;
    struct msghdr message = {.msg_iov = &(struct iovec){buffer, size},
                             .msg_iovlen = 1,
                             .msg_control = &ancillary,
                             .msg_controllen = sizeof ancillary};
    ssize_t count = recvmsg(channel->fd, &message, MSG_CMSG_CLOEXEC);
    struct cmsghdr *rights = count > 0 ? CMSG_FIRSTHDR(&message) : NULL;
    if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS)
        memcpy(channel->fds, CMSG_DATA(rights),
               MIN(rights->cmsg_len - CMSG_LEN(0), sizeof channel->fds));
    return count;
}

/* Fills `buffer`, which holds the frame's bytes from offset `start`. */
static SbxReadResult fill(SbxChannel *channel, void *buffer, gsize start, gsize size,
                          GError **error)
{
    while (channel->received < start + size) {
        gsize have = channel->received - start;
        ssize_t count = read_some(channel, (char *)buffer + have, size - have);
        if (count < 0 && sbx_errno_is_transient())
            return SBX_READ_PENDING;
        if (count <= 0) {
            fail_transfer(error, count == 0);
            return SBX_READ_FAILED;
        }
        channel->received += (gsize)count;
    }
    return SBX_READ_DONE;
}

SbxReadResult sbx_channel_read(SbxChannel *channel, SbxFrame *frame, GError **error)
{
    SbxReadResult result = fill(channel, &channel->header, 0, sizeof(Header), error);
    if (result != SBX_READ_DONE)
        return result;
    guint32 kind = GUINT32_FROM_LE(channel->header.kind);
    guint32 size = GUINT32_FROM_LE(channel->header.size);
    if (kind < SBX_FRAME_MESSAGE || kind > SBX_FRAME_STOP || size > channel->frame_max) {
        sbx_error_set(error, SBX_ERROR_PROTOCOL, "a frame of kind %u and %u bytes arrived", kind,
                      size);
        return SBX_READ_FAILED;
    }
    g_byte_array_set_size(channel->payload, size);
    result = fill(channel, channel->payload->data, sizeof(Header), size, error);
    if (result != SBX_READ_DONE)
        return result;
    channel->received = 0;
    *frame =
        (SbxFrame){kind, GUINT32_FROM_LE(channel->header.stream), size, channel->payload->data};
    return SBX_READ_DONE;
}

SbxReadResult sbx_channel_read_message(SbxChannel *channel, SbxMessage **message, GError **error)
{
    SbxFrame frame;
    SbxReadResult result = sbx_channel_read(channel, &frame, error);
    if (result != SBX_READ_DONE)
        return result;
    if (frame.kind != SBX_FRAME_MESSAGE) {
        sbx_error_set(error, SBX_ERROR_PROTOCOL, "stream data arrived in place of a message");
        return SBX_READ_FAILED;
    }
    g_autoptr(SbxMessage) decoded = sbx_message_decode(frame.payload, frame.size, error);
    if (!decoded || !sbx_message_check(decoded, error))
        return SBX_READ_FAILED;
    *message = g_steal_pointer(&decoded);
    return SBX_READ_DONE;
}

void sbx_channel_queue(SbxChannel *channel, SbxFrameKind kind, guint32 stream, const void *payload,
                       gsize size)
{
    Header header = {GUINT32_TO_LE(kind), GUINT32_TO_LE(stream), GUINT32_TO_LE(size)};
    g_byte_array_append(channel->queue, (guint8 *)&header, sizeof header);
    if (size > 0)
        g_byte_array_append(channel->queue, payload, (guint)size);
}

gssize sbx_channel_queue_from(SbxChannel *channel, guint32 stream, int fd, gsize most)
{
    guint start = channel->queue->len;
    guint8 *frame =
        g_byte_array_set_size(channel->queue, start + sizeof(Header) + most)->data + start;
    ssize_t count = read(fd, frame + sizeof(Header), most);
    Header header = {GUINT32_TO_LE(SBX_FRAME_DATA), GUINT32_TO_LE(stream), GUINT32_TO_LE(count)};
    memcpy(frame, &header, sizeof header);
    g_byte_array_set_size(channel->queue, count > 0 ? start + sizeof header + count : start);
    return count;
}

void sbx_channel_queue_message(SbxChannel *channel, SbxMessage *message)
{
    g_autoptr(GBytes) bytes = sbx_message_encode(message);
    sbx_channel_queue(channel, SBX_FRAME_MESSAGE, 0, g_bytes_get_data(bytes, NULL),
                      g_bytes_get_size(bytes));
}

gsize sbx_channel_get_backlog(const SbxChannel *channel)
{
    return channel->queue->len - channel->sent;
}

static ssize_t write_some(SbxChannel *channel, const int *fds, guint fd_count)
{
    struct iovec bytes = {channel->queue->data + channel->sent, sbx_channel_get_backlog(channel)};
    if (!channel->is_socket)
        return write(channel->fd, bytes.iov_base, bytes.iov_len);
    struct msghdr message = {.msg_iov = &bytes, .msg_iovlen = 1};
    Ancillary ancillary = {.space = {0}};
    if (fd_count > 0) {
        ancillary.header.cmsg_level = SOL_SOCKET;
        ancillary.header.cmsg_type = SCM_RIGHTS;
        ancillary.header.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
        memcpy(CMSG_DATA(&ancillary.header), fds, fd_count * sizeof(int));
        message.msg_control = &ancillary;
        message.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
    }
    return sendmsg(channel->fd, &message, MSG_NOSIGNAL);
}

/* Sets `fd_count` to 0 once the descriptors have gone. */
static gboolean flush_with_fds(SbxChannel *channel, const int *fds, guint *fd_count, GError **error)
{
    while (sbx_channel_get_backlog(channel) > 0) {
        ssize_t count = write_some(channel, fds, *fd_count);
        if (count < 0 && !sbx_errno_is_transient())
            return fail_transfer(error, FALSE);
        if (count <= 0)
            break;
        channel->sent += (gsize)count;
        *fd_count = 0;
    }
    if (channel->sent > 0 && channel->sent >= sbx_channel_get_backlog(channel)) {
        g_byte_array_remove_range(channel->queue, 0, (guint)channel->sent);
        channel->sent = 0;
    }
    return TRUE;
}

gboolean sbx_channel_flush(SbxChannel *channel, GError **error)
{
    return flush_with_fds(channel, NULL, &(guint){0}, error);
}

gboolean sbx_channel_send(SbxChannel *channel, SbxMessage *message, const int *fds, guint fd_count,
                          SbxWait wait, GError **error)
{
    g_assert(fd_count <= SBX_FRAME_FDS_MAX);
    sbx_channel_queue_message(channel, message);
    while (flush_with_fds(channel, fds, &fd_count, error)) {
        if (sbx_channel_get_backlog(channel) == 0)
            return TRUE;
        if (!sbx_wait_fd(wait, channel->fd, POLLOUT, error))
            break;
    }
    return FALSE;
}

SbxMessage *sbx_channel_receive(SbxChannel *channel, SbxWait wait, GError **error)
{
    SbxMessage *message = NULL;
    while (sbx_channel_read_message(channel, &message, error) == SBX_READ_PENDING)
        if (!sbx_wait_fd(wait, channel->fd, POLLIN, error))
            break;
    return message;
}

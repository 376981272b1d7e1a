#include "nodelet/gateway/channel/channel.h"

#include "common/base/buf.h"
#include "common/base/log.h"
#include "common/base/mem.h"
#include "common/base/text.h"
#include "proto/wire/message.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#define VERSION 1
#define READ_BYTES (64 * KIB)
#define READS_PER_POLL_MAX 64
#define FRAME_BYTES_MAX (16 * MIB)
#define BACKLOG_BYTES_MAX (64 * MIB)

/* In the machine's byte order. The descriptors travel with its first byte. */
struct head {
    uint32_t len;
    uint16_t version, fd_count;
};

struct parcel {
    STAILQ_ENTRY(parcel) link;
    struct buf bytes;
    struct channel_fds fds;
};

union control {
    struct cmsghdr head;
    char room[CMSG_SPACE(sizeof(struct channel_fds))];
};

struct channel {
    int fd;
    struct watch *watch;
    const struct channel_events *events;
    void *ctx;
    struct task close;
    bool broken;
    STAILQ_HEAD(, parcel) backlog;
    size_t backlog_bytes;
    struct buf in, in_fds;
};

int channel_address(const char *text, struct sockaddr_un *ret_address, struct err *err) {
    const char *path = text_after(text, "unix:");
    *ret_address = (struct sockaddr_un){ .sun_family = AF_UNIX };
    if (!path || !path[0] || strlen(path) >= sizeof ret_address->sun_path)
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "\"%s\" is not a gateway's address; write unix:PATH, with a path of under %zu bytes", text,
                       sizeof ret_address->sun_path);
    text_copy(ret_address->sun_path, path);
    return 0;
}

static uint16_t count_fds(struct channel_fds fds) { return (uint16_t)((fds.fd[0] >= 0) + (fds.fd[1] >= 0)); }

static void close_fds(struct channel_fds *fds) {
    for (size_t i = 0; i < COUNT_OF(fds->fd); i++) drop_fd(&fds->fd[i]);
}

static void break_off(struct channel *channel, const char *cause) {
    if (cause && !channel->broken) log_error("cutting the connection between nodelet and gateway: %s", cause);
    channel->broken = true;
    watch_set(channel->watch, 0);
    task_schedule(&channel->close);
}

static void drop_first(struct channel *channel) {
    struct parcel *parcel = STAILQ_FIRST(&channel->backlog);
    STAILQ_REMOVE_HEAD(&channel->backlog, link);
    close_fds(&parcel->fds);
    buf_free(&parcel->bytes);
    free(parcel);
}

static ssize_t write_parcel(int fd, const struct parcel *parcel) {
    size_t fds_bytes = count_fds(parcel->fds) * sizeof(int);
    union control control = { { CMSG_LEN(fds_bytes), SOL_SOCKET, SCM_RIGHTS } };
    memcpy(CMSG_DATA(&control.head), parcel->fds.fd, fds_bytes);
    struct msghdr message = { .msg_iov = &(struct iovec){ parcel->bytes.ptr, parcel->bytes.len },
                              .msg_iovlen = 1,
                              .msg_control = fds_bytes ? &control : NULL,
                              .msg_controllen = fds_bytes ? CMSG_SPACE(fds_bytes) : 0 };
    return sendmsg(fd, &message, MSG_NOSIGNAL);
}

static void flush(struct channel *channel) {
    for (struct parcel *parcel; (parcel = STAILQ_FIRST(&channel->backlog));) {
        ssize_t len = write_parcel(channel->fd, parcel);
        if (len < 0 && errno == EAGAIN) break;
        if (len < 0) return break_off(channel, errno == EPIPE || errno == ECONNRESET ? NULL : strerror(errno));
        close_fds(&parcel->fds);
        buf_consume(&parcel->bytes, (size_t)len);
        channel->backlog_bytes -= (size_t)len;
        if (parcel->bytes.len == 0) drop_first(channel);
    }
    watch_set(channel->watch, WATCH_READ | (channel->backlog_bytes ? WATCH_WRITE : 0));
}

void channel_send(struct channel *channel, const void *message, struct channel_fds fds) {
    if (channel->backlog_bytes > BACKLOG_BYTES_MAX) break_off(channel, "the other side reads nothing");
    if (channel->broken) return close_fds(&fds);
    struct parcel *parcel = mem_new(struct parcel);
    parcel->fds = fds;
    struct head head = { (uint32_t)protobuf_c_message_get_packed_size(message), VERSION, count_fds(fds) };
    buf_append(&parcel->bytes, slice_of(&head, sizeof head));
    message_pack(message, &parcel->bytes);
    STAILQ_INSERT_TAIL(&channel->backlog, parcel, link);
    channel->backlog_bytes += parcel->bytes.len;
    flush(channel);
}

bool channel_is_backlogged(const struct channel *channel) { return channel->backlog_bytes > 0 || channel->broken; }

static int next_fd(struct channel *channel) {
    int fd = -1;
    if (channel->in_fds.len == 0) return -1;
    memcpy(&fd, channel->in_fds.ptr, sizeof fd);
    buf_consume(&channel->in_fds, sizeof fd);
    return fd;
}

static void deliver(struct channel *channel) {
    struct head head;
    while (channel->in.len >= sizeof head) {
        memcpy(&head, channel->in.ptr, sizeof head);
        if (head.version != VERSION || head.len > FRAME_BYTES_MAX || head.fd_count > CHANNEL_FDS_MAX)
            return break_off(channel, "the two are of different releases; restart both");
        if (channel->in.len - sizeof head < head.len) return;
        struct err err;
        scoped(drop_message) void *message =
            message_unpack(channel->events->incoming, slice_of(channel->in.ptr + sizeof head, head.len), &err);
        if (!message) return break_off(channel, err.text);
        buf_consume(&channel->in, sizeof head + head.len);
        scoped(close_fds) struct channel_fds fds = CHANNEL_NO_FDS;
        for (size_t i = 0; i < head.fd_count; i++) fds.fd[i] = next_fd(channel);
        channel->events->received(channel->ctx, message, &fds);
    }
}

void channel_poll(struct channel *channel) {
    for (int i = 0; i < READS_PER_POLL_MAX && !channel->broken; i++) {
        union control control;
        struct msghdr message = { .msg_iov = &(struct iovec){ buf_reserve(&channel->in, READ_BYTES), READ_BYTES },
                                  .msg_iovlen = 1,
                                  .msg_control = &control,
                                  .msg_controllen = sizeof control };
        ssize_t len = recvmsg(channel->fd, &message, MSG_CMSG_CLOEXEC);
        if (len < 0 && errno == EAGAIN) return;
        if (len <= 0) return break_off(channel, NULL);
        channel->in.len += (size_t)len;
        if (CMSG_FIRSTHDR(&message))
            buf_append(&channel->in_fds, slice_of(CMSG_DATA(&control.head), control.head.cmsg_len - CMSG_LEN(0)));
        if (message.msg_flags & MSG_CTRUNC) return break_off(channel, "no more files can be opened; raise the limit");
        deliver(channel);
    }
}

static void on_ready(void *ctx, unsigned events) {
    struct channel *channel = ctx;
    if (events & WATCH_READ) channel_poll(channel);
    if (!channel->broken && (events & WATCH_WRITE)) flush(channel);
}

struct channel *channel_new(struct loop *loop, int fd, const struct channel_events *events, void *ctx,
                            struct err *err) {
    struct channel *channel = mem_new(struct channel);
    *channel = (struct channel){
        .fd = fd, .events = events, .ctx = ctx, .close = { .loop = loop, .run = events->closed, .ctx = ctx }
    };
    STAILQ_INIT(&channel->backlog);
    if (!(channel->watch = watch_new(loop, fd, on_ready, channel, err))) {
        channel_free(channel);
        return NULL;
    }
    watch_set(channel->watch, WATCH_READ);
    return channel;
}

void channel_free(struct channel *channel) {
    if (!channel) return;
    task_cancel(&channel->close);
    watch_free(channel->watch);
    drop_fd(&channel->fd);
    while (!STAILQ_EMPTY(&channel->backlog)) drop_first(channel);
    for (int fd; (fd = next_fd(channel)) >= 0;) drop_fd(&fd);
    buf_free(&channel->in);
    buf_free(&channel->in_fds);
    free(channel);
}

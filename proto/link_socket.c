#include "proto/link_socket.h"

#include "common/base/text.h"

#include <errno.h>
#include <sys/socket.h>

#define CHUNK_BYTES (64 * KIB)

union fd_control {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

int link_address_parse(const char *address, struct sockaddr_un *ret_address, struct err *err) {
    const char *path = text_after(address, "unix:");
    *ret_address = (struct sockaddr_un){ .sun_family = AF_UNIX };
    if (!path || !path[0] || strlen(path) >= sizeof ret_address->sun_path)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "\"%s\" is not unix:PATH with a path under %zu bytes", address,
                       sizeof ret_address->sun_path);
    text_copy(ret_address->sun_path, path);
    return 0;
}

int link_socket_init(struct link_socket *link, struct loop *loop, int fd, watch_fn *ready, void *ctx, struct err *err) {
    *link = (struct link_socket){ .fd = fd, .fd_to_send = -1, .watch = watch_new(loop, fd, ready, ctx, err) };
    if (link->watch) return 0;
    drop_fd(&link->fd);
    return -1;
}

void link_socket_close(struct link_socket *link) {
    watch_free(take_ptr(&link->watch));
    drop_fd(&link->fd);
    drop_fd(&link->fd_to_send);
    buf_free(&link->in);
    buf_free(&link->out);
}

bool link_socket_read(struct link_socket *link, int *ret_fd) {
    struct iovec room = { buf_reserve(&link->in, CHUNK_BYTES), CHUNK_BYTES };
    union fd_control control = { 0 };
    struct msghdr message = { .msg_iov = &room, .msg_iovlen = 1 };
    if (ret_fd) { /* CMSG_LEN, not CMSG_SPACE, whose padding has room for a second descriptor. */
        message.msg_control = &control;
        message.msg_controllen = CMSG_LEN(sizeof(int));
    }
    ssize_t n = recvmsg(link->fd, &message, MSG_CMSG_CLOEXEC);
    if (n <= 0) return n < 0 && (errno == EAGAIN || errno == EINTR);
    link->in.len += (size_t)n;
    if (ret_fd && control.header.cmsg_type == SCM_RIGHTS && control.header.cmsg_len == CMSG_LEN(sizeof(int)))
        memcpy(ret_fd, CMSG_DATA(&control.header), sizeof(int));
    return true;
}

void link_socket_flush(struct link_socket *link) {
    if (link->out.len && !link->unwritable) {
        struct iovec bytes = { link->out.ptr, link->out.len };
        union fd_control control = { .header = { CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
        struct msghdr message = { .msg_iov = &bytes, .msg_iovlen = 1 };
        if (link->fd_to_send >= 0) {
            memcpy(CMSG_DATA(&control.header), &link->fd_to_send, sizeof(int));
            message.msg_control = &control;
            message.msg_controllen = sizeof control;
        }
        ssize_t n = sendmsg(link->fd, &message, MSG_NOSIGNAL);
        link->unwritable = n < 0 && errno != EAGAIN && errno != EINTR;
        if (n > 0) {
            buf_consume(&link->out, (size_t)n);
            drop_fd(&link->fd_to_send);
        }
    }
    if (link->unwritable) buf_consume(&link->out, link->out.len);
}

enum call_event link_socket_drain(struct link_socket *link, struct call *call, struct err *err) {
    for (;;) {
        if (link->out.len >= CHUNK_BYTES) link_socket_flush(link);
        link->backlogged = link->out.len >= CHUNK_BYTES;
        if (link->backlogged || link->unwritable) return CALL_WAIT;
        struct slice message;
        enum call_event event = call_receive_bytes(call, &message, err);
        if (event != CALL_MESSAGE) return event;
        if (link->fd_to_send < 0) link->fd_to_send = call_take_fd(call);
        frame_append(&link->out, FRAME_MESSAGE, message);
    }
}

void link_socket_wait(struct link_socket *link, unsigned events) {
    watch_set(link->watch, events | (link->out.len || link->backlogged ? WATCH_WRITE : 0));
}

void link_socket_trim(struct link_socket *link) {
    if (!link->in.len && link->in.cap > 2 * CHUNK_BYTES) buf_free(&link->in);
    if (!link->out.len && link->out.cap > 2 * CHUNK_BYTES) buf_free(&link->out);
}

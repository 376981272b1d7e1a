#include "nodelet/init/peer.h"

#include <errno.h>
#include <sys/socket.h>

#define READ_BYTES (128 * KIB)
#define KEPT_BUFFER_BYTES_MAX MIB

void peer_receive(struct peer *peer) {
    ssize_t n = read(peer->port.fd, buf_reserve(&peer->in, READ_BYTES), READ_BYTES);
    if (n > 0)
        peer->in.len += (size_t)n;
    else if (n == 0 || (errno != EAGAIN && errno != EINTR))
        peer->gone = true;
}

void peer_flush(struct peer *peer) {
    if (peer->out.len == 0) return;
    ssize_t n = send(peer->port.fd, peer->out.ptr, peer->out.len, MSG_NOSIGNAL);
    if (n >= 0)
        buf_consume(&peer->out, (size_t)n);
    else if (errno != EAGAIN && errno != EINTR)
        peer->gone = true;
}

void peer_close(struct peer *peer) {
    drop_fd(&peer->port.fd);
    buf_free(&peer->in);
    buf_free(&peer->out);
}

bool peer_broke(const struct peer *peer) {
    struct pollfd state = { .fd = peer->port.fd };
    return peer->gone && poll(&state, 1, 0) > 0;
}

bool peer_has_frame(const struct peer *peer) {
    struct frame frame;
    struct err err;
    return frame_parse(buf_slice(&peer->in), MESSAGE_BYTES_MAX, &frame, &err) != 0;
}

/* What one large message made room for would otherwise count against the workspace's memory until the call ends. */
static void shrink(struct buf *buf) {
    if (buf->cap <= KEPT_BUFFER_BYTES_MAX || buf->len > READ_BYTES) return;
    struct buf small = { 0 };
    buf_append(&small, buf_slice(buf));
    buf_free(buf);
    *buf = small;
}

int peer_take(struct peer *peer, enum frame_type type, const ProtobufCMessageDescriptor *descriptor, void *ret_message,
              struct err *err) {
    struct frame frame;
    int rc = frame_parse(buf_slice(&peer->in), MESSAGE_BYTES_MAX, &frame, err);
    if (rc > 0 && (peer->finished || (frame.type != type && frame.type != FRAME_FINISH)))
        rc = err_set(err, ERR_MALFORMED, 0, "a frame of type %d came out of order", frame.type);
    peer->gone |= rc < 0;
    if (rc <= 0) return rc;

    peer->finished = frame.type == FRAME_FINISH;
    bool wanted = descriptor && !peer->finished;
    void *message = wanted ? message_unpack(descriptor, frame.body, err) : NULL;
    buf_consume(&peer->in, FRAME_HEAD_BYTES + frame.body.len);
    shrink(&peer->in);
    memcpy(ret_message, &message, sizeof message);
    return wanted && !message ? -1 : 1;
}

/* Without a time limit: the nodelet ends a call by closing the connection, and so does its death. */
static int wait_for(struct peer *peer, short events, struct err *err) {
    if (peer->gone) return err_set(err, ERR_CANCELED, 0, "the call was cancelled");
    struct pollfd state = { .fd = peer->port.fd, .events = (short)(events | POLLRDHUP) };
    /* A reader finds the end for itself, after the frames that came before it. */
    if (poll(&state, 1, -1) > 0 && events == POLLOUT && state.revents & POLLRDHUP) peer->gone = true;
    return 0;
}

int peer_await(struct peer *peer, const ProtobufCMessageDescriptor *descriptor, void *ret_message, struct err *err) {
    for (;;) {
        int rc = peer_take(peer, FRAME_MESSAGE, descriptor, ret_message, err);
        if (rc != 0) return rc < 0 ? -1 : !peer->finished;
        if (wait_for(peer, POLLIN, err) < 0) return -1;
        peer_receive(peer);
    }
}

int peer_drain(struct peer *peer, struct err *err) {
    for (peer_flush(peer); peer->out.len > 0; peer_flush(peer))
        if (wait_for(peer, POLLOUT, err) < 0) return -1;
    return 0;
}

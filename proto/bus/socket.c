#include "proto/bus/socket.h"

#include "proto/wire/method.h"

#include <errno.h>

#define MESSAGES_PER_TURN 256
/* Credit bounds what each call has in flight, so this is reached only when a peer has stopped reading. */
#define QUEUED_MESSAGES_MAX 65536

struct bus_socket {
    void *raw;
    struct watch *watch;
    struct task drain;
    bus_socket_fn *received;
    void *ctx;
};

static bool receive_one(struct bus_socket *socket) {
    zmq_msg_t parts[BUS_PARTS_MAX + 1];
    size_t count = 0;
    for (bool more = true; more;) {
        zmq_msg_t *part = &parts[count];
        zmq_msg_init(part);
        bool got = zmq_msg_recv(part, socket->raw, ZMQ_DONTWAIT) >= 0;
        more = got ? zmq_msg_more(part) : errno == EINTR;
        if (got && count < BUS_PARTS_MAX)
            count++;
        else
            zmq_msg_close(part);
    }
    if (count) socket->received(socket->ctx, parts, count);
    for (size_t i = 0; i < count; i++) zmq_msg_close(&parts[i]);
    return count > 0;
}

/* ZMQ_FD signals only a change, and any call on the socket may swallow the signal. So this runs after each of them,
 * and goes on until a receive has found nothing. */
static void drain(void *ctx) {
    struct bus_socket *socket = ctx;
    for (int i = 0; i < MESSAGES_PER_TURN; i++)
        if (!receive_one(socket)) return;
    task_schedule(&socket->drain);
}

static void on_ready(void *ctx, unsigned events) { drain(ctx); }

struct bus_socket *bus_socket_new(struct loop *loop, void *context, int type, bus_socket_fn *received, void *ctx,
                                  struct err *err) {
    struct bus_socket *socket = mem_new(struct bus_socket);
    *socket = (struct bus_socket){ .raw = zmq_socket(context, type),
                                   .drain = { .loop = loop, .run = drain, .ctx = socket },
                                   .received = received,
                                   .ctx = ctx };
    int fd;
    int64_t bytes_max = MESSAGE_BYTES_MAX + MIB;
    if (!socket->raw || !bus_socket_set_int(socket, ZMQ_LINGER, 0) ||
        !bus_socket_set_int(socket, ZMQ_SNDHWM, QUEUED_MESSAGES_MAX) ||
        !bus_socket_set(socket, ZMQ_MAXMSGSIZE, slice_of(&bytes_max, sizeof bytes_max)) ||
        zmq_getsockopt(socket->raw, ZMQ_FD, &fd, &(size_t){ sizeof fd }) < 0)
        err_set(err, ERR_INTERNAL, 0, "cannot make a ZeroMQ socket: %s", zmq_strerror(errno));
    else
        socket->watch = watch_new(loop, fd, on_ready, socket, err);
    if (!socket->watch) {
        bus_socket_free(socket);
        return NULL;
    }
    watch_set(socket->watch, WATCH_READ);
    task_schedule(&socket->drain);
    return socket;
}

void bus_socket_free(struct bus_socket *socket) {
    if (!socket) return;
    task_cancel(&socket->drain);
    watch_free(socket->watch);
    if (socket->raw) zmq_close(socket->raw);
    free(socket);
}

void *bus_socket_raw(struct bus_socket *socket) { return socket->raw; }

bool bus_socket_set(struct bus_socket *socket, int option, struct slice value) {
    return zmq_setsockopt(socket->raw, option, value.ptr, value.len) == 0;
}

bool bus_socket_set_int(struct bus_socket *socket, int option, int value) {
    return bus_socket_set(socket, option, slice_of(&value, sizeof value));
}

bool bus_socket_send(struct bus_socket *socket, const struct slice *parts, size_t count) {
    task_schedule(&socket->drain);
    for (size_t i = 0; i < count;) {
        if (zmq_send(socket->raw, parts[i].ptr, parts[i].len, ZMQ_DONTWAIT | (i + 1 < count ? ZMQ_SNDMORE : 0)) >= 0)
            i++;
        else if (errno != EINTR)
            return false;
    }
    return true;
}

void bus_context_free(void *context) {
    while (context && zmq_ctx_term(context) < 0 && errno == EINTR) {
    }
}

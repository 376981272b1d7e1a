#include "proto/pump.h"

#include <errno.h>
#include <sys/socket.h>

#define CHUNK_BYTES (64 * KIB)

/* A request's fields begin as a response's do, so this type reads both. */
typedef Bothy__V1__PortServiceForwardResponse Piece;

struct pump {
    struct call *call;
    enum pump_side side;
    int fd;
    struct watch *watch;
    struct pump_events events;
    Piece *piece; /* Not yet all written. */
    size_t written_bytes;
    bool readable, read_all, wrote_all;
};

static void note(const struct pump *pump, bool to_socket, size_t bytes) {
    if (pump->events.moved) pump->events.moved(pump->events.ctx, to_socket, bytes);
}

static int lost(struct err *err) { return err_set(err, ERR_UNAVAILABLE, errno, "the connection was lost"); }

static void send_piece(const struct pump *pump, struct slice bytes) {
    Bothy__V1__PortServiceForwardRequest request = BOTHY__V1__PORT_SERVICE_FORWARD_REQUEST__INIT;
    Piece response = BOTHY__V1__PORT_SERVICE_FORWARD_RESPONSE__INIT;
    request.data = response.data = bytes_of_slice(bytes);
    request.end = response.end = pump->read_all;
    call_send(pump->call, pump->side == PUMP_CLIENT ? (const void *)&request : &response);
}

static int from_socket(struct pump *pump, struct err *err) {
    uint8_t bytes[CHUNK_BYTES];
    while (pump->readable && !pump->read_all && call_has_room(pump->call)) {
        ssize_t len = recv(pump->fd, bytes, sizeof bytes, 0);
        if (len < 0 && errno != EAGAIN && errno != EINTR) return lost(err);
        pump->readable = len == sizeof bytes;
        if (len < 0) break;
        pump->read_all = len == 0;
        send_piece(pump, slice_of(bytes, (size_t)len));
        if (len) note(pump, false, (size_t)len);
    }
    if (pump->read_all && pump->side == PUMP_CLIENT) call_finish(pump->call);
    return 0;
}

static void end_writing(struct pump *pump) {
    if (!pump->wrote_all) (void)shutdown(pump->fd, SHUT_WR);
    pump->wrote_all = true;
}

/* False while the socket has no room for the rest. A peer that has closed may still have an answer to be read. */
static bool write_piece(struct pump *pump) {
    ProtobufCBinaryData data = pump->piece->data;
    while (!pump->wrote_all && pump->written_bytes < data.len) {
        ssize_t len = send(pump->fd, data.data + pump->written_bytes, data.len - pump->written_bytes, MSG_NOSIGNAL);
        if (len < 0 && (errno == EAGAIN || errno == EINTR)) return false;
        if (len < 0) pump->wrote_all = true;
        if (len < 0) break;
        pump->written_bytes += (size_t)len;
        note(pump, true, (size_t)len);
    }
    if (pump->piece->end) end_writing(pump);
    message_free(take_ptr(&pump->piece));
    pump->written_bytes = 0;
    return true;
}

static enum call_event to_socket(struct pump *pump, struct err *err) {
    while (!pump->piece || write_piece(pump)) {
        struct slice packed;
        enum call_event event = call_receive_bytes(pump->call, &packed, err);
        if (event == CALL_DONE) end_writing(pump);
        if (event != CALL_MESSAGE) return event;
        if (!(pump->piece = message_unpack(&bothy__v1__port_service_forward_response__descriptor, packed, err)))
            return CALL_FAILED;
    }
    return CALL_WAIT;
}

/* A client waits for the server's word, since closing first would cancel what is still on its way. */
static int step(struct pump *pump, struct err *err) {
    if (pump->side == PUMP_SERVER && call_peer_closed(pump->call))
        return err_set(err, ERR_CANCELED, 0, "the caller went away");
    enum call_event event = to_socket(pump, err);
    if (event == CALL_FAILED || from_socket(pump, err) < 0) return -1;
    return pump->side == PUMP_CLIENT ? event == CALL_DONE : pump->read_all && pump->wrote_all;
}

static void wake(void *ctx) {
    struct pump *pump = ctx;
    struct err err;
    int rc = step(pump, &err);
    bool reads = !pump->read_all && call_has_room(pump->call);
    watch_set(pump->watch, rc ? 0 : (reads ? WATCH_READ : 0) | (pump->piece ? WATCH_WRITE : 0));
    if (rc == 0) return;
    call_watch(pump->call, NULL, NULL);
    pump->events.ended(pump->events.ctx, rc < 0 ? &err : NULL);
}

static void on_ready(void *ctx, unsigned events) {
    struct pump *pump = ctx;
    if (events & WATCH_READ) pump->readable = true;
    wake(pump);
}

struct pump *pump_new(struct call *call, enum pump_side side, int fd, struct pump_events events, struct err *err) {
    scoped(drop_mem) struct pump *pump = mem_new(struct pump);
    *pump = (struct pump){ .call = call, .side = side, .fd = fd, .events = events, .readable = true };
    if (!(pump->watch = watch_new(call_loop(call), fd, on_ready, pump, err))) return NULL;
    call_watch(call, wake, pump);
    return take_ptr(&pump);
}

void pump_free(struct pump *pump) {
    if (!pump) return;
    call_watch(pump->call, NULL, NULL);
    watch_free(pump->watch);
    message_free(pump->piece);
    free(pump);
}

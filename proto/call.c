#include "proto/call.h"

#include "common/base/clock.h"
#include <assert.h>
#include <stdarg.h>
#include <stdio.h>

struct queued {
    STAILQ_ENTRY(queued) link;
    size_t len;
    uint8_t bytes[];
};

struct call {
    struct pair *pair;
    struct call *peer;
    struct task wake;
    bool closed;

    /* What the peer has sent to this end. */
    STAILQ_HEAD(, queued) inbox;
    size_t inbox_bytes;
    bool inbox_ended;
    struct err *failure; /* Reported once the inbox is empty. */
    int fd;

    /* What the last receive lent to the holder. */
    struct queued *lent_bytes;
    void *lent_message;

    call_answer_fn *answer;
    call_handler_fn *handler;
    void *helper_ctx;
};

struct pair {
    struct call client, server;
    const struct method *method;
    CallHeader *header;
    bool broken;
    call_end_fn *ended;
    uint64_t start_us;
};

static bool is_server(const struct call *call) { return call == &call->pair->server; }

static void wake(struct call *call) {
    if (call->wake.run) task_schedule(&call->wake);
}

static void init_end(struct call *call, struct pair *pair, struct call *peer, struct loop *loop) {
    *call = (struct call){ .pair = pair, .peer = peer, .wake.loop = loop, .fd = -1 };
    STAILQ_INIT(&call->inbox);
}

struct call *call_open(struct loop *loop, enum method_id method, const CallHeader *header, struct call **ret_server) {
    struct pair *pair = mem_new(struct pair);
    pair->method = method_get(method);
    pair->header = header ? message_clone(header) : NULL;
    init_end(&pair->client, pair, &pair->server, loop);
    init_end(&pair->server, pair, &pair->client, loop);
    *ret_server = &pair->server;
    return &pair->client;
}

static struct queued *pop(struct call *call) {
    struct queued *queued = STAILQ_FIRST(&call->inbox);
    STAILQ_REMOVE_HEAD(&call->inbox, link);
    call->inbox_bytes -= sizeof *queued + queued->len;
    return queued;
}

static void empty_inbox(struct call *call) {
    while (!STAILQ_EMPTY(&call->inbox)) free(pop(call));
}

static void take_back_loans(struct call *call) {
    free(take_ptr(&call->lent_bytes));
    message_free(take_ptr(&call->lent_message));
}

static void end_inbox(struct call *call, const struct err *err) {
    call->inbox_ended = true;
    if (err && !call->failure) call->failure = mem_copy(err, sizeof *err);
    wake(call);
}

void call_close(struct call *call, const struct err *err) {
    if (!call) return;
    assert(!call->closed && (!err || err->reason != ERR_NONE));
    struct call *peer = call->peer;
    if (call->pair->ended && is_server(call))
        call->pair->ended(call->pair->method, call_header(call), err, clock_monotonic_us() - call->pair->start_us);
    if (!peer->closed && is_server(call)) {
        end_inbox(peer, err);
    } else if (!peer->closed) {
        empty_inbox(peer);
        end_inbox(peer, &(struct err){ ERR_CANCELED, "the caller went away" });
    }
    call->closed = true;
    call_watch(call, NULL, NULL);
    empty_inbox(call);
    take_back_loans(call);
    free(take_ptr(&call->failure));
    drop_fd(&call->fd);
    if (!peer->closed) return;
    message_free(call->pair->header);
    free(call->pair);
}

void call_break(struct call *client) {
    if (!client) return;
    assert(!is_server(client));
    client->pair->broken = true;
    call_close(client, NULL);
}

bool call_peer_broke(const struct call *server) { return server->pair->broken; }

void call_close_like(struct call *client, const struct call *server) {
    call_peer_broke(server) ? call_break(client) : call_close(client, NULL);
}

void call_watch(struct call *call, loop_fn *run, void *ctx) {
    call->wake.run = run;
    call->wake.ctx = ctx;
    run ? task_schedule(&call->wake) : task_cancel(&call->wake);
}

static void close_if_alone(void *call) {
    if (call_peer_closed(call)) call_close(call, NULL);
}

void call_close_after_peer(struct call *client) { call_watch(client, close_if_alone, client); }

struct loop *call_loop(const struct call *call) { return call->wake.loop; }

const struct method *call_method(const struct call *call) { return call->pair->method; }

const CallHeader *call_header(const struct call *call) {
    static const CallHeader empty = CALL_HEADER_INIT;
    return call->pair->header ? call->pair->header : &empty;
}

void call_observe(struct call *server, call_end_fn *ended) {
    server->pair->ended = ended;
    server->pair->start_us = clock_monotonic_us();
}

void call_set_header(struct call *call, const CallHeader *header) {
    CallHeader *old = call->pair->header; /* The new one may point into it. */
    call->pair->header = message_clone(header);
    message_free(old);
}

size_t call_backlog_bytes(const struct call *call) { return call->peer->inbox_bytes; }

size_t call_unread_bytes(const struct call *call) { return call->inbox_bytes; }

bool call_has_room(const struct call *call) { return call_backlog_bytes(call) < CALL_QUEUE_BYTES; }

bool call_peer_closed(const struct call *call) { return call->peer->closed; }

/* Room for a message in the peer's inbox, or NULL if nobody will read it. */
static uint8_t *enqueue(struct call *call, size_t len) {
    struct call *peer = call->peer;
    if (peer->closed || peer->inbox_ended) return NULL;
    struct queued *queued = mem_resize(NULL, 1, sizeof *queued + len);
    queued->len = len;
    STAILQ_INSERT_TAIL(&peer->inbox, queued, link);
    peer->inbox_bytes += sizeof *queued + len;
    wake(peer);
    return queued->bytes;
}

void call_send(struct call *call, const void *message) {
    const struct method *method = call_method(call);
    assert(((const ProtobufCMessage *)message)->descriptor ==
           (is_server(call) ? method_response(method) : method_request(method)));
    uint8_t *room = enqueue(call, protobuf_c_message_get_packed_size(message));
    if (room) protobuf_c_message_pack(message, room);
}

void call_send_bytes(struct call *call, struct slice packed) {
    uint8_t *room = enqueue(call, packed.len);
    if (room && packed.len) memcpy(room, packed.ptr, packed.len);
}

void call_finish(struct call *call) {
    assert(!is_server(call));
    if (!call->peer->closed && !call->peer->inbox_ended) end_inbox(call->peer, NULL);
}

static enum call_event look(struct call *call, struct slice *ret_packed, struct err *err) {
    struct queued *queued = STAILQ_FIRST(&call->inbox);
    if (queued) {
        take_back_loans(call);
        *ret_packed = slice_of(queued->bytes, queued->len);
        return CALL_MESSAGE;
    }
    if (!call->failure) return call->inbox_ended ? CALL_DONE : CALL_WAIT;
    *err = *call->failure;
    return CALL_FAILED;
}

static struct queued *consume(struct call *call) {
    bool had_room = call_has_room(call->peer);
    struct queued *queued = pop(call);
    if (!had_room && call_has_room(call->peer)) wake(call->peer);
    return queued;
}

enum call_event call_receive_bytes(struct call *call, struct slice *ret_packed, struct err *err) {
    enum call_event event = look(call, ret_packed, err);
    if (event == CALL_MESSAGE) call->lent_bytes = consume(call);
    return event;
}

enum call_event call_peek(struct call *call, void *ret_message, struct err *err) {
    struct slice packed;
    enum call_event event = look(call, &packed, err);
    if (event != CALL_MESSAGE) return event;
    const struct method *method = call_method(call);
    call->lent_message =
        message_unpack(is_server(call) ? method_request(method) : method_response(method), packed, err);
    if (!call->lent_message) {
        empty_inbox(call);
        free(take_ptr(&call->failure));
        end_inbox(call, err);
        return CALL_FAILED;
    }
    memcpy(ret_message, &call->lent_message, sizeof(void *));
    return CALL_MESSAGE;
}

enum call_event call_receive(struct call *call, void *ret_message, struct err *err) {
    enum call_event event = call_peek(call, ret_message, err);
    if (event == CALL_MESSAGE) free(consume(call));
    return event;
}

void call_attach_fd(struct call *call, int fd) {
    drop_fd(&call->peer->fd);
    call->peer->fd = fd;
    if (call->peer->closed) drop_fd(&call->peer->fd);
}

int call_take_fd(struct call *call) { return take_fd(&call->fd); }

void call_reply(struct call *server, const void *response) {
    call_send(server, response);
    call_close(server, NULL);
}

void call_refuse(struct call *server, enum err_reason reason, const char *fmt, ...) {
    struct err err;
    char text[sizeof err.text];
    va_list args;
    va_start(args, fmt);
    (void)vsnprintf(text, sizeof text, fmt, args);
    va_end(args);
    err_set(&err, reason, 0, "%s", text);
    call_close(server, &err);
}

static void dispatch(void *ctx) {
    struct call *call = ctx;
    const void *request = NULL;
    struct err err;
    switch (call_receive(call, &request, &err)) {
    case CALL_WAIT: return;
    case CALL_FAILED: call_close(call, &err); return;
    case CALL_DONE: call_refuse(call, ERR_MALFORMED, "the request has no message; send one"); return;
    case CALL_MESSAGE: call_watch(call, NULL, NULL); call->handler(call->helper_ctx, call, request);
    }
}

void call_await_request(struct call *server, call_handler_fn *handler, void *ctx) {
    server->handler = handler;
    server->helper_ctx = ctx;
    call_watch(server, dispatch, server);
}

void call_dispatch(struct call *server, call_handler_fn *const handlers[METHOD_COUNT], void *ctx) {
    const struct method *method = call_method(server);
    if (handlers[method->id]) return call_await_request(server, handlers[method->id], ctx);
    call_refuse(server, ERR_UNIMPLEMENTED, "this program does not answer %s", method_path(method).text);
}

static void await_answer(void *ctx) {
    struct call *call = ctx;
    const void *response = NULL;
    struct err err;
    enum call_event event;
    while ((event = call_receive(call, &response, &err)) == CALL_MESSAGE) {
    }
    if (event == CALL_WAIT) return;
    call_watch(call, NULL, NULL);
    response = event == CALL_DONE ? call->lent_message : NULL;
    if (event == CALL_DONE && !response) err_set(&err, ERR_INTERNAL, 0, "the call ended without an answer");
    call->answer(call->helper_ctx, response, response ? NULL : &err);
}

void call_ask(struct call *client, const void *request, call_answer_fn *answer, void *ctx) {
    client->answer = answer;
    client->helper_ctx = ctx;
    call_send(client, request);
    call_finish(client);
    call_watch(client, await_answer, client);
}

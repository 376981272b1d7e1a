#include "nodelet/init/call.h"

#include "nodelet/init/init.h"
#include "nodelet/init/mask.h"

void call_accept(struct calls *calls, int fd) {
    struct call *call = mem_new(struct call);
    call->peer.port = (struct port){ .fd = fd, .ready = POLLIN }; /* The request has usually come already. */
    LIST_INSERT_HEAD(calls, call, link);
}

void call_send(struct call *call, const void *response) {
    frame_append_message(&call->peer.out, FRAME_MESSAGE, response);
}

int call_reply(struct call *call, const void *response) {
    call_send(call, response);
    return 1;
}

static bool is_with_handler(const struct call *call) { return call->request && !call->closed; }

static void end_handling(struct init *init, struct call *call) {
    if (is_with_handler(call) && call->handler->end) call->handler->end(init, call);
    call->closed = true;
    call->behind = false;
}

/* Acts on what a handler returned. */
static void conclude(struct init *init, struct call *call, int rc, const struct err *err) {
    if (rc == 0 || call->closed) return;
    frame_append_close(&call->peer.out, rc < 0 ? err : NULL);
    end_handling(init, call);
}

static int on_open(struct init *init, struct call *call, struct err *err) {
    if (!(call->method = call_open_method(call->open, err))) return -1;
    call->header = call->open->header;
    for (size_t i = 0; i < call->header->n_masked_values; i++) masks_add(call->header->masked_values[i]);
    if (call_pressure(call)) processes_note_pressure(&init->processes, call_pressure(call));
    if (!(call->handler = handler_of(call->method->id)))
        return err_set(err, ERR_UNIMPLEMENTED, 0, "bothy-init does not answer %s", call->open->method);
    if (!call->handler->hand_over) return 0;
    if (call->handler->hand_over(&call->peer, call->method->id, call->header, err) < 0) return -1;
    call->peer.gone = true;
    return 0;
}

static int step_handler(struct init *init, struct call *call, struct err *err) {
    call->behind = false;
    return call->handler->step ? call->handler->step(init, call, err) : 0;
}

/* Takes the message, which is NULL for the FINISH. */
static int on_frame(struct init *init, struct call *call, void *frame, struct err *err) {
    scoped(drop_message) void *message = frame;
    if (call->request) return call->handler->receive ? call->handler->receive(init, call, message, err) : 0;
    if (!message) return err_set(err, ERR_INVALID_ARGUMENT, 0, "the call ended before its first message");
    if (!call->open) {
        call->open = take_ptr(&message);
        return on_open(init, call, err);
    }
    call->request = take_ptr(&message);
    call->state = mem_alloc(1, call->handler->state_bytes + 1);
    return call->handler->begin(init, call, err) ?: step_handler(init, call, err);
}

/* False if none has arrived. After the CLOSE, frames are dropped unread. */
static bool take_frame(struct init *init, struct call *call) {
    bool opening = !call->open && !call->closed;
    const ProtobufCMessageDescriptor *descriptor = call->closed ? NULL
                                                   : opening    ? &bothy__internal__v1__call_open__descriptor
                                                                : method_request(call->method);
    struct err err;
    void *message = NULL;
    int rc = peer_take(&call->peer, opening ? FRAME_OPEN : FRAME_MESSAGE, descriptor, &message, &err);
    if (rc == 0) return false;
    if (!call->closed) conclude(init, call, rc < 0 ? -1 : on_frame(init, call, message, &err), &err);
    return true;
}

static bool wants_frames(const struct call *call) {
    if (call->peer.gone || call->peer.finished) return false;
    return !is_with_handler(call) || !call->handler->has_room || call->handler->has_room(call);
}

static void step(struct init *init, struct call *call) {
    struct peer *peer = &call->peer;
    short ready = port_take_ready(&peer->port);
    if (ready & (POLLHUP | POLLRDHUP | POLLERR))
        peer->gone = true;
    else if (ready & POLLIN)
        peer_receive(peer);
    if (peer->gone) return;

    peer_flush(peer);
    bool congested = peer->out.len > 0;
    struct err err;
    if (is_with_handler(call) && !congested) conclude(init, call, step_handler(init, call, &err), &err);
    while (wants_frames(call) && take_frame(init, call)) continue;
    /* Were a congested socket emptied here, nothing would wake us for the output that was held back. */
    if (!congested) peer_flush(peer);
}

void calls_step(struct init *init) {
    for (struct call *call = LIST_FIRST(&init->calls), *next; call; call = next) {
        next = LIST_NEXT(call, link);
        step(init, call);
        if (!call->peer.gone && !(call->closed && call->peer.finished && call->peer.out.len == 0)) continue;
        end_handling(init, call);
        peer_close(&call->peer);
        LIST_REMOVE(call, link);
        message_free(call->open);
        message_free((void *)call->request);
        free(call->state);
        free(call);
    }
}

void calls_watch(struct calls *calls, struct poller *poller) {
    struct call *call;
    LIST_FOREACH(call, calls, link) {
        bool congested = call->peer.out.len > 0;
        if (wants_frames(call) && peer_has_frame(&call->peer)) poller_wake_now(poller); /* Another call made room. */
        poller_watch(
            poller, &call->peer.port,
            (short)(POLLRDHUP | (wants_frames(call) ? POLLIN : 0) | (congested || call->behind ? POLLOUT : 0)));
        /* Otherwise its step would not run, and what it watches would stay ready. */
        if (is_with_handler(call) && !congested && call->handler->watch) call->handler->watch(call, poller);
    }
}

bool calls_have_unsent(const struct calls *calls) {
    const struct call *call;
    LIST_FOREACH(call, calls, link)
        if (call->peer.out.len > 0 || call->behind) return true;
    return false;
}

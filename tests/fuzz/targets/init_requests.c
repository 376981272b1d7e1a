/* How init reads a call's frames, short of running what they ask for. Input: the bytes that it receives. */
#include "nodelet/init/peer.h"
#include "tests/fuzz/support/schema.h"

static void try_frames(struct slice input) {
    scoped(buf_free) struct buf again = { 0 };
    struct frame frame;
    struct err err;
    int rc;
    for (struct slice rest = input, used; (rc = frame_parse(rest, 256, &frame, &err)) > 0;) {
        require(frame.body.len <= 256 && slice_take(&rest, FRAME_HEAD_BYTES + frame.body.len, &used));
        frame_append(&again, frame.type, frame.body);
    }
    require(slice_equal(buf_slice(&again), slice_of(input.ptr, again.len)));
    if (succeeded(rc, &err)) require(input.len - again.len < FRAME_HEAD_BYTES + 256);
}

/* 1 if it took one, 0 if none is whole, or -1. */
static int take_frame(struct peer *peer, const struct method **method, struct buf *transcript) {
    bool finished = peer->finished;
    scoped(drop_message) void *message = NULL;
    struct err err;
    int rc = *method ? peer_take(peer, FRAME_MESSAGE, method_request(*method), &message, &err)
                     : peer_take(peer, FRAME_OPEN, &bothy__internal__v1__call_open__descriptor, &message, &err);
    if (!succeeded(rc, &err) || rc == 0) return rc;
    require(!finished && peer->finished == !message);
    if (!message) return 1;
    message_pack(message, transcript);
    if (*method || (*method = call_open_method(message, &err))) return 1;
    require_sentence(&err);
    return -1;
}

static void read_call(struct slice input, bool whole, struct buf *transcript) {
    scoped(peer_close) struct peer peer = { .port.fd = -1 };
    const struct method *method = NULL;
    for (int rc = 0; rc == 0 && input.len;) {
        buf_append(&peer.in, take_piece(&input, whole));
        while ((rc = take_frame(&peer, &method, transcript)) > 0) continue;
    }
}

void fuzz(struct slice input) {
    try_frames(input);
    scoped(buf_free) struct buf at_once = { 0 };
    scoped(buf_free) struct buf in_pieces = { 0 };
    read_call(input, true, &at_once);
    read_call(input, false, &in_pieces);
    require(slice_equal(buf_slice(&at_once), buf_slice(&in_pieces)));
}

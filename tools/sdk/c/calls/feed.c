#include "tools/sdk/c/calls/feed.h"

#include "tools/sdk/c/calls/request.h"
#include "tools/sdk/c/core/member.h"

#include <sys/param.h>

#define STDIN_PART_BYTES (64 * KIB)

/* What has not been sent on any call yet, and can be had without waiting. It may lie in `room`. */
static int fresh_stdin(struct feed *feed, struct buf *room, struct slice *ret_part, struct err *err) {
    slice_take(&feed->data, MIN(feed->data.len, STDIN_PART_BYTES), ret_part);
    if (ret_part->len || !feed->source.open) return 0;
    if (source_read(&feed->source, room, err) < 0) return -1;
    *ret_part = buf_slice(room);
    const uint8_t *key = feed->detach_key && room->len ? memchr(room->ptr, feed->detach_key, room->len) : NULL;
    if (key) {
        ret_part->len = (size_t)(key - room->ptr);
        feed->detaching = true;
        source_close(&feed->source);
    }
    return 0;
}

/* 1 if it filled the request, 0 if there is nothing to send for now, or -1. */
static int fill_stdin(struct feed *feed, void *request, struct buf *room, struct err *err) {
    struct slice part = feed->resumable ? rewind_at(&feed->sent, feed->offset, STDIN_PART_BYTES) : (struct slice){ 0 };
    if (part.len == 0) {
        if (fresh_stdin(feed, room, &part, err) < 0) return -1;
        if (feed->resumable) rewind_append(&feed->sent, part);
    }
    feed->offset += part.len;
    MEMBER(request, "stdin", ProtobufCBinaryData) = bytes_of_slice(part);
    if (part.len) return 1;
    if (feed->source.open || feed->detaching || !feed->close_at_end) return 0;
    MEMBER(request, "close_stdin", protobuf_c_boolean) = feed->closed = true;
    return 1;
}

static int send_one(struct feed *feed, struct err *err) {
    scoped(pool_free) struct pool pool = { 0 };
    scoped(buf_free) struct buf room = { 0 };
    void *request = request_message(&pool, method_request(call_method(client_call(feed->client))));
    int signal = client_take_signal(feed->client);
    bool resized = client_take_size(feed->client, &feed->columns, &feed->rows) || feed->size_due;
    feed->size_due = false;
    MEMBER(request, "signal", int32_t) = signal;
    if (resized) MEMBER(request, "terminal", void *) = request_terminal(&pool, feed->columns, feed->rows);
    int filled = signal || resized ? 1 : feed->closed ? 0 : fill_stdin(feed, request, &room, err);
    return filled <= 0 ? filled : client_send(feed->client, request, err) < 0 ? -1 : 1;
}

int feed_send(struct feed *feed, struct err *err) {
    struct call *call = client_call(feed->client);
    int sent = 1;
    while (sent > 0 && call_has_room(call) && !call_peer_closed(call)) sent = send_one(feed, err);
    return sent < 0 ? -1 : 0;
}

int feed_resume(struct feed *feed, const Bothy__V1__Process *process, bool first, struct err *err) {
    if (first) feed->base_bytes = process->stdin_bytes;
    /* It is past all that was sent only if others write too. */
    uint64_t offset = MIN(process->stdin_bytes - MIN(process->stdin_bytes, feed->base_bytes), feed->sent.end);
    if (process->stdin_open && offset < rewind_start(&feed->sent))
        return err_set(err, ERR_DATA_LOSS, 0,
                       "the stream broke with more stdin on its way than can be sent again; run the command again");
    feed->offset = offset;
    feed->closed = !process->stdin_open;
    feed->size_due = feed->columns || feed->rows;
    return 0;
}

void feed_free(struct feed *feed) {
    source_close(&feed->source);
    rewind_free(&feed->sent);
    /* What was meant for this command must not reach the next. */
    while (client_take_signal(feed->client)) continue;
    client_take_size(feed->client, &feed->columns, &feed->rows);
}

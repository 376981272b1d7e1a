/* The decoder of gRPC's and Connect's bodies. Input: a method, a content type, then the body. */
#include "edge/api/decoder.h"
#include "edge/api/envelope.h"
#include "tests/fuzz/support/schema.h"

#include <endian.h>

/* Appends each message that the owner would get, in an envelope. Returns whether the body was accepted. */
static bool decode(const struct method *method, const struct format *format, struct slice body, bool whole,
                   struct buf *out) {
    struct call *server, *client = call_open(fuzz_loop(), method->id, NULL, &server);
    struct decoder decoder = { .format = format, .call = client };
    struct err err;
    bool accepted = succeeded(decoder_expect(&decoder, whole ? (int64_t)body.len : HTTP_LENGTH_UNKNOWN, &err), &err);
    while (accepted && body.len) {
        accepted = succeeded(decoder_feed(&decoder, take_piece(&body, whole), &err), &err);
        require(!accepted || decoder.pending.len <= ENVELOPE_HEAD_BYTES + 2 * method->request_bytes_max);
    }
    accepted = accepted && succeeded(decoder_finish(&decoder, &err), &err);
    size_t count = 0;
    enum call_event event;
    for (struct slice message; (event = call_receive_bytes(server, &message, &err)) == CALL_MESSAGE; count++) {
        require(message.len <= method->request_bytes_max);
        buf_append(out, slice_of("", 1));
        buf_append(out, slice_of(&(uint32_t){ htobe32(message.len) }, sizeof(uint32_t)));
        buf_append(out, message);
    }
    require((event == CALL_DONE) == accepted);
    require(method->shape & SHAPE_CLIENT_STREAM || count == accepted);
    buf_free(&decoder.pending);
    call_close(client, NULL);
    call_close(server, NULL);
    return accepted;
}

void fuzz(struct slice input) {
    const struct method *method = take_method(&input);
    scoped(drop_mem) char *content_type = take_line(&input);
    struct err err;
    const struct format *format = method ? format_choose(content_type, method, &err) : NULL;
    if (!format) return;
    scoped(buf_free) struct buf at_once = { 0 };
    scoped(buf_free) struct buf in_pieces = { 0 };
    bool accepted = decode(method, format, input, true, &at_once);
    require(decode(method, format, input, false, &in_pieces) == accepted);
    require(slice_equal(buf_slice(&at_once), buf_slice(&in_pieces)));
    if (accepted && format->codec->enveloped && !format->json) require(slice_equal(buf_slice(&at_once), input));
}

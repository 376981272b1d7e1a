#include "edge/api/decoder.h"

#include "common/base/text.h"
#include "edge/api/envelope.h"
#include "proto/json.h"

/* Base64 makes bytes a third longer, and escapes such as \n make text twice as long. */
#define JSON_GROWTH 2

static int check_size(const struct decoder *decoder, size_t len, bool json, struct err *err) {
    size_t limit = call_method(decoder->call)->request_bytes_max;
    if (len <= limit * (json ? JSON_GROWTH : 1)) return 0;
    return err_set(err, ERR_TOO_BIG, 0,
                   "a request message is over this method's limit of %s; send less in each, and stream large input "
                   "with Exec or Upload",
                   text_size(limit).text);
}

static bool takes_many(const struct decoder *decoder) {
    return call_method(decoder->call)->shape & SHAPE_CLIENT_STREAM;
}

/* Both protocols give UNIMPLEMENTED for a wrong count. */
static int wrong_count(const char *count, struct err *err) {
    return err_set(err, ERR_UNIMPLEMENTED, 0, "the request has %s; send exactly one to this method", count);
}

static int send_message(struct decoder *decoder, struct slice message, struct err *err) {
    const struct method *method = call_method(decoder->call);
    scoped(buf_free) struct buf packed = { 0 };
    if (decoder->format->json) {
        if (json_to_protobuf(method_request(method), message, &packed, err) < 0) return -1;
        message = buf_slice(&packed);
    }
    if (check_size(decoder, message.len, false, err) < 0) return -1;
    call_send_bytes(decoder->call, message);
    if (decoder->sent) decoder->sent(decoder->ctx, message);
    decoder->started = true;
    return 0;
}

static int take_envelopes(struct decoder *decoder, bool body_ended, struct err *err) {
    for (;;) {
        size_t len = 0;
        int rc = envelope_parse_head(buf_slice(&decoder->pending), &len, err);
        if (rc <= 0) return rc;
        if (check_size(decoder, len, decoder->format->json, err) < 0) return -1;
        size_t whole = ENVELOPE_HEAD_BYTES + len;
        if (decoder->pending.len < whole) return 0;
        if (!takes_many(decoder) && decoder->pending.len > whole) return wrong_count("more than one message", err);
        if (!takes_many(decoder) && !body_ended) return 0;
        if (send_message(decoder, slice_of(decoder->pending.ptr + ENVELOPE_HEAD_BYTES, len), err) < 0) return -1;
        buf_consume(&decoder->pending, whole);
    }
}

/* A stream that once had a large message must not keep the room for it. */
static void shrink(struct buf *buf) {
    struct buf rest = { 0 };
    buf_append(&rest, buf_slice(buf));
    buf_free(buf);
    *buf = rest;
}

int decoder_expect(const struct decoder *decoder, int64_t length, struct err *err) {
    if (decoder->format->codec->enveloped || length <= 0) return 0;
    return check_size(decoder, (size_t)length, decoder->format->json, err);
}

int decoder_feed(struct decoder *decoder, struct slice bytes, struct err *err) {
    buf_append(&decoder->pending, bytes);
    size_t fed = decoder->pending.len;
    if (!decoder->format->codec->enveloped) return check_size(decoder, fed, decoder->format->json, err);
    if (take_envelopes(decoder, false, err) < 0) return -1;
    if (decoder->pending.len < fed) shrink(&decoder->pending);
    return 0;
}

int decoder_finish(struct decoder *decoder, struct err *err) {
    if (decoder->format->codec->enveloped) {
        if (take_envelopes(decoder, true, err) < 0) return -1;
        if (decoder->pending.len > 0)
            return err_set(err, ERR_MALFORMED, 0, "the body ends inside a message; check the length in its envelope");
        if (!decoder->started && !takes_many(decoder)) return wrong_count("no message", err);
    } else if (send_message(decoder, buf_slice(&decoder->pending), err) < 0) {
        return -1;
    }
    buf_free(&decoder->pending);
    call_finish(decoder->call);
    return 0;
}

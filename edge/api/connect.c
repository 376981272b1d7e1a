/* Connect, unary and streaming; and NDJSON, our own form of a streaming method for clients that cannot write an
 * envelope, which is Connect's unary request answered with a line for each message. */
#include "common/base/text.h"
#include "edge/api/codec.h"
#include "edge/api/envelope.h"
#include "edge/api/failure.h"
#include "proto/json.h"

#define TIMEOUT_DIGITS_MAX 10

static int read_head(struct http_fields fields, uint64_t *ret_timeout_ms, struct err *err) {
    const char *version = http_field(fields, "connect-protocol-version");
    if (version && !text_equal(version, "1"))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "connect-protocol-version \"%.40s\" is unknown; send 1", version);
    const char *timeout = http_field(fields, "connect-timeout-ms"), *rest;
    if (timeout && (!codec_parse_digits(timeout, TIMEOUT_DIGITS_MAX, ret_timeout_ms, &rest) || *rest))
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "the connect-timeout-ms \"%.40s\" is not up to 10 digits; write it like 30000", timeout);
    if (codec_refuse_compression(fields, "content-encoding", err) < 0) return -1;
    return codec_refuse_compression(fields, "connect-content-encoding", err);
}

static void fail_with_status(struct reply *reply, const struct err *err) {
    failure_reply(reply->exchange, failure_status(err), err, &(struct http_field){ "accept-encoding", "identity" });
}

static void finish(struct reply *reply) {
    http_finish(reply->exchange, HTTP_NO_FIELDS);
    http_close(reply->exchange);
}

/* ---- Unary: the status tells the result, so the message waits for that. ---- */

static void unary_send(struct reply *reply, struct slice message) {
    buf_consume(&reply->held, reply->held.len);
    buf_append(&reply->held, message);
    if (reply->format->json) buf_append(&reply->held, slice_str("\n"));
}

static void unary_end(struct reply *reply, const struct err *err) {
    if (err && !reply->begun) return fail_with_status(reply, err);
    if (err) return http_close(reply->exchange); /* Unfinished, so that the client cannot take it for whole. */
    if (!reply->begun) reply_send_held(reply);
    finish(reply);
}

const struct codec codec_connect_unary = { .read_head = read_head, .send = unary_send, .end = unary_end };

/* ---- Streams: the status is always 200, and a last envelope of JSON tells the result. ---- */

static void stream_send(struct reply *reply, struct slice message) {
    reply_begin(reply);
    envelope_send(reply->exchange, ENVELOPE_PLAIN, message);
}

/* Connect's own clients show `metadata` as trailers, and drop an error's members that they do not know. */
static json_t *end_of_stream(const struct err *err) {
    if (!err) return json_object();
    struct failure_fields fields = { 0 };
    failure_add_fields(&fields, err);
    json_t *metadata = json_object();
    for (size_t i = 0; i < fields.count; i++)
        json_object_set_new(metadata, fields.items[i].name, json_pack("[s]", fields.items[i].value));
    return json_pack("{so so}", "error", failure_json(err), "metadata", metadata);
}

static void stream_end(struct reply *reply, const struct err *err) {
    if (err && !reply->begun) {
        struct failure_fields fields = {
            { { "content-type", reply->format->response_type }, { "connect-accept-encoding", "identity" } }, 2
        };
        failure_add_fields(&fields, err);
        http_respond(reply->exchange, &(struct http_head){ .status = 200,
                                                           .length = HTTP_LENGTH_UNKNOWN,
                                                           .fields = { fields.items, fields.count } });
    } else {
        reply_begin(reply);
    }
    scoped(buf_free) struct buf text = { 0 };
    json_append(&text, end_of_stream(err));
    envelope_send(reply->exchange, ENVELOPE_END_OF_STREAM, buf_slice(&text));
    finish(reply);
}

const struct codec codec_connect_stream = {
    .enveloped = true, .read_head = read_head, .send = stream_send, .end = stream_end
};

/* ---- NDJSON: a failure is a status while that is possible, and then a last line. ---- */

static void ndjson_send(struct reply *reply, struct slice message) {
    reply_begin(reply);
    http_send(reply->exchange, message);
    http_send(reply->exchange, slice_str("\n"));
}

static void ndjson_end(struct reply *reply, const struct err *err) {
    if (err && !reply->begun) {
        fail_with_status(reply, err);
        return;
    }
    reply_begin(reply);
    if (err) {
        scoped(buf_free) struct buf line = { 0 };
        json_append(&line, json_pack("{so}", "error", failure_json(err)));
        ndjson_send(reply, buf_slice(&line));
    }
    finish(reply);
}

const struct codec codec_ndjson = { .read_head = read_head, .send = ndjson_send, .end = ndjson_end };

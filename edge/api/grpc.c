/* gRPC over HTTP/2. The status is always 200, and the result is in the trailers. */
#include "edge/api/grpc.h"

#include "edge/api/codec.h"
#include "edge/api/envelope.h"
#include "edge/api/failure.h"

#include <stdio.h>

#define TIMEOUT_DIGITS_MAX 8

static int parse_timeout(const char *text, uint64_t *ret_ms, struct err *err) {
    static const struct {
        char letter;
        uint64_t times, over;
    } units[] = { { 'H', 3600000, 1 }, { 'M', 60000, 1 }, { 'S', 1000, 1 },
                  { 'm', 1, 1 },       { 'u', 1, 1000 },  { 'n', 1, 1000000 } };
    uint64_t count;
    const char *unit;
    bool number = codec_parse_digits(text, TIMEOUT_DIGITS_MAX, &count, &unit);
    for (size_t i = 0; number && i < COUNT_OF(units); i++) {
        if (unit[0] != units[i].letter || unit[1]) continue;
        *ret_ms = (count * units[i].times + units[i].over - 1) / units[i].over;
        return 0;
    }
    return err_set(err, ERR_INVALID_ARGUMENT, 0,
                   "the grpc-timeout \"%.40s\" is not up to 8 digits and a unit; write it like 30S or 500m", text);
}

static int read_head(struct http_fields fields, uint64_t *ret_timeout_ms, struct err *err) {
    const char *timeout = http_field(fields, "grpc-timeout");
    if (timeout && parse_timeout(timeout, ret_timeout_ms, err) < 0) return -1;
    return codec_refuse_compression(fields, "grpc-encoding", err);
}

static void send_message(struct reply *reply, struct slice message) {
    reply_begin(reply);
    envelope_send(reply->exchange, ENVELOPE_PLAIN, message);
}

void grpc_encode_message(const char *text, struct buf *out) {
    for (const uint8_t *at = (const uint8_t *)text; *at; at++) {
        /* HTTP/2 forbids a space at either end of a value. */
        bool outer_space = *at == ' ' && (at == (const uint8_t *)text || !at[1]);
        if (*at < ' ' || *at > '~' || *at == '%' || outer_space)
            buf_printf(out, "%%%02X", *at);
        else
            buf_append(out, slice_of(at, 1));
    }
}

static void end(struct reply *reply, const struct err *err) {
    char status[12];
    (void)snprintf(status, sizeof status, "%d", err ? (int)err_code(err->reason) : CODE_OK);
    scoped(buf_free) struct buf message = { 0 };
    if (err) grpc_encode_message(err->text, &message);
    enum { HEAD_FIELDS = 2 };
    struct failure_fields fields = {
        .items = { { "content-type", reply->format->response_type },
                   { "grpc-accept-encoding", "identity" },
                   [HEAD_FIELDS] = { "grpc-status", status },
                   { "grpc-message", buf_cstr(&message) } },
        .count = err ? HEAD_FIELDS + 2 : HEAD_FIELDS + 1,
    };
    if (err) failure_add_fields(&fields, err);
    if (fields.retry_ms[0])
        fields.items[fields.count++] = (struct http_field){ "grpc-retry-pushback-ms", fields.retry_ms };
    if (reply->begun) {
        http_finish(reply->exchange, (struct http_fields){ fields.items + HEAD_FIELDS, fields.count - HEAD_FIELDS });
        http_close(reply->exchange);
    } else { /* "Trailers-only": one head holds it all. */
        http_reply(reply->exchange, 200, (struct http_fields){ fields.items, fields.count }, slice_str(""));
    }
}

const struct codec codec_grpc = { .enveloped = true, .read_head = read_head, .send = send_message, .end = end };

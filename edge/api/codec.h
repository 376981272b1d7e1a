/* Codecs: how each protocol writes a call as an HTTP exchange. api.c runs the call, and knows them only by this. */
#pragma once

#include "common/net/exchange.h"
#include "proto/observe.h"
#include "proto/wire/method.h"

/* The response as far as it has got. */
struct reply {
    struct http_exchange *exchange;
    const struct format *format;
    char request_id[REQUEST_ID_CHARS_MAX + 1];
    bool begun;      /* The head is sent. */
    struct buf held; /* A message that waits for the result. */
};

struct codec {
    bool enveloped; /* Otherwise the whole body is the only request. */
    /* Judges the request's fields. *ret_timeout_ms is left alone if they set none. */
    int (*read_head)(struct http_fields fields, uint64_t *ret_timeout_ms, struct err *err);
    void (*send)(struct reply *reply, struct slice message);
    void (*end)(struct reply *reply, const struct err *err); /* err is NULL for success. Closes the exchange. */
};

extern const struct codec codec_grpc, codec_connect_unary, codec_connect_stream, codec_ndjson;

/* What a content type means for a method. */
struct format {
    const char *request_type, *response_type;
    const struct codec *codec;
    bool json; /* Otherwise messages are protobuf. */
    enum { FITS_UNARY = 1, FITS_STREAMS = 2, FITS_ALL = 3 } fits;
};

/* `content_type` may be NULL. So may `method`, which finds the format in which to say that there is no such method. */
const struct format *format_choose(const char *content_type, const struct method *method, struct err *err);

/* NULL unless the request is gRPC's, whatever its messages are encoded in. */
const struct format *format_of_grpc(const struct http_head *request);

/* Sends a 200 whose whole body is the held message. */
void reply_send_held(struct reply *reply);

/* ---- For the codecs ---- */

/* Sends the head of a streamed 200, unless it has gone. */
void reply_begin(struct reply *reply);
/* Fails if the field names any encoding but "identity". */
int codec_refuse_compression(struct http_fields fields, const char *name, struct err *err);
/* The value of a field that holds 1 to digits_max digits and then `*ret_rest`. */
bool codec_parse_digits(const char *text, size_t digits_max, uint64_t *ret_value, const char **ret_rest);

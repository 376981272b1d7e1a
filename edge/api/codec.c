#include "edge/api/codec.h"

#include "common/base/text.h"

#include <strings.h>

static const struct format formats[] = {
    { "application/grpc", "application/grpc", &codec_grpc, false, FITS_ALL },
    { "application/grpc+proto", "application/grpc+proto", &codec_grpc, false, FITS_ALL },
    { "application/json", "application/json", &codec_connect_unary, true, FITS_UNARY },
    { "application/proto", "application/proto", &codec_connect_unary, false, FITS_UNARY },
    { "application/connect+json", "application/connect+json", &codec_connect_stream, true, FITS_STREAMS },
    { "application/connect+proto", "application/connect+proto", &codec_connect_stream, false, FITS_STREAMS },
    { "application/json", "application/x-ndjson", &codec_ndjson, true, FITS_STREAMS },
};

/* Parameters are ignored: the only one that clients send is a charset, and JSON that is not UTF-8 fails to parse. */
static bool is_media_type(const char *content_type, const char *type) {
    if (!content_type || strncasecmp(content_type, type, strlen(type)) != 0) return false;
    const char *rest = content_type + strlen(type);
    rest += strspn(rest, " \t");
    return *rest == '\0' || *rest == ';';
}

const struct format *format_choose(const char *content_type, const struct method *method, struct err *err) {
    unsigned needed = !method ? FITS_ALL : method->shape == SHAPE_UNARY ? FITS_UNARY : FITS_STREAMS;
    for (const struct format *format = formats; format < formats + COUNT_OF(formats); format++)
        if ((format->fits & needed) && is_media_type(content_type, format->request_type)) return format;
    err_set(err, ERR_INVALID_ARGUMENT, 0,
            "this method does not take the content type \"%.100s\"; add the header \"Content-Type: application/json\" "
            "(or %s, or application/grpc)",
            content_type ? content_type : "",
            needed == FITS_STREAMS ? "application/connect+json, application/connect+proto" : "application/proto");
    return NULL;
}

const struct format *format_of_grpc(const struct http_head *request) {
    const char *rest = text_after(http_field(request->fields, "content-type") ?: "", formats[0].request_type);
    return rest && (!rest[0] || strchr("+; ", rest[0])) && text_equal(request->method, "POST") ? &formats[0] : NULL;
}

static void send_head(struct reply *reply, int64_t length) {
    reply->begun = true;
    struct http_fields fields = HTTP_FIELDS({ "content-type", reply->format->response_type });
    http_respond(reply->exchange, &(struct http_head){ .status = 200, .length = length, .fields = fields });
}

void reply_begin(struct reply *reply) {
    if (!reply->begun) send_head(reply, HTTP_LENGTH_UNKNOWN);
}

void reply_send_held(struct reply *reply) {
    send_head(reply, (int64_t)reply->held.len);
    http_send(reply->exchange, buf_slice(&reply->held));
    buf_free(&reply->held);
}

int codec_refuse_compression(struct http_fields fields, const char *name, struct err *err) {
    const char *encoding = http_field(fields, name);
    if (!encoding || !encoding[0] || strcasecmp(encoding, "identity") == 0) return 0;
    return err_set(err, ERR_UNIMPLEMENTED, 0,
                   "the %s \"%.40s\" is not supported, only identity; send the request uncompressed", name, encoding);
}

bool codec_parse_digits(const char *text, size_t digits_max, uint64_t *ret_value, const char **ret_rest) {
    size_t digits = strspn(text, "0123456789");
    if (digits == 0 || digits > digits_max) return false;
    *ret_value = strtoull(text, NULL, 10);
    *ret_rest = text + digits;
    return true;
}

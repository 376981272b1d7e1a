#include "common/net/http1_codec.h"

/* ---- Reading ---- */

static struct head_store *store_of(llhttp_t *llhttp) {
    struct http1_parser *parser = llhttp->data;
    return parser->in_body ? parser->sink.trailers : parser->sink.head;
}

static int on_piece(llhttp_t *llhttp, const char *bytes, size_t len) {
    head_append(store_of(llhttp), slice_of(bytes, len));
    return 0;
}

static int on_word_end(llhttp_t *llhttp) {
    head_end_word(store_of(llhttp));
    return 0;
}

static int on_body(llhttp_t *llhttp, const char *bytes, size_t len) {
    struct http1_parser *parser = llhttp->data;
    if (len == 0) return 0;
    parser->moved = true;
    parser->sink.body(parser->sink.ctx, slice_of(bytes, len));
    return 0;
}

static int stop_here(llhttp_t *llhttp) { return HPE_PAUSED; }

static const llhttp_settings_t settings = {
    .on_url = on_piece,
    .on_url_complete = on_word_end,
    .on_header_field = on_piece,
    .on_header_field_complete = on_word_end,
    .on_header_value = on_piece,
    .on_header_value_complete = on_word_end,
    .on_headers_complete = stop_here,
    .on_body = on_body,
    .on_message_complete = stop_here,
};

void http1_parser_start(struct http1_parser *parser, bool request, struct http1_sink sink) {
    *parser = (struct http1_parser){ .sink = sink };
    llhttp_init(&parser->llhttp, request ? HTTP_REQUEST : HTTP_RESPONSE, &settings);
    parser->llhttp.data = parser;
    if (!request) return;
    head_append(sink.head, slice_str(":path")); /* The target, which comes first, is its value. */
    head_end_word(sink.head);
}

/* llhttp lets a field continue on the next line, which other parsers may take for a field of its own; and some of its
 * versions let a bare LF end some lines. */
static int check_lines(struct http1_parser *parser, struct slice bytes, struct err *err) {
    for (size_t i = 0; i < bytes.len; i++) {
        uint8_t byte = bytes.ptr[i], last = parser->last_byte;
        if ((byte == '\n') != (last == '\r') || (last == '\n' && (byte == ' ' || byte == '\t')))
            return err_set(err, ERR_MALFORMED, 0,
                           "a header line is folded or wrongly ended; put each field on one line that ends in CR LF");
        parser->last_byte = byte;
    }
    return 0;
}

static int seal_head(struct http1_parser *parser, struct err *err) {
    llhttp_t *llhttp = &parser->llhttp;
    if (llhttp->http_major != 1 || llhttp->http_minor > 1)
        return err_set(err, ERR_MALFORMED, 0, "HTTP/%d.%d is not spoken here; use HTTP/1.1", llhttp->http_major,
                       llhttp->http_minor);
    parser->version = 10 + llhttp->http_minor;
    parser->keep_alive = llhttp_should_keep_alive(llhttp);
    parser->in_body = true;
    parser->framing_bytes = 0;
    bool request = llhttp->type == HTTP_REQUEST;
    if (request) head_add(parser->sink.head, slice_str(":method"), slice_str(llhttp_method_name(llhttp->method)));
    if (request ? head_seal_request(parser->sink.head, parser->version, err) < 0
                : head_seal_response(parser->sink.head, llhttp->status_code, parser->version, err) < 0)
        return -1;
    if (parser->sink.head->chunked != !!(llhttp->flags & F_CHUNKED))
        return err_set(err, ERR_MALFORMED, 0, "transfer-encoding is unclear; send exactly \"chunked\"");
    return 0;
}

enum http1_event http1_parse(struct http1_parser *parser, struct slice *input, struct err *err) {
    llhttp_t *llhttp = &parser->llhttp;
    const char *start = (const char *)input->ptr;
    parser->moved = false;
    llhttp_resume(llhttp);
    llhttp_errno_t rc = llhttp_execute(llhttp, start, input->len);
    if (rc != HPE_OK && rc != HPE_PAUSED) {
        err_set(err, ERR_MALFORMED, 0, "the message is not valid HTTP/1.1 (%s)", llhttp_get_error_reason(llhttp));
        return HTTP1_ERROR;
    }
    struct slice used = { 0 };
    slice_take(input, rc == HPE_OK ? input->len : (size_t)(llhttp_get_error_pos(llhttp) - start), &used);
    if (!parser->in_body && check_lines(parser, used, err) < 0) return HTTP1_ERROR;
    parser->framing_bytes = parser->moved ? 0 : parser->framing_bytes + used.len;
    if (parser->framing_bytes > HTTP_HEAD_BYTES_MAX || store_of(llhttp)->too_big) {
        head_too_big(err);
        return HTTP1_ERROR;
    }
    if (rc == HPE_OK) return HTTP1_MORE;
    if (!parser->in_body) return seal_head(parser, err) < 0 ? HTTP1_ERROR : HTTP1_HEAD;
    return parser->sink.trailers->words && head_seal_trailers(parser->sink.trailers, err) < 0 ? HTTP1_ERROR : HTTP1_END;
}

/* ---- Writing ---- */

static void put(struct buf *out, const char *text) { buf_append(out, slice_str(text)); }

static void put_number(struct buf *out, uint64_t number, unsigned base) {
    char digits[20], *first = digits + sizeof digits;
    do *--first = "0123456789abcdef"[number % base];
    while (number /= base);
    buf_append(out, slice_of(first, (size_t)(digits + sizeof digits - first)));
}

static void put_field(struct buf *out, const char *name, struct slice value) {
    put(out, name);
    put(out, ": ");
    buf_append(out, value);
    put(out, "\r\n");
}

static void put_fields_and_end(struct buf *out, struct http_fields fields) {
    struct slice value;
    for (size_t i = 0; i < fields.count; i++)
        if (head_may_send(fields.items[i], &value)) put_field(out, fields.items[i].name, value);
    put(out, "\r\n");
}

void http1_write_head(struct buf *out, const struct http_head *head, struct http1_framing framing) {
    buf_reserve(out, HEAD_USUAL_BYTES);
    if (head->status) {
        put(out, "HTTP/1.1 ");
        put_number(out, (uint64_t)head->status, 10);
        put(out, " ");
        put(out, http_status_text(head->status));
        put(out, "\r\n");
    } else {
        put(out, head->method);
        put(out, " ");
        put(out, head->path);
        put(out, " HTTP/1.1\r\n");
        put_field(out, "host", slice_str(head->authority));
    }
    int64_t length = head_declared_length(head);
    if (framing.chunked) {
        put(out, "transfer-encoding: chunked\r\n");
    } else if (length != HTTP_LENGTH_UNKNOWN && !framing.upgrade) {
        put(out, "content-length: ");
        put_number(out, (uint64_t)length, 10);
        put(out, "\r\n");
    }
    if (framing.connection) put_field(out, "connection", slice_str(framing.connection));
    if (framing.upgrade && head_is_text(framing.upgrade)) put_field(out, "upgrade", slice_str(framing.upgrade));
    if (framing.date) put_field(out, "date", slice_str(framing.date));
    put_fields_and_end(out, head->fields);
}

void http1_write_chunk(struct buf *out, struct slice bytes) {
    buf_reserve(out, bytes.len + sizeof "ffffffffffffffff\r\n\r\n0\r\n\r\n");
    put_number(out, bytes.len, 16);
    put(out, "\r\n");
    buf_append(out, bytes);
    put(out, "\r\n");
}

void http1_write_last_chunk(struct buf *out, struct http_fields trailers) {
    put(out, "0\r\n");
    put_fields_and_end(out, trailers);
}

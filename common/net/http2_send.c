#include "common/base/mem.h"
#include "common/base/text.h"
#include "common/net/http2.h"

#include <inttypes.h>
#include <stdio.h>

#define FRAME_HEADER_BYTES 9
#define ADDED_FIELDS_MAX 6

/* A header block for nghttp2, which copies it. */
struct block {
    nghttp2_nv *items;
    size_t count;
};

static struct block block_for(struct http_fields fields) {
    return (struct block){ .items = mem_resize(NULL, fields.count + ADDED_FIELDS_MAX, sizeof(nghttp2_nv)) };
}

static void drop_block(struct block *block) { free(block->items); }

static void add(struct block *block, const char *name, struct slice value) {
    block->items[block->count++] = (nghttp2_nv){ (uint8_t *)name, (uint8_t *)value.ptr, strlen(name), value.len, 0 };
}

static void add_fields(struct block *block, struct http_fields fields) {
    struct slice value;
    for (size_t i = 0; i < fields.count; i++)
        if (head_may_send(fields.items[i], &value)) add(block, fields.items[i].name, value);
}

static ssize_t on_body_wanted(nghttp2_session *nghttp2, int32_t stream_id, uint8_t *unused, size_t room,
                              uint32_t *flags, nghttp2_data_source *source, void *ctx) {
    struct http_exchange *exchange = source->ptr;
    size_t len = exchange->out.len < room ? exchange->out.len : room;
    bool last = exchange->finished && len == exchange->out.len;
    if (len == 0 && !last) return NGHTTP2_ERR_DEFERRED;
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY | (last ? NGHTTP2_DATA_FLAG_EOF : 0);
    struct http_fields trailers = exchange->out_trailers.head.fields;
    if (last && trailers.count) {
        scoped(drop_block) struct block block = block_for(trailers);
        add_fields(&block, trailers);
        if (nghttp2_submit_trailer(nghttp2, stream_id, block.items, block.count) != 0)
            return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
    }
    return (ssize_t)len;
}

static int submit(struct http_exchange *exchange, const struct block *block, bool ends) {
    struct http2 *session = http2_of(exchange);
    nghttp2_data_provider provider = { .source.ptr = exchange, .read_callback = on_body_wanted };
    nghttp2_data_provider *body = ends ? NULL : &provider;
    if (exchange->serves)
        return nghttp2_submit_response(session->nghttp2, exchange->stream_id, block->items, block->count, body);
    int32_t stream_id = nghttp2_submit_request(session->nghttp2, NULL, block->items, block->count, body, exchange);
    http2_track(session, exchange, stream_id > 0 ? stream_id : 0);
    exchange->retry = HTTP_RETRY_SAFE; /* Until its head is written. */
    return stream_id;
}

/* Any answer but a 101 ends a WebSocket's request, whose stream must then not pass for unfinished. */
static void answer_upgrade(struct http_exchange *exchange, bool switches) {
    exchange->awaits_switch = false;
    if (switches) return;
    buf_free(&exchange->in);
    exchange_got_end(exchange);
}

void http2_send_head(struct http_exchange *exchange, const struct http_head *head, bool ends) {
    if (exchange->awaits_switch) answer_upgrade(exchange, head->status == 101);
    int number = head->status == 101 ? 200 : head->status;
    scoped(drop_block) struct block block = block_for(head->fields);
    char status[] = { '0' + number / 100, '0' + number / 10 % 10, '0' + number % 10 }, digits[24];
    if (exchange->serves) {
        add(&block, ":status", slice_of(status, sizeof status));
    } else {
        add(&block, ":method", slice_str(head->method));
        add(&block, ":scheme", slice_str(exchange->connection->owner->options.tls ? "https" : "http"));
        add(&block, ":authority", slice_str(head->authority));
        add(&block, ":path", slice_str(head->path));
    }
    int64_t length = head_declared_length(head);
    if (length > 0 || (length == 0 && exchange->is_head_request))
        add(&block, "content-length", slice_of(digits, (size_t)snprintf(digits, sizeof digits, "%" PRId64, length)));
    const char *date = connection_date_for(exchange->connection, head);
    if (date) add(&block, "date", slice_str(date));
    add_fields(&block, head->fields);
    int rc = submit(exchange, &block, ends);
    if (rc >= 0) return;
    struct err err;
    err_set(&err, ERR_INTERNAL, 0, "cannot send an HTTP/2 header (%s)", nghttp2_strerror(rc));
    exchange_fail(exchange, &err);
    http2_reset(exchange, NGHTTP2_INTERNAL_ERROR);
}

void http2_send_continue(struct http_exchange *exchange) {
    nghttp2_nv status = { (uint8_t *)":status", (uint8_t *)"100", 7, 3, 0 };
    (void)nghttp2_submit_headers(http2_of(exchange)->nghttp2, 0, exchange->stream_id, NULL, &status, 1, NULL);
}

/* It fails, harmlessly, unless the body was waiting for more. */
static void resume(struct http_exchange *exchange) {
    (void)nghttp2_session_resume_data(http2_of(exchange)->nghttp2, exchange->stream_id);
}

void http2_send(struct http_exchange *exchange, struct slice bytes) {
    buf_append(&exchange->out, bytes);
    resume(exchange);
}

void http2_finish(struct http_exchange *exchange, struct http_fields trailers) {
    struct slice value;
    struct err err;
    for (size_t i = 0; i < trailers.count; i++)
        if (head_may_send(trailers.items[i], &value))
            head_add(&exchange->out_trailers, slice_str(trailers.items[i].name), value);
    if (trailers.count && head_seal_trailers(&exchange->out_trailers, &err) < 0) {
        exchange->finished = false;
        exchange_fail(exchange, &err);
        http2_reset(exchange, NGHTTP2_INTERNAL_ERROR);
    }
    resume(exchange);
}

static void decline_now(void *ctx) {
    struct http_exchange *exchange = ctx;
    http2_reset(exchange, NGHTTP2_NO_ERROR);
    task_schedule(&exchange->connection->run);
}

/* gRPC asks for the reset at once. Others first get time to stop by themselves, because curl 7.88 throws away a whole
 * response if the reset comes while it is still uploading. */
void http2_decline_rest(struct http_exchange *exchange) {
    struct connection *connection = exchange->connection;
    if (exchange->holding != HOLDER_CLOSED ||
        nghttp2_session_get_stream_remote_close(http2_of(exchange)->nghttp2, exchange->stream_id))
        return;
    const char *type = exchange->has_head ? http_field(exchange->head.head.fields, "content-type") : NULL;
    if (type && text_after(type, "application/grpc")) {
        decline_now(exchange);
    } else if (!exchange->linger) {
        exchange->linger = timer_new(connection->run.loop, decline_now, exchange);
        timer_start(exchange->linger, connection->owner->options.limits.linger_ms);
    }
}

/* ---- nghttp2's callbacks ---- */

static ssize_t on_output(nghttp2_session *nghttp2, const uint8_t *bytes, size_t len, int flags, void *ctx) {
    struct http2 *session = ctx;
    if (connection_is_full(session->connection)) return NGHTTP2_ERR_WOULDBLOCK;
    buf_append(&session->connection->stream.out, slice_of(bytes, len));
    return (ssize_t)len;
}

static int on_body_output(nghttp2_session *nghttp2, nghttp2_frame *frame, const uint8_t *frame_header, size_t len,
                          nghttp2_data_source *source, void *ctx) {
    struct http2 *session = ctx;
    struct http_exchange *exchange = source->ptr;
    if (connection_is_full(session->connection)) return NGHTTP2_ERR_WOULDBLOCK;
    if (len == 0 && !(frame->hd.flags & NGHTTP2_FLAG_END_STREAM)) return 0; /* Only trailers were left. */
    struct buf *out = &session->connection->stream.out;
    buf_append(out, slice_of(frame_header, FRAME_HEADER_BYTES));
    buf_append(out, slice_of(exchange->out.ptr, len));
    buf_consume(&exchange->out, len);
    if (exchange->out.len == 0) buf_free(&exchange->out);
    exchange_check_room(exchange);
    return 0;
}

static int on_frame_sending(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *ctx) {
    struct http_exchange *exchange = nghttp2_session_get_stream_user_data(nghttp2, frame->hd.stream_id);
    if (exchange && frame->hd.type == NGHTTP2_HEADERS) exchange->retry = HTTP_RETRY_NEVER;
    return 0;
}

static int on_frame_sent(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *ctx) {
    if (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA) return 0;
    struct http_exchange *exchange = nghttp2_session_get_stream_user_data(nghttp2, frame->hd.stream_id);
    if (exchange && exchange->serves && frame->hd.flags & NGHTTP2_FLAG_END_STREAM) http2_decline_rest(exchange);
    return 0;
}

/* nghttp2 closes the stream itself only for a request's head; otherwise the peer would wait for ever. */
static int on_frame_not_sent(nghttp2_session *nghttp2, const nghttp2_frame *frame, int error, void *ctx) {
    if (frame->hd.type != NGHTTP2_HEADERS || error != NGHTTP2_ERR_FRAME_SIZE_ERROR) return 0;
    struct http_exchange *exchange = nghttp2_session_get_stream_user_data(nghttp2, frame->hd.stream_id);
    if (!exchange) return 0;
    struct err err;
    head_too_big(&err);
    exchange_fail(exchange, &err);
    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST) http2_reset(exchange, NGHTTP2_INTERNAL_ERROR);
    return 0;
}

void http2_set_send_callbacks(nghttp2_session_callbacks *callbacks) {
    nghttp2_session_callbacks_set_send_callback(callbacks, on_output);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, on_body_output);
    nghttp2_session_callbacks_set_before_frame_send_callback(callbacks, on_frame_sending);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks, on_frame_not_sent);
}

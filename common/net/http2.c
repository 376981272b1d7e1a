#include "common/net/http2.h"

#include "common/base/mem.h"

/* Only the streams' windows hold a sender back, so that a stalled stream delays no other. Each starts at 64 KiB, and a
 * few that prove busy are widened. That bounds a connection's unconsumed bytes to 16 MiB with 128 streams. */
#define WIDE_WINDOW_BYTES ((int32_t)MIB)
#define WIDE_WINDOWS_MAX 8
/* Frames, such as resets, that a peer which reads nothing can make us queue. */
#define QUEUED_FRAMES_MAX 4096

void http2_track(struct http2 *session, struct http_exchange *exchange, int32_t stream_id) {
    exchange->stream_id = stream_id;
    LIST_INSERT_HEAD(&session->exchanges, exchange, link);
    session->exchange_count++;
}

static void untrack(struct http2 *session, struct http_exchange *exchange) {
    LIST_REMOVE(exchange, link);
    session->exchange_count--;
    session->wide_window_count -= exchange->wide_window;
    exchange_detach(exchange);
}

void http2_reset(struct http_exchange *exchange, uint32_t code) {
    if (exchange->stream_id) (void)nghttp2_submit_rst_stream(http2_of(exchange)->nghttp2, 0, exchange->stream_id, code);
}

static void fail_connection(struct connection *connection, enum err_reason reason, const char *why) {
    struct err err;
    err_set(&err, reason, 0, "HTTP/2 failed (%s)", why);
    connection_abort(connection, &err);
}

/* ---- nghttp2's callbacks. It has checked the order of frames, the fields' characters and the body's length. ---- */

static struct http_exchange *exchange_of(nghttp2_session *nghttp2, int32_t stream_id) {
    return nghttp2_session_get_stream_user_data(nghttp2, stream_id);
}

static int on_head_begins(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *ctx) {
    struct http2 *session = ctx;
    struct connection *connection = session->connection;
    if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST) return 0;
    /* nghttp2 counts open streams, but the work for one goes on after the client has reset it. */
    if (session->exchange_count >= connection->owner->options.limits.streams) {
        int rc = nghttp2_submit_rst_stream(nghttp2, 0, frame->hd.stream_id, NGHTTP2_REFUSED_STREAM);
        return rc == 0 ? 0 : NGHTTP2_ERR_CALLBACK_FAILURE;
    }
    session->heading = exchange_new(connection->run.loop, connection, 20);
    http2_track(session, session->heading, frame->hd.stream_id);
    return nghttp2_session_set_stream_user_data(nghttp2, frame->hd.stream_id, session->heading);
}

static int on_field(nghttp2_session *nghttp2, const nghttp2_frame *frame, const uint8_t *name, size_t name_len,
                    const uint8_t *value, size_t value_len, uint8_t flags, void *ctx) {
    struct http_exchange *exchange = exchange_of(nghttp2, frame->hd.stream_id);
    if (!exchange || exchange->failure || frame->hd.type != NGHTTP2_HEADERS) return 0;
    struct head_store *store = exchange->has_head ? &exchange->trailers : &exchange->head;
    if (value_len == 3 && slice_equal(slice_of(name, name_len), slice_str(":status")))
        store->head.status = (value[0] - '0') * 100 + (value[1] - '0') * 10 + (value[2] - '0');
    head_add(store, slice_of(name, name_len), slice_of(value, value_len));
    return 0;
}

static int got_fields(struct http_exchange *exchange, bool ends, struct err *err) {
    struct head_store *store = &exchange->head;
    if (exchange->has_head) return head_seal_trailers(&exchange->trailers, err);
    if (exchange->serves ? head_seal_request(store, 20, err) < 0
                         : head_seal_response(store, store->head.status, 20, err) < 0)
        return -1;
    if (!exchange->serves && store->head.status < 200) {
        head_store_free(store);
        return 0;
    }
    if (ends && store->head.length == HTTP_LENGTH_UNKNOWN && !exchange->is_head_request) store->head.length = 0;
    exchange->awaits_switch = exchange->serves && store->head.upgrade;
    exchange_got_head(exchange);
    return 0;
}

static int on_frame(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *ctx) {
    struct http2 *session = ctx;
    session->heading = NULL;
    if (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA) return 0;
    struct http_exchange *exchange = exchange_of(nghttp2, frame->hd.stream_id);
    if (!exchange || exchange->failure) return 0;
    bool ends = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    struct err err;
    if (frame->hd.type == NGHTTP2_DATA || got_fields(exchange, ends, &err) == 0) {
        if (ends) exchange_got_end(exchange);
    } else if (exchange->serves && !exchange->head_sent) {
        exchange_refuse(exchange, &err);
    } else {
        exchange_fail(exchange, &err);
        http2_reset(exchange, NGHTTP2_PROTOCOL_ERROR);
    }
    return 0;
}

static int on_bytes(nghttp2_session *nghttp2, uint8_t flags, int32_t stream_id, const uint8_t *bytes, size_t len,
                    void *ctx) {
    struct http_exchange *exchange = exchange_of(nghttp2, stream_id);
    if (exchange) exchange_got_bytes(exchange, slice_of(bytes, len));
    return nghttp2_session_consume_connection(nghttp2, len) == 0 ? 0 : NGHTTP2_ERR_CALLBACK_FAILURE;
}

static int on_stream_closed(nghttp2_session *nghttp2, int32_t stream_id, uint32_t code, void *ctx) {
    struct http2 *session = ctx;
    struct http_exchange *exchange = exchange_of(nghttp2, stream_id);
    if (!exchange) return 0;
    if (session->heading == exchange) session->heading = NULL;
    exchange->stream_id = 0;
    buf_free(&exchange->out);
    if (exchange->holding != HOLDER_HOLDS) {
        untrack(session, exchange);
    } else if (exchange->received_all) {
        exchange_stop_sending(exchange);
    } else {
        enum err_reason reason = code == NGHTTP2_REFUSED_STREAM   ? ERR_UNAVAILABLE
                                 : code == NGHTTP2_PROTOCOL_ERROR ? ERR_MALFORMED
                                                                  : ERR_CANCELED;
        if (code == NGHTTP2_REFUSED_STREAM && !exchange->has_head && !exchange->failure)
            exchange->retry = HTTP_RETRY_SAFE;
        struct err err;
        err_set(&err, reason, 0, "the HTTP/2 stream was reset (%s)", nghttp2_http2_strerror(code));
        exchange_fail(exchange, &err);
    }
    return 0;
}

/* ---- The protocol ---- */

static bool wants_input(const struct connection *connection) { return true; }

static bool input_ends(struct connection *connection) { return false; }

static void input(struct connection *connection, struct slice bytes) {
    struct http2 *session = connection->session;
    ssize_t rc = nghttp2_session_mem_recv(session->nghttp2, bytes.ptr, bytes.len);
    if (rc < 0)
        fail_connection(connection, ERR_MALFORMED, nghttp2_strerror((int)rc));
    else if ((connection_serves(connection) || !connection->owner->options.tls) &&
             nghttp2_session_get_outbound_queue_size(session->nghttp2) > QUEUED_FRAMES_MAX)
        fail_connection(connection, ERR_TOO_BIG, "the other side sends without reading");
}

static bool pump(struct connection *connection) {
    struct http2 *session = connection->session;
    int rc = nghttp2_session_send(session->nghttp2);
    if (rc < 0) {
        fail_connection(connection, ERR_INTERNAL, nghttp2_strerror(rc));
    } else if (!nghttp2_session_want_read(session->nghttp2) && !nghttp2_session_want_write(session->nghttp2)) {
        struct err err;
        err_set(&err, ERR_UNAVAILABLE, 0, "the HTTP/2 connection was ended");
        connection_close(connection, &err);
    }
    return connection_is_full(connection);
}

static enum phase settle(struct connection *connection) {
    struct http2 *session = connection->session;
    if (session->heading) return PHASE_HEAD;
    struct http_exchange *exchange;
    LIST_FOREACH(exchange, &session->exchanges, link)
        if (exchange->has_head && exchange->holding != HOLDER_CLOSED) return PHASE_BUSY;
    return session->exchange_count ? PHASE_DRAIN : PHASE_IDLE;
}

/* GOAWAY tells the client which requests it may safely send again. The close does not wait for it to fit. */
static void expire(struct connection *connection) {
    struct http2 *session = connection->session;
    (void)nghttp2_session_terminate_session(session->nghttp2, NGHTTP2_NO_ERROR);
    (void)pump(connection);
    struct err err;
    err_set(&err, ERR_DEADLINE_EXCEEDED, 0, "the client took too long to send a request");
    connection_close(connection, &err);
}

/* nghttp2 ends the session when the streams that GOAWAY spares have closed. */
static void retire(struct connection *connection) {
    struct http2 *session = connection->session;
    int32_t last = nghttp2_session_get_last_proc_stream_id(session->nghttp2);
    if (session->going_away || last == 0) return; /* As in HTTP/1.1, the first request is awaited. */
    session->going_away = true;
    (void)nghttp2_submit_goaway(session->nghttp2, 0, last, NGHTTP2_NO_ERROR, NULL, 0);
}

static void stop(struct connection *connection) {
    struct http2 *session = connection->session;
    nghttp2_session_del(session->nghttp2);
    for (struct http_exchange *exchange = LIST_FIRST(&session->exchanges), *next; exchange; exchange = next) {
        next = LIST_NEXT(exchange, link);
        if (!exchange->retry && connection->served && !exchange->head.words && !exchange->peer_closed)
            exchange->retry = HTTP_RETRY_IF_IDEMPOTENT;
        exchange_fail(exchange, connection->cause);
        exchange_detach(exchange);
    }
    free(session);
}

static bool can_request(const struct connection *connection) {
    const struct http2 *session = connection->session;
    return nghttp2_session_check_request_allowed(session->nghttp2);
}

static size_t backlog(const struct http_exchange *exchange) { return exchange->out.len; }

static void consumed(struct http_exchange *exchange, size_t len) {
    struct http2 *session = http2_of(exchange);
    if (!exchange->stream_id || exchange->received_all) return;
    (void)nghttp2_session_consume_stream(session->nghttp2, exchange->stream_id, len);
    exchange->consumed_bytes += len;
    if (!exchange->wide_window && exchange->consumed_bytes >= NGHTTP2_INITIAL_WINDOW_SIZE &&
        session->wide_window_count < WIDE_WINDOWS_MAX) {
        exchange->wide_window = true;
        session->wide_window_count++;
        (void)nghttp2_session_set_local_window_size(session->nghttp2, 0, exchange->stream_id, WIDE_WINDOW_BYTES);
    }
    task_schedule(&session->connection->run);
}

static void abort_exchange(struct http_exchange *exchange) {
    http2_reset(exchange, exchange->serves ? NGHTTP2_INTERNAL_ERROR : NGHTTP2_CANCEL);
}

static void release(struct http_exchange *exchange) {
    struct http2 *session = http2_of(exchange);
    task_schedule(&session->connection->run);
    if (!exchange->stream_id) {
        untrack(session, exchange);
        return;
    }
    buf_free(&exchange->in);
    if (!exchange->finished || (!exchange->serves && !exchange->received_all)) {
        abort_exchange(exchange);
    } else if (!exchange->received_all) {
        /* The rest of the request is discarded, and must not wait for a window: some clients read nothing until they
         * have sent it all, and curl 7.88 reads nothing, not even WINDOW_UPDATE, after the response. */
        (void)nghttp2_session_set_local_window_size(session->nghttp2, 0, exchange->stream_id, NGHTTP2_MAX_WINDOW_SIZE);
        if (nghttp2_session_get_stream_local_close(session->nghttp2, exchange->stream_id) == 1)
            http2_decline_rest(exchange);
    }
}

/* nghttp2's own limits on rapid resets, CONTINUATION frames and unread acknowledgements are on by default. There is no
 * callback for invalid fields, so that one resets its stream. */
static nghttp2_session *new_nghttp2(struct http2 *session) {
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *option = NULL;
    nghttp2_session *nghttp2 = NULL;
    if (nghttp2_session_callbacks_new(&callbacks) != 0 || nghttp2_option_new(&option) != 0) abort(); /* No memory. */
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_head_begins);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_field);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_bytes);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
    http2_set_send_callbacks(callbacks);
    nghttp2_option_set_no_auto_window_update(option, 1);
    nghttp2_option_set_no_closed_streams(option, 1);
    /* Space around a value is trimmed instead, so that "Bearer $UNSET" gets a sentence rather than a reset. */
    nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(option, 1);
    nghttp2_option_set_max_send_header_block_length(option, 2 * (size_t)HTTP_HEAD_BYTES_MAX);
    bool serves = connection_serves(session->connection);
    if ((serves ? nghttp2_session_server_new2 : nghttp2_session_client_new2)(&nghttp2, callbacks, session, option) != 0)
        abort();
    nghttp2_option_del(option);
    nghttp2_session_callbacks_del(callbacks);
    return nghttp2;
}

void http2_start(struct connection *connection) {
    static const struct protocol protocol = {
        .wants_input = wants_input,
        .input = input,
        .input_ends = input_ends,
        .pump = pump,
        .settle = settle,
        .expire = expire,
        .retire = retire,
        .stop = stop,
        .can_request = can_request,
        .send_head = http2_send_head,
        .send_continue = http2_send_continue,
        .send = http2_send,
        .finish = http2_finish,
        .backlog = backlog,
        .consumed = consumed,
        .abort = abort_exchange,
        .release = release,
    };
    struct http2 *session = mem_new(struct http2);
    session->connection = connection;
    session->nghttp2 = new_nghttp2(session);
    connection->session = session;
    connection->protocol = &protocol;
    const nghttp2_settings_entry for_client[] = { { NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, HTTP_HEAD_BYTES_MAX },
                                                  { NGHTTP2_SETTINGS_ENABLE_PUSH, 0 } };
    const nghttp2_settings_entry for_server[] = {
        { NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, HTTP_HEAD_BYTES_MAX },
        { NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, connection->owner->options.limits.streams },
        { NGHTTP2_SETTINGS_ENABLE_CONNECT_PROTOCOL, 1 },
    };
    int rc = connection_serves(connection)
                 ? nghttp2_submit_settings(session->nghttp2, 0, for_server, COUNT_OF(for_server))
                 : nghttp2_submit_settings(session->nghttp2, 0, for_client, COUNT_OF(for_client));
    if (rc == 0) rc = nghttp2_session_set_local_window_size(session->nghttp2, 0, 0, NGHTTP2_MAX_WINDOW_SIZE);
    if (rc != 0) fail_connection(connection, ERR_INTERNAL, nghttp2_strerror(rc));
}

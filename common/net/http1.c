/* HTTP/1.1 on a connection, for both sides: one exchange at a time, and the decision whether another may follow. */
#include "common/base/mem.h"
#include "common/net/connection.h"
#include "common/net/http1_codec.h"

#define UNCONSUMED_BYTES_MAX (64 * KIB)
/* Reading on while a request is served finds a hang-up without changing what epoll watches. */
#define PIPELINED_BYTES_MAX (16 * KIB)
#define INTERIM_RESPONSES_MAX 16

enum reading {
    READING_NOTHING, /* The peer's message is over, or waits for the answer to its upgrade. */
    READING_HEAD,
    READING_BODY,
    READING_TO_END, /* A response without framing, or another protocol. */
};

struct http1 {
    struct connection *connection;
    struct http_exchange *exchange;
    struct buf unparsed;
    /* The rest concerns the current exchange. */
    struct http1_parser parser;
    enum reading reading;
    bool keep_alive, chunked, upgrade_asked, switched, heard;
    unsigned interim_responses;
};

static struct http1 *session_of(const struct http_exchange *exchange) { return exchange->connection->session; }

static void on_body(void *exchange, struct slice bytes) { exchange_got_bytes(exchange, bytes); }

static void start_reading(struct http1 *session) {
    struct http_exchange *exchange = session->exchange;
    head_store_free(&exchange->head);
    http1_parser_start(&session->parser, exchange->serves,
                       (struct http1_sink){ &exchange->head, &exchange->trailers, on_body, exchange });
    session->reading = READING_HEAD;
}

static void begin(struct http1 *session, struct http_exchange *exchange) {
    *session = (struct http1){ .connection = session->connection, .exchange = exchange, .unparsed = session->unparsed };
    start_reading(session);
}

static void close_because(struct connection *connection, const char *why) {
    struct err err;
    err_set(&err, ERR_UNAVAILABLE, 0, "%s", why);
    connection_close(connection, &err);
}

/* ---- Receiving ---- */

static void reject(struct http1 *session, const struct err *err) {
    struct http_exchange *exchange = session->exchange;
    session->reading = READING_NOTHING;
    session->keep_alive = false;
    connection_close(session->connection, err);
    if (exchange->serves && !exchange->head_sent)
        exchange_refuse(exchange, err);
    else
        exchange_fail(exchange, err);
}

static void got_end(struct http1 *session) {
    session->reading = READING_NOTHING;
    exchange_got_end(session->exchange);
}

static void got_request(struct http1 *session) {
    struct http_exchange *exchange = session->exchange;
    struct http_head *head = &exchange->head.head;
    if (head->length == HTTP_LENGTH_UNKNOWN && !exchange->head.chunked) head->length = 0;
    session->reading = head->length ? READING_BODY : READING_NOTHING;
    session->upgrade_asked = head->upgrade;
    exchange_got_head(exchange);
    if (!head->length && !head->upgrade) got_end(session);
}

/* Bytes go out without framing from here on, and the end of the stream is their end. */
static void send_unframed(struct http1 *session) {
    session->keep_alive = false;
    session->connection->unframed = !session->exchange->finished;
    session->connection->stream.finishing = session->exchange->finished;
}

static void switch_protocols(struct http1 *session) {
    session->switched = true;
    session->reading = READING_TO_END;
    send_unframed(session);
}

static int got_interim_response(struct http1 *session, struct err *err) {
    struct http_exchange *exchange = session->exchange;
    struct http_head *head = &exchange->head.head;
    if (head->status != 101) {
        if (++session->interim_responses > INTERIM_RESPONSES_MAX)
            return err_set(err, ERR_TOO_BIG, 0, "more than %d interim responses came", INTERIM_RESPONSES_MAX);
        start_reading(session);
        return 0;
    }
    if (!session->upgrade_asked || !head->upgrade)
        return err_set(err, ERR_MALFORMED, 0, "the response switches to a protocol that was not asked for");
    head->length = exchange->unsent_length = HTTP_LENGTH_UNKNOWN;
    switch_protocols(session);
    exchange_got_head(exchange);
    return 0;
}

static int got_response(struct http1 *session, struct err *err) {
    struct http_exchange *exchange = session->exchange;
    struct http_head *head = &exchange->head.head;
    if (head->status < 200) return got_interim_response(session, err);
    if (session->upgrade_asked) exchange->finished = true;
    exchange_got_head(exchange);
    if (head->length == 0 || !head_response_has_body(head->status, exchange->is_head_request))
        got_end(session);
    else
        session->reading = head->length > 0 || exchange->head.chunked ? READING_BODY : READING_TO_END;
    return 0;
}

static int got_head(struct http1 *session, struct err *err) {
    session->exchange->version = session->parser.version;
    session->keep_alive = session->parser.keep_alive;
    if (!session->exchange->serves) return got_response(session, err);
    got_request(session);
    return 0;
}

static void parse_message(struct http1 *session, struct slice *input) {
    struct err err;
    while (input->len && (session->reading == READING_HEAD || session->reading == READING_BODY)) {
        enum http1_event event = http1_parse(&session->parser, input, &err);
        if (event == HTTP1_END) got_end(session);
        if (event == HTTP1_ERROR || (event == HTTP1_HEAD && got_head(session, &err) < 0)) reject(session, &err);
    }
}

/* Leaves in *input what belongs to a later request, or to a protocol not yet agreed. */
static void parse(struct http1 *session, struct slice *input) {
    struct connection *connection = session->connection;
    if (!session->exchange && connection_serves(connection) && !connection_is_full(connection)) {
        /* Some clients send a blank line after a body. It starts no request, and so no head's time limit. */
        while (input->len && (input->ptr[0] == '\r' || input->ptr[0] == '\n'))
            slice_take(input, 1, &(struct slice){ 0 });
        if (input->len) begin(session, exchange_new(connection->run.loop, connection, 11));
    }
    session->heard = true;
    parse_message(session, input);
    if (session->reading == READING_TO_END && input->len) {
        exchange_got_bytes(session->exchange, *input);
        input->len = 0;
    }
    if (input->len && !connection_serves(connection)) {
        session->keep_alive = false;
        input->len = 0;
        if (!session->exchange) close_because(connection, "the server sent bytes that answer no request");
    }
}

static void input(struct connection *connection, struct slice bytes) {
    struct http1 *session = connection->session;
    if (session->unparsed.len == 0) parse(session, &bytes);
    buf_append(&session->unparsed, bytes);
}

static bool pump(struct connection *connection) {
    struct http1 *session = connection->session;
    if (session->unparsed.len == 0) return false;
    struct slice rest = buf_slice(&session->unparsed);
    parse(session, &rest);
    buf_consume(&session->unparsed, session->unparsed.len - rest.len);
    if (rest.len == 0) buf_free(&session->unparsed);
    return rest.len && !session->exchange;
}

static bool wants_input(const struct connection *connection) {
    const struct http1 *session = connection->session;
    if (session->reading == READING_NOTHING) return session->unparsed.len < PIPELINED_BYTES_MAX;
    return session->exchange->in.len < UNCONSUMED_BYTES_MAX;
}

static void consumed(struct http_exchange *exchange, size_t len) {
    if (exchange->in.len + len >= UNCONSUMED_BYTES_MAX) task_schedule(&exchange->connection->run);
}

/* To a server, a client that stops sending has gone, unless they have switched protocols. A client reads on. */
static bool input_ends(struct connection *connection) {
    struct http1 *session = connection->session;
    if (!connection->stream.ended) return session->switched || !connection_serves(connection);
    if (session->reading == READING_TO_END) got_end(session);
    return session->switched;
}

static enum phase settle(struct connection *connection) {
    struct http1 *session = connection->session;
    struct http_exchange *exchange = session->exchange;
    if (!exchange) return stream_backlog(&connection->stream) ? PHASE_DRAIN : PHASE_IDLE;
    if (connection->stream.write_errno) exchange_stop_sending(exchange);
    exchange_check_room(exchange);
    return session->reading == READING_HEAD ? PHASE_HEAD : PHASE_BUSY;
}

static void expire(struct connection *connection) {
    struct http1 *session = connection->session;
    struct err err;
    err_set(&err, ERR_DEADLINE_EXCEEDED, 0, "the request's header took too long to arrive; send it all at once");
    if (session->exchange)
        reject(session, &err);
    else
        close_because(connection, "the connection was idle");
}

/* A new connection is spared, since its first request is on its way and a client does not send that again. */
static void retire(struct connection *connection) {
    const struct http1 *session = connection->session;
    if (!session->exchange && session->heard) close_because(connection, "the connection takes no more requests");
}

/* ---- Sending ---- */

static bool can_request(const struct connection *connection) {
    const struct http1 *session = connection->session;
    return !session->exchange && !connection->stream.hung_up;
}

static void send_request(struct http_exchange *exchange, const struct http_head *head, bool ends) {
    struct http1 *session = session_of(exchange);
    begin(session, exchange);
    session->upgrade_asked = head->upgrade;
    session->chunked = !head->upgrade && head->length == HTTP_LENGTH_UNKNOWN;
    const char *options = head->upgrade ? "upgrade" : http_field(head->fields, "te") ? "te" : NULL;
    http1_write_head(&session->connection->stream.out, head,
                     (struct http1_framing){ session->chunked, options, head->upgrade, NULL });
}

static void send_response(struct http_exchange *exchange, const struct http_head *head, bool ends) {
    struct http1 *session = session_of(exchange);
    struct http1_framing framing = { .date = connection_date_for(session->connection, head) };
    if (head->status == 101) {
        switch_protocols(session);
        framing.connection = "upgrade";
        framing.upgrade = head->upgrade;
    } else {
        if (session->upgrade_asked) got_end(session);
        bool streams = !ends && head->length == HTTP_LENGTH_UNKNOWN;
        framing.chunked = session->chunked = streams && exchange->version == 11;
        if (streams && !session->chunked) send_unframed(session);
        /* The rest of the request may never be read, and this is the only chance to warn the client of that. */
        if (!exchange->received_all || session->connection->retired) session->keep_alive = false;
        framing.connection = !session->keep_alive ? "close" : exchange->version == 10 ? "keep-alive" : NULL;
    }
    http1_write_head(&session->connection->stream.out, head, framing);
}

static void send_head(struct http_exchange *exchange, const struct http_head *head, bool ends) {
    (exchange->serves ? send_response : send_request)(exchange, head, ends);
}

static void send_continue(struct http_exchange *exchange) {
    buf_append(&exchange->connection->stream.out, slice_str("HTTP/1.1 100 Continue\r\n\r\n"));
}

static void send_bytes(struct http_exchange *exchange, struct slice bytes) {
    (session_of(exchange)->chunked ? http1_write_chunk : buf_append)(&exchange->connection->stream.out, bytes);
}

static void finish(struct http_exchange *exchange, struct http_fields trailers) {
    struct http1 *session = session_of(exchange);
    if (session->chunked) http1_write_last_chunk(&session->connection->stream.out, trailers);
    if (session->connection->unframed) send_unframed(session);
}

static size_t backlog(const struct http_exchange *exchange) { return stream_backlog(&exchange->connection->stream); }

/* ---- Ending ---- */

static void abort_exchange(struct http_exchange *exchange) {
    close_because(exchange->connection, "the exchange was abandoned");
}

static void release(struct http_exchange *exchange) {
    struct http1 *session = session_of(exchange);
    struct connection *connection = session->connection;
    bool complete = exchange->finished && exchange->received_all && !exchange->peer_closed;
    /* A server that answered without reading all of the request may take the rest of it for the next one. */
    bool unread = !exchange->serves && stream_backlog(&connection->stream) > 0;
    if (!complete || unread || !session->keep_alive) close_because(connection, "the connection cannot be used again");
    session->exchange = NULL;
    session->reading = READING_NOTHING;
    exchange_detach(exchange);
    if (connection_serves(connection)) task_schedule(&connection->run);
}

static void stop(struct connection *connection) {
    struct http1 *session = connection->session;
    struct http_exchange *exchange = session->exchange;
    if (exchange) {
        if (connection->served && !session->heard) exchange->retry = HTTP_RETRY_IF_IDEMPOTENT;
        exchange_fail(exchange, connection->cause);
        exchange_detach(exchange);
    }
    buf_free(&session->unparsed);
    free(session);
}

void http1_start(struct connection *connection) {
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
        .send_head = send_head,
        .send_continue = send_continue,
        .send = send_bytes,
        .finish = finish,
        .backlog = backlog,
        .consumed = consumed,
        .abort = abort_exchange,
        .release = release,
    };
    struct http1 *session = mem_new(struct http1);
    session->connection = connection;
    connection->session = session;
    connection->protocol = &protocol;
}

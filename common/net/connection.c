#include "common/net/connection.h"

#include "common/base/clock.h"
#include "common/base/mem.h"
#include "common/net/socket.h"

#define READ_BYTES (64 * KIB)

static void run_task(void *ctx) { connection_run(ctx); }

static void on_ready(void *ctx, unsigned events) {
    struct connection *connection = ctx;
    stream_ready(&connection->stream, events);
    connection_run(connection);
}

static void leave_open_state(struct connection *connection, enum connection_state state, const struct err *cause) {
    if (state <= connection->state) return;
    connection->state = state;
    if (!connection->cause) connection->cause = mem_copy(cause, sizeof *cause);
    task_schedule(&connection->run);
}

void connection_close(struct connection *connection, const struct err *cause) {
    /* A client has nothing left to say that the server needs, unless it is the tail of a tunnel. */
    bool tunnel_ends = connection->stream.finishing && connection->stream.ended;
    bool gently = (connection_serves(connection) || tunnel_ends) && !connection->unframed;
    leave_open_state(connection, gently ? CONNECTION_CLOSING : CONNECTION_ABORTING, cause);
}

void connection_abort(struct connection *connection, const struct err *cause) {
    leave_open_state(connection, CONNECTION_ABORTING, cause);
}

void connection_retire(struct connection *connection) {
    if (connection->retired) return;
    connection->retired = true;
    task_schedule(&connection->run);
}

static void start_timer(struct connection *connection) {
    const struct http_limits *limits = &connection->owner->options.limits;
    const uint64_t limits_ms[] = {
        [PHASE_HANDSHAKE] = limits->handshake_ms, [PHASE_IDLE] = limits->idle_ms,     [PHASE_HEAD] = limits->head_ms,
        [PHASE_DRAIN] = limits->drain_ms,         [PHASE_LINGER] = limits->linger_ms,
    };
    uint64_t limit_ms = limits_ms[connection->phase];
    connection->granted_ms += limit_ms;
    if (limit_ms)
        timer_start(connection->timer, limit_ms);
    else
        timer_stop(connection->timer);
}

static void note_rest(struct connection *connection, enum phase next) {
    if (connection->phase == PHASE_BUSY) {
        connection->resting_since_ms = clock_monotonic_ms();
        TAILQ_INSERT_TAIL(&connection->owner->resting, connection, resting_link);
    } else if (next == PHASE_BUSY) {
        TAILQ_REMOVE(&connection->owner->resting, connection, resting_link);
    }
}

void connection_enter(struct connection *connection, enum phase phase) {
    if (phase == connection->phase) return;
    if (connection_serves(connection)) note_rest(connection, phase);
    connection->phase = phase;
    connection->granted_ms = 0;
    start_timer(connection);
}

static void on_timeout(void *ctx) {
    struct connection *connection = ctx;
    enum phase phase = connection->phase;
    /* A slow reader's response may still be in the kernel, where closing would leave it at the mercy of a reset. */
    if ((phase == PHASE_IDLE || phase == PHASE_LINGER) &&
        connection->granted_ms < connection->owner->options.limits.drain_ms &&
        !stream_is_delivered(&connection->stream)) {
        start_timer(connection);
    } else if (phase == PHASE_IDLE || phase == PHASE_HEAD) {
        if (connection->state == CONNECTION_OPEN) connection->protocol->expire(connection);
    } else {
        struct err err;
        err_set(&err, ERR_DEADLINE_EXCEEDED, 0, "the other side did not %s in time",
                phase == PHASE_HANDSHAKE ? "complete the TLS handshake" : "read what was sent");
        connection_abort(connection, &err);
    }
}

struct connection *connection_new(struct loop *loop, struct owner *owner) {
    struct connection *connection = mem_new(struct connection);
    connection->owner = owner;
    connection->run = (struct task){ .loop = loop, .run = run_task, .ctx = connection };
    connection->timer = timer_new(loop, on_timeout, connection);
    connection->stream = STREAM_UNOPENED;
    return connection;
}

void connection_attach(struct connection *connection, int fd, const char *host) {
    struct tls *tls = connection->owner->options.tls;
    struct err err;
    task_schedule(&connection->run);
    if (stream_open(&connection->stream, connection->run.loop, fd, on_ready, connection, &err) < 0 ||
        (tls && stream_start_tls(&connection->stream, tls, host, &err) < 0)) {
        stream_close(&connection->stream, false);
        connection_abort(connection, &err);
    } else if (tls) {
        if (connection->asks_for_http1) stream_ask_for_http1(&connection->stream);
        connection_enter(connection, PHASE_HANDSHAKE);
    } else if (!connection->protocol) {
        http1_start(connection);
    }
}

const char *connection_date_for(struct connection *connection, const struct http_head *head) {
    if (!connection_serves(connection) || http_field(head->fields, "date")) return NULL;
    return head_date(&connection->owner->date, clock_wall_us() / US_PER_S);
}

/* ---- Running ---- */

static void refuse_plain_http(struct connection *connection) {
    struct err err;
    err_set(&err, ERR_MALFORMED, 0, "this port speaks HTTPS; use https:// instead of http://");
    buf_printf(&connection->stream.out,
               "HTTP/1.1 400 Bad Request\r\ncontent-type: text/plain\r\ncontent-length: %zu\r\n"
               "connection: close\r\n\r\n%s\n",
               strlen(err.text) + 1, err.text);
    connection_close(connection, &err);
}

static void shake_hands(struct connection *connection) {
    struct stream *stream = &connection->stream;
    struct err err;
    int rc = stream->ssl ? stream_handshake(stream, &err) : 0;
    if (rc == 0) return;
    if (rc < 0 && connection_serves(connection) && stream_fall_back_to_plain(stream)) {
        refuse_plain_http(connection);
    } else if (rc < 0) {
        connection_abort(connection, &err);
    } else if (connection_serves(connection) && stream_chose_http2(stream)) {
        http2_start(connection);
    } else if (connection_serves(connection)) {
        /* We may have nothing to say, and a client with Nagle's algorithm on would hold its request back for 40 ms. */
        socket_acknowledge(stream->fd);
        http1_start(connection);
    } else if (!stream_chose_http2(stream) && !connection->asks_for_http1) {
        buf_free(&stream->out);
        err_set(&err, ERR_UNAVAILABLE, 0, "the server does not speak HTTP/2");
        connection_abort(connection, &err);
    }
    connection_enter(connection, PHASE_BUSY);
}

static bool wants_input(const struct connection *connection) {
    return connection->state == CONNECTION_OPEN ? connection->protocol->wants_input(connection)
                                                : connection->state == CONNECTION_CLOSING;
}

/* A closing connection discards its input: were any left unread, the kernel would reset the connection, and the peer
 * could lose the last response. */
static void read_input(struct connection *connection) {
    uint8_t bytes[READ_BYTES];
    struct err err;
    while (!connection->stream.drained && wants_input(connection)) {
        ssize_t n = stream_read(&connection->stream, bytes, sizeof bytes, &err);
        if (n < 0) connection_abort(connection, &err);
        if (n > 0 && connection->state == CONNECTION_OPEN)
            connection->protocol->input(connection, slice_of(bytes, (size_t)n));
    }
}

static void serve(struct connection *connection) {
    const struct protocol *protocol = connection->protocol;
    struct stream *stream = &connection->stream;
    struct err err;
    if (!stream->drained) read_input(connection);
    if (connection->retired && connection->state == CONNECTION_OPEN) protocol->retire(connection);
    for (bool more = true; more && connection->state == CONNECTION_OPEN;) {
        more = protocol->pump(connection);
        stream_flush(stream);
        more = more && !connection_is_full(connection);
    }
    if (connection->state != CONNECTION_OPEN) return;
    bool input_ends = stream->ended || (stream->hung_up && !wants_input(connection));
    if (input_ends && !protocol->input_ends(connection)) {
        err_set(&err, ERR_UNAVAILABLE, 0, "the other side closed the connection");
        connection_close(connection, &err);
    } else if (stream->write_errno && connection_serves(connection)) { /* A client still reads an early answer. */
        err_set(&err, ERR_UNAVAILABLE, stream->write_errno, "the connection was lost");
        connection_abort(connection, &err);
    } else {
        connection_enter(connection, protocol->settle(connection));
    }
}

static void stop_protocol(struct connection *connection) {
    if (connection->protocol) connection->protocol->stop(connection);
    connection->protocol = NULL;
    connection->session = NULL;
}

static void linger(struct connection *connection) {
    struct stream *stream = &connection->stream;
    stop_protocol(connection);
    stream->finishing = true;
    stream_flush(stream);
    read_input(connection);
    if (stream->write_errno || (stream->finished && stream->ended)) connection_abort(connection, connection->cause);
    connection_enter(connection, stream->finished ? PHASE_LINGER : PHASE_DRAIN);
}

static void end(struct connection *connection) {
    stream_flush(&connection->stream);
    stop_protocol(connection);
    bool cut_short = connection->unframed || stream_backlog(&connection->stream) > 0;
    stream_close(&connection->stream, cut_short);
    connection->state = CONNECTION_ENDED;
    connection_enter(connection, PHASE_BUSY);
    task_cancel(&connection->run);
}

void connection_run(struct connection *connection) {
    struct stream *stream = &connection->stream;
    task_cancel(&connection->run);
    if (connection->state == CONNECTION_OPEN && connection->phase == PHASE_HANDSHAKE) shake_hands(connection);
    if (connection->state == CONNECTION_OPEN && connection->phase == PHASE_HANDSHAKE) {
        stream_flush(stream);
        stream_wait(stream, true);
        return;
    }
    if (connection->state == CONNECTION_OPEN) serve(connection);
    if (connection->state == CONNECTION_CLOSING) linger(connection);
    if (connection->state == CONNECTION_ABORTING) {
        end(connection);
        connection->owner->ended(connection->owner, connection);
    } else if (connection->state != CONNECTION_ENDED) {
        bool reading = wants_input(connection);
        stream_wait(stream, reading);
        if (reading && !stream->drained)
            task_schedule(&connection->run); /* TLS may hold input that epoll cannot see. */
    }
}

void connection_free(struct connection *connection) {
    if (connection->state == CONNECTION_OPEN && connection->protocol && connection->phase != PHASE_HANDSHAKE)
        connection->protocol->pump(connection);
    if (connection->state != CONNECTION_ENDED) {
        struct err err;
        err_set(&err, ERR_UNAVAILABLE, 0, "the connection was closed on this side");
        connection_abort(connection, &err);
        end(connection);
    }
    task_cancel(&connection->run);
    timer_free(connection->timer);
    free(connection->cause);
    free(connection);
}

#include "tests/fuzz/support/wire.h"

#include "common/net/connection.h"
#include "common/net/http1_codec.h"

#include <sys/socket.h>

#define STREAMS_MAX 4 /* Few, so that a short input passes the limit. */

void take_fields(struct slice *input, struct head_store *store) {
    while (input->len) {
        scoped(drop_mem) char *name = take_line(input);
        scoped(drop_mem) char *value = take_line(input);
        head_add(store, slice_str(name), slice_str(value));
    }
}

static void require_sound_fields(struct http_fields fields) {
    static const char *const hop_names[] = { "connection", "content-length",   "expect",  "host",
                                             "keep-alive", "proxy-connection", "upgrade", "transfer-encoding" };
    require(fields.count <= HTTP_FIELDS_MAX);
    for (size_t i = 0; i < fields.count; i++) {
        const char *name = fields.items[i].name;
        require(name[0] && name[0] != ':' && !strpbrk(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"));
        for (size_t j = 0; j < COUNT_OF(hop_names); j++) require(!text_equal(name, hop_names[j]));
    }
}

static void write_head(const struct http_head *head, struct buf *out) {
    struct http1_framing framing = { .connection = head->upgrade ? "upgrade" : NULL, .upgrade = head->upgrade };
    http1_write_head(out, head, framing);
}

static void ignore_body(void *ctx, struct slice bytes) {}

void require_sound_head(const struct http_head *head) {
    require_sound_fields(head->fields);
    require(head->length >= HTTP_LENGTH_UNKNOWN);
    require(head->status ? head->status >= 100 && head->status <= 599
                         : head->path[0] == '/' || text_equal(head->path, "*"));
    scoped(buf_free) struct buf sent = { 0 };
    write_head(head, &sent);
    const char *text = buf_cstr(&sent);
    require(strstr(text, "\r\n\r\n") == text + sent.len - 4);
    for (const char *at = text; *at; at++) require(at[0] == '\r' ? *++at == '\n' : *at == '\t' || (uint8_t)*at >= ' ');

    scoped(head_store_free) struct head_store again = { 0 };
    scoped(head_store_free) struct head_store trailers = { 0 };
    struct http1_parser parser;
    http1_parser_start(&parser, !head->status, (struct http1_sink){ &again, &trailers, ignore_body, NULL });
    struct slice rest = buf_slice(&sent);
    struct err err;
    enum http1_event event = http1_parse(&parser, &rest, &err);
    if (event == HTTP1_ERROR) return; /* HTTP/2 allows more, such as any method. A refusal misleads nobody. */
    require(event == HTTP1_HEAD && rest.len == 0 && !again.chunked);
    require(again.head.status == head->status && again.head.fields.count <= head->fields.count);
    require(head->upgrade || again.head.length == head_declared_length(head));
    require(head->status || (text_equal(again.head.method, head->method) && text_equal(again.head.path, head->path) &&
                             text_equal(again.head.authority, head->authority)));
}

struct wire {
    struct owner owner;
    struct connection *connection;
    int peer_fd;
    struct buf *transcript;
    unsigned held_count;
};

struct holder {
    struct wire *wire;
    struct http_exchange *exchange;
    struct buf body;
    bool bodiless; /* The answer to HEAD. */
};

static void record(const struct holder *holder) {
    const struct http_head *head = http_head(holder->exchange);
    struct http_fields trailers = http_trailers(holder->exchange);
    require_sound_fields(trailers);
    bool has_body = !head->status || head_response_has_body(head->status, holder->bodiless);
    if (!has_body) require(holder->body.len == 0);
    if (has_body && head->length != HTTP_LENGTH_UNKNOWN) require(holder->body.len == (size_t)head->length);
    write_head(head, holder->wire->transcript);
    buf_append(holder->wire->transcript, buf_slice(&holder->body));
    http1_write_last_chunk(holder->wire->transcript, trailers);
}

static void echo(const struct holder *holder) {
    const struct http_head *request = http_head(holder->exchange);
    struct http_head response = { .status = 200, .length = request->length, .fields = request->fields };
    http_respond(holder->exchange, &response);
    http_send(holder->exchange, buf_slice(&holder->body));
    http_finish(holder->exchange, http_trailers(holder->exchange));
}

static void wake(void *ctx) {
    struct holder *holder = ctx;
    const struct http_head *head = http_head(holder->exchange);
    struct slice bytes;
    struct err err;
    enum http_event event;
    while ((event = http_peek(holder->exchange, &bytes, &err)) == HTTP_BYTES) {
        buf_append(&holder->body, bytes);
        http_consume(holder->exchange, bytes.len);
    }
    bool awaits_upgrade = head && !head->status && head->upgrade;
    if (event == HTTP_WAIT && !awaits_upgrade) return;
    if (head) require_sound_head(head);
    if (event == HTTP_FAILED) {
        require_sentence(&err);
    } else {
        require(head);
        record(holder);
        if (!head->status) echo(holder);
    }
    http_close(holder->exchange);
    holder->wire->held_count--;
    buf_free(&holder->body);
    free(holder);
}

static struct holder *hold(struct wire *wire, struct http_exchange *exchange) {
    struct holder *holder = mem_new(struct holder);
    *holder = (struct holder){ .wire = wire, .exchange = exchange };
    require(++wire->held_count <= STREAMS_MAX);
    http_watch(exchange, wake, holder);
    return holder;
}

static void on_request(void *wire, struct http_exchange *exchange) { hold(wire, exchange); }

static void on_ended(struct owner *owner, struct connection *connection) {}

static void wire_open(struct wire *wire, int version) {
    int fds[2];
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, fds) == 0);
    wire->peer_fd = fds[1];
    wire->owner.ended = on_ended;
    TAILQ_INIT(&wire->owner.resting);
    wire->connection = connection_new(fuzz_loop(), &wire->owner);
    connection_attach(wire->connection, fds[0], NULL);
    if (version != 20) return;
    wire->connection->protocol->stop(wire->connection);
    http2_start(wire->connection);
}

static void settle(const struct wire *wire) {
    char ignored[16384];
    do fuzz_settle();
    while (read(wire->peer_fd, ignored, sizeof ignored) > 0);
}

static void wire_run(struct wire *wire, struct slice input, bool whole) {
    for (settle(wire); input.len && wire->connection->state == CONNECTION_OPEN; settle(wire)) {
        struct slice piece = take_piece(&input, whole);
        require(send(wire->peer_fd, piece.ptr, piece.len, MSG_NOSIGNAL) == (ssize_t)piece.len);
    }
    drop_fd(&wire->peer_fd);
    fuzz_settle();
    /* Whatever the peer sent, its going leaves nothing waiting. */
    require(wire->connection->state == CONNECTION_ENDED && wire->held_count == 0);
    connection_free(wire->connection);
}

void wire_serve(int version, struct slice input, bool whole, struct buf *transcript) {
    struct wire wire = { .transcript = transcript };
    wire.owner.options =
        (struct http_server_options){ .handle = on_request, .ctx = &wire, .limits.streams = STREAMS_MAX };
    wire_open(&wire, version);
    wire_run(&wire, input, whole);
}

void wire_ask(int version, struct slice input, bool whole, struct buf *transcript) {
    scoped(drop_mem) char *kind = take_line(&input);
    bool bodiless = text_equal(kind, "HEAD"), posts = text_equal(kind, "POST");
    struct http_head head = { .method = bodiless || posts ? kind : "GET",
                              .authority = "app",
                              .path = "/",
                              .length = posts ? HTTP_LENGTH_UNKNOWN : 0,
                              .upgrade = version == 11 && text_equal(kind, "upgrade") ? "websocket" : NULL };
    struct wire wire = { .transcript = transcript };
    wire_open(&wire, version);
    struct http_exchange *exchange = exchange_new(fuzz_loop(), wire.connection, version);
    exchange->is_head_request = bodiless;
    exchange_send_head(exchange, &head);
    if (posts) http_send(exchange, slice_str("a body that is still being sent"));
    if (head.upgrade) http_finish(exchange, HTTP_NO_FIELDS);
    hold(&wire, exchange)->bodiless = bodiless;
    wire_run(&wire, input, whole);
}

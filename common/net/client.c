#include "common/net/client.h"

#include "common/base/mem.h"
#include "common/base/text.h"
#include "common/net/connection.h"
#include "common/net/socket.h"

#define POLL_ROUNDS_MAX 16

struct http_client {
    struct owner owner; /* First, so that it leads back here. */
    struct connection *connection;
    struct task wake;
    struct dial *dial;
    char *host;
    int version;
};

static void on_ended(struct owner *owner, struct connection *connection) {
    struct http_client *client = (struct http_client *)owner;
    dial_free(take_ptr(&client->dial));
    if (client->wake.run) task_schedule(&client->wake);
}

static struct http_client *client_new(struct loop *loop, int version) {
    struct http_client *client = mem_new(struct http_client);
    client->version = version;
    client->owner.ended = on_ended;
    client->wake.loop = loop;
    client->connection = connection_new(loop, &client->owner);
    return client;
}

static void on_dialled(void *ctx, int fd, const struct err *err) {
    struct http_client *client = ctx;
    dial_free(take_ptr(&client->dial));
    if (fd < 0) {
        connection_abort(client->connection, err);
        return;
    }
    socket_no_delay(fd);
    socket_keep_alive(fd);
    connection_attach(client->connection, fd, client->host);
}

struct http_client *http_client_dial(struct loop *loop, struct tls *tls, const char *host, uint16_t port,
                                     uint64_t timeout_ms) {
    struct http_client *client = client_new(loop, 20);
    client->owner.options.tls = tls;
    /* A moment later, so that a dial which uses all the time gives its own, more exact, reason. */
    client->owner.options.limits.handshake_ms = timeout_ms + timeout_ms / 16 + 1;
    client->host = mem_strdup(host);
    client->dial = dial_start(loop, host, port, timeout_ms, on_dialled, client);
    connection_enter(client->connection, PHASE_HANDSHAKE);
    http2_start(client->connection);
    return client;
}

struct http_client *http_client_adopt(struct loop *loop, int fd, int version) {
    struct http_client *client = client_new(loop, version);
    socket_no_delay(fd);
    if (version == 20) http2_start(client->connection);
    connection_attach(client->connection, fd, NULL);
    return client;
}

struct http_client *http_client_secure(struct loop *loop, int fd, int version, struct tls *tls, const char *host,
                                       uint64_t timeout_ms) {
    struct http_client *client = client_new(loop, version);
    client->owner.options.tls = tls;
    client->owner.options.limits.handshake_ms = timeout_ms;
    client->connection->asks_for_http1 = version != 20;
    version == 20 ? http2_start(client->connection) : http1_start(client->connection);
    connection_attach(client->connection, fd, host);
    return client;
}

void http_client_free(struct http_client *client) {
    if (!client) return;
    dial_free(client->dial);
    connection_free(client->connection);
    task_cancel(&client->wake);
    free(client->host);
    free(client);
}

bool http_client_ready(const struct http_client *client) {
    const struct connection *connection = client->connection;
    return connection->state == CONNECTION_OPEN && !connection->stream.write_errno &&
           connection->protocol->can_request(connection);
}

void http_client_watch(struct http_client *client, loop_fn *wake, void *ctx) {
    task_cancel(&client->wake);
    client->wake.run = wake;
    client->wake.ctx = ctx;
    if (wake && client->connection->state == CONNECTION_ENDED) task_schedule(&client->wake);
}

void http_client_poll(struct http_client *client) {
    struct stream *stream = &client->connection->stream;
    for (int i = 0; i < POLL_ROUNDS_MAX; i++) {
        uint64_t before = stream->received_bytes;
        if (stream->watch) stream_ready(stream, WATCH_READ);
        connection_run(client->connection);
        if (stream->received_bytes == before) return;
    }
}

struct http_exchange *http_request(struct http_client *client, const struct http_head *head) {
    struct connection *connection = client->connection;
    struct err err;
    bool valid = head_check_request(head, &err) == 0, ready = valid && http_client_ready(client);
    struct http_exchange *exchange = exchange_new(client->wake.loop, ready ? connection : NULL, client->version);
    exchange->is_head_request = text_equal(head->method, "HEAD");
    if (ready) {
        exchange_send_head(exchange, head);
        return exchange;
    }
    if (valid) {
        err_set(&err, ERR_UNAVAILABLE, 0, "the connection cannot take another request");
        exchange->retry = HTTP_RETRY_SAFE;
    }
    exchange_fail(exchange, valid && connection->cause ? connection->cause : &err);
    return exchange;
}

struct http_traffic http_client_traffic(const struct http_client *client) {
    const struct stream *stream = &client->connection->stream;
    return (struct http_traffic){ stream->sent_bytes, stream->received_bytes };
}

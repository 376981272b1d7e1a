#include "common/base/fs.h"
#include "proto/link.h"
#include "proto/link_socket.h"

#include <errno.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

/* Cancellations that the peer has yet to see. Any more reach it as breaks. */
#define CANCELLING_MAX 256

struct connection {
    LIST_ENTRY(connection) entry;
    struct link_client *client;
    struct link_socket link;
    struct call *call; /* The server's end. NULL while idle or cancelling. */
    bool finished;     /* FINISH is in the buffer, or sent. */
    bool ended;        /* The peer has closed. */
    bool cancelling;
};
LIST_HEAD(connections, connection);

struct link_client {
    struct loop *loop;
    struct link_client_options options;
    struct connections busy, idle, cancelling;
    unsigned idle_count, cancelling_count;
    bool leaving;
};

static void connection_free(struct connection *connection, const struct err *err) {
    if (connection->cancelling)
        connection->client->cancelling_count--;
    else if (!connection->call)
        connection->client->idle_count--;
    call_close(connection->call, err);
    LIST_REMOVE(connection, entry);
    link_socket_close(&connection->link);
    free(connection);
}

static void complete(struct connection *connection, const struct err *result) {
    struct link_client *client = connection->client;
    struct link_socket *link = &connection->link;
    if (!connection->finished || connection->ended || link->in.len || link->out.len || link->unwritable ||
        client->idle_count >= client->options.idle_max)
        return connection_free(connection, result);
    call_close(take_ptr(&connection->call), result);
    link_socket_trim(link);
    LIST_REMOVE(connection, entry);
    LIST_INSERT_HEAD(&client->idle, connection, entry);
    client->idle_count++;
    watch_set(link->watch, WATCH_READ);
}

static void fail(struct connection *connection, const char *what) {
    struct err err;
    err_set(&err, ERR_UNAVAILABLE, 0, "the connection to %s broke: %s", connection->client->options.peer_name, what);
    connection_free(connection, &err);
}

static void on_close_frame(struct connection *connection, struct slice body) {
    struct err err;
    scoped(drop_message) Bothy__Internal__V1__CallResult *result =
        message_unpack(&bothy__internal__v1__call_result__descriptor, body, &err);
    if (!result) return fail(connection, err.text);
    buf_consume(&connection->link.in, FRAME_HEAD_BYTES + body.len);
    complete(connection, call_result_to_err(result, &err) < 0 ? &err : NULL);
}

/* For any other method the two mean the same, and closing is cheaper. */
static bool outlasts_a_break(enum method_id method) {
    return method == METHOD_PROCESS_RUN || method == METHOD_PROCESS_EXEC || method == METHOD_PROCESS_ATTACH;
}

static bool has_undelivered_bytes(const struct link_socket *link) {
    int queued = 0;
    return link->ssl && (ioctl(link->fd, SIOCOUTQNSD, &queued) < 0 || queued > 0);
}

/* A frame could be stuck behind input that the peer has no room for. The closing of one direction cannot, except in
 * TCP, where the call is then broken instead. */
static void cancel(struct connection *connection) {
    struct link_client *client = connection->client;
    if (!outlasts_a_break(call_method(connection->call)->id) || client->leaving || call_peer_broke(connection->call) ||
        client->cancelling_count == CANCELLING_MAX || has_undelivered_bytes(&connection->link) ||
        shutdown(connection->link.fd, SHUT_WR) < 0)
        return connection_free(connection, NULL);
    call_close(take_ptr(&connection->call), NULL);
    buf_free(&connection->link.in);
    buf_free(&connection->link.out);
    LIST_REMOVE(connection, entry);
    LIST_INSERT_HEAD(&client->cancelling, connection, entry);
    client->cancelling_count++;
    connection->cancelling = true;
    watch_set(connection->link.watch, WATCH_HANGUP);
}

static void pump(void *ctx) {
    struct connection *connection = ctx;
    struct link_socket *link = &connection->link;
    struct err err;
    if (call_peer_closed(connection->call)) return cancel(connection);
    if (!connection->finished && link_socket_drain(link, connection->call, &err) == CALL_DONE) {
        frame_append(&link->out, FRAME_FINISH, slice_of(NULL, 0));
        connection->finished = true;
    }
    link_socket_flush(link);
    while (call_has_room(connection->call)) {
        struct frame frame;
        int found = frame_parse(buf_slice(&link->in), connection->client->options.response_bytes_max, &frame, &err);
        if (found < 0) return fail(connection, err.text);
        if (!found && connection->ended && link->ssl && !SSL_is_init_finished(link->ssl))
            return fail(connection, "it cannot be reached, or its `edges` lacks this edge's key");
        if (!found && connection->ended) return fail(connection, "it closed before the call ended");
        if (!found) break;
        if (frame.type == FRAME_CLOSE) return on_close_frame(connection, frame.body);
        if (frame.type != FRAME_MESSAGE) return fail(connection, "it sent a client's frame");
        call_send_bytes(connection->call, frame.body);
        buf_consume(&link->in, FRAME_HEAD_BYTES + frame.body.len);
    }
    link_socket_wait(link, call_has_room(connection->call) && !connection->ended ? WATCH_READ : 0);
}

static void on_ready(void *ctx, unsigned events) {
    struct connection *connection = ctx;
    if (!connection->call) return connection_free(connection, NULL); /* Without a call, all it says is goodbye. */
    int fd = -1;
    if (events & WATCH_READ)
        connection->ended = !link_socket_read(&connection->link, connection->client->options.accept_fds ? &fd : NULL);
    if (fd >= 0) call_attach_fd(connection->call, fd);
    pump(connection);
}

static void *unreachable(const struct link_client *client, struct err *err) {
    err_set(err, ERR_UNAVAILABLE, 0, "cannot reach %s (%s); try again", client->options.peer_name, strerror(errno));
    return NULL;
}

static struct connection *take_connection(struct link_client *client, struct err *err) {
    struct connection *idle = LIST_FIRST(&client->idle);
    if (idle) {
        LIST_REMOVE(idle, entry);
        client->idle_count--;
        return idle;
    }
    struct link_address address;
    if (link_address_parse(client->options.address, &address, err) < 0) return NULL;
    scoped(drop_fd) int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0) return unreachable(client, err);
    scoped(drop_mem) struct connection *connection = mem_new(struct connection);
    connection->client = client;
    if (link_socket_init(&connection->link, client->loop, take_fd(&fd), on_ready, connection, err) < 0) return NULL;
    if (address.any.sa_family != AF_UNIX) {
        link_socket_secure(&connection->link, client->options.tls, address.key);
        /* However we come to close it, even by dying, the peer sees a break rather than a cancellation. */
        fs_reset_at_close(connection->link.fd, true);
    }
    if (connect(connection->link.fd, &address.any, address.len) == 0 || errno == EINPROGRESS)
        return take_ptr(&connection);
    unreachable(client, err);
    link_socket_close(&connection->link);
    return NULL;
}

void link_client_carry(struct link_client *client, struct call *server) {
    struct err err;
    struct connection *connection = take_connection(client, &err);
    if (!connection) return call_close(server, &err);
    LIST_INSERT_HEAD(&client->busy, connection, entry);
    connection->call = server;
    connection->finished = false;
    struct method_path path = method_path(call_method(server));
    Bothy__Internal__V1__CallOpen open = call_open_describe(path.text, call_header(server));
    frame_append_message(&connection->link.out, FRAME_OPEN, &open);
    call_watch(server, pump, connection);
}

struct call *link_client_call(struct link_client *client, enum method_id method, const CallHeader *header) {
    struct call *server, *call = call_open(client->loop, method, header, &server);
    link_client_carry(client, server);
    return call;
}

struct link_client *link_client_new(struct loop *loop, const struct link_client_options *options) {
    struct link_client *client = mem_new(struct link_client);
    *client = (struct link_client){ .loop = loop, .options = *options };
    client->options.address = mem_strdup(options->address);
    client->options.peer_name = mem_strdup(options->peer_name);
    return client;
}

bool link_client_is_remote(const struct link_client *client) { return link_is_remote(client->options.address); }

void link_client_begin_leaving(struct link_client *client) { client->leaving = true; }

static void free_all(struct connections *connections) {
    for (struct connection *next = LIST_FIRST(connections), *connection; (connection = next);) {
        next = LIST_NEXT(connection, entry);
        connection_free(connection, NULL);
    }
}

void link_client_free(struct link_client *client) {
    if (!client) return;
    for (struct connection *next = LIST_FIRST(&client->busy), *connection; (connection = next);) {
        next = LIST_NEXT(connection, entry);
        fail(connection, "it is no longer there");
    }
    free_all(&client->idle);
    free_all(&client->cancelling);
    free((char *)client->options.address);
    free((char *)client->options.peer_name);
    free(client);
}

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/mem.h"
#include "common/net/connection.h"
#include "common/net/socket.h"

#include <errno.h>
#include <sys/socket.h>

#define ACCEPTS_PER_TURN_MAX 32
#define STARVED_PAUSE_MS 100

/* The defaults of struct http_limits. */
#define SERVER_CONNECTIONS_MAX 8192
#define SERVER_STREAMS_MAX 128
#define SERVER_REST_MS 2000
#define SERVER_HANDSHAKE_MS 10000
#define SERVER_HEAD_MS 20000
#define SERVER_IDLE_MS 120000
#define SERVER_DRAIN_MS 600000
#define SERVER_LINGER_MS 5000

struct listener {
    struct http_server *server;
    int fd;
    struct watch *watch;
    LIST_ENTRY(listener) link;
};

struct http_server {
    struct owner owner; /* First, so that it leads back here. */
    struct loop *loop;
    LIST_HEAD(, listener) listeners;
    LIST_HEAD(, connection) connections;
    unsigned connection_count;
    /* Out of descriptors, memory or room. A waiting connection keeps the listener ready, so it must not be watched. */
    bool paused, warned;
    struct timer *pause;
};

static void watch_listeners(struct http_server *server) {
    struct listener *listener;
    LIST_FOREACH(listener, &server->listeners, link) watch_set(listener->watch, server->paused ? 0 : WATCH_READ);
}

static void on_pause_over(void *ctx) {
    struct http_server *server = ctx;
    server->paused = false;
    watch_listeners(server);
}

static void on_ended(struct owner *owner, struct connection *connection) {
    struct http_server *server = (struct http_server *)owner;
    LIST_REMOVE(connection, link);
    server->connection_count--;
    if (owner->options.ended) owner->options.ended(owner->options.ctx, connection->peer_address, connection->tag);
    connection_free(connection);
}

/* False if it was not admitted. */
static bool adopt(struct http_server *server, int fd) {
    const struct http_server_options *options = &server->owner.options;
    char address[INET6_ADDRSTRLEN];
    socket_peer_address(fd, address);
    if (options->admit && !options->admit(options->ctx, address)) {
        drop_fd(&fd);
        return false;
    }
    struct connection *connection = connection_new(server->loop, &server->owner);
    LIST_INSERT_HEAD(&server->connections, connection, link);
    server->connection_count++;
    socket_no_delay(fd);
    socket_keep_alive(fd);
    memcpy(connection->peer_address, address, sizeof address);
    connection_attach(connection, fd, NULL);
    return true;
}

void http_server_adopt(struct http_server *server, int fd) { (void)adopt(server, fd); }

static void pause_accepting(struct http_server *server, const char *cause) {
    if (!server->warned) log_warn("new connections must wait: %s", cause);
    server->paused = server->warned = true;
    timer_start(server->pause, STARVED_PAUSE_MS);
}

/* Whoever holds exchanges can bound each client's; but without this one client's idle connections could keep all out.
 */
static struct connection *displaceable(const struct http_server *server) {
    struct connection *longest = TAILQ_FIRST(&server->owner.resting);
    uint64_t rest_ms = server->owner.options.limits.rest_ms;
    return longest && clock_monotonic_ms() - longest->resting_since_ms >= rest_ms ? longest : NULL;
}

static void on_acceptable(void *ctx, unsigned events) {
    struct listener *listener = ctx;
    struct http_server *server = listener->server;
    for (int i = 0; i < ACCEPTS_PER_TURN_MAX && !server->paused; i++) {
        bool full = server->connection_count >= server->owner.options.limits.connections;
        struct connection *displaced = full ? displaceable(server) : NULL;
        if (full && !displaced) {
            if (i == 0) pause_accepting(server, "all that are allowed are in use"); /* Later, none may be waiting. */
            break;
        }
        int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0) {
            if (adopt(server, fd) && displaced) on_ended(&server->owner, displaced);
        } else if (errno == EAGAIN) {
            server->warned = false;
            break;
        } else if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
            pause_accepting(server, strerror(errno));
        }
    }
    watch_listeners(server);
}

static int add_listener(struct http_server *server, int fd, struct err *err) {
    struct listener *listener = mem_new(struct listener);
    *listener = (struct listener){ .server = server, .fd = fd };
    listener->watch = watch_new(server->loop, fd, on_acceptable, listener, err);
    if (!listener->watch) {
        drop_fd(&listener->fd);
        free(listener);
        return -1;
    }
    LIST_INSERT_HEAD(&server->listeners, listener, link);
    return 0;
}

int http_server_listen(struct http_server *server, const char *address, struct err *err) {
    int fds[SOCKET_ADDRESSES_MAX];
    int port = socket_listen(address, server->owner.options.shares_port, fds, err);
    if (port < 0) return -1;
    for (size_t i = 0; i < COUNT_OF(fds) && fds[i] >= 0; i++)
        if (add_listener(server, fds[i], err) < 0) port = -1;
    watch_listeners(server);
    return port;
}

struct http_server *http_server_new(struct loop *loop, const struct http_server_options *options) {
    struct http_server *server = mem_new(struct http_server);
    server->owner = (struct owner){ .options = *options, .ended = on_ended };
    TAILQ_INIT(&server->owner.resting);
    server->loop = loop;
    server->pause = timer_new(loop, on_pause_over, server);
    struct http_limits *limits = &server->owner.options.limits;
    if (!limits->connections) limits->connections = SERVER_CONNECTIONS_MAX;
    if (!limits->streams) limits->streams = SERVER_STREAMS_MAX;
    if (!limits->rest_ms) limits->rest_ms = SERVER_REST_MS;
    if (!limits->handshake_ms) limits->handshake_ms = SERVER_HANDSHAKE_MS;
    if (!limits->head_ms) limits->head_ms = SERVER_HEAD_MS;
    if (!limits->idle_ms) limits->idle_ms = SERVER_IDLE_MS;
    if (!limits->drain_ms) limits->drain_ms = SERVER_DRAIN_MS;
    if (!limits->linger_ms) limits->linger_ms = SERVER_LINGER_MS;
    return server;
}

static void stop_listening(struct http_server *server) {
    for (struct listener *listener = LIST_FIRST(&server->listeners), *next; listener; listener = next) {
        next = LIST_NEXT(listener, link);
        watch_free(listener->watch);
        drop_fd(&listener->fd);
        free(listener);
    }
    LIST_INIT(&server->listeners);
}

void http_server_drain(struct http_server *server) {
    /* Closing would reset those that the kernel has taken already. */
    struct listener *listener;
    LIST_FOREACH(listener, &server->listeners, link) on_acceptable(listener, WATCH_READ);
    stop_listening(server);
    struct connection *connection;
    LIST_FOREACH(connection, &server->connections, link) connection_retire(connection);
}

bool http_server_has_backlog(const struct http_server *server) {
    const struct connection *connection;
    LIST_FOREACH(connection, &server->connections, link)
        if (connection->phase == PHASE_DRAIN || stream_backlog(&connection->stream) > 0 || connection->run.queued)
            return true;
    return false;
}

void http_server_free(struct http_server *server) {
    if (!server) return;
    for (struct connection *connection = LIST_FIRST(&server->connections), *next; connection; connection = next) {
        next = LIST_NEXT(connection, link);
        on_ended(&server->owner, connection);
    }
    stop_listening(server);
    timer_free(server->pause);
    free(server);
}

#include "common/base/log.h"
#include "proto/link.h"
#include "proto/link_socket.h"

#include "proto/link_tls.h"
#include <assert.h>
#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define ACCEPT_PAUSE_MS 100
/* Remote connections that have yet to prove their key. A further one displaces the oldest. */
#define STRANGERS_MAX 2048

struct connection {
    LIST_ENTRY(connection) entry;
    struct link_server *server;
    struct link_socket link;
    struct call *call; /* The client's end. NULL between calls, and once this one is answered. */
    bool receiving;    /* Between OPEN and FINISH. */
    bool is_stranger;
    TAILQ_ENTRY(connection) stranger_entry;
};

struct link_server {
    struct loop *loop;
    int fd;
    struct watch *watch;
    struct timer *resume;
    link_accept_fn *accept;
    void *ctx;
    LIST_HEAD(, connection) connections;
    struct link_tls *tls;
    TAILQ_HEAD(, connection) strangers;
    size_t stranger_count;
};

static void leave_strangers(struct connection *connection) {
    if (!connection->is_stranger) return;
    connection->is_stranger = false;
    TAILQ_REMOVE(&connection->server->strangers, connection, stranger_entry);
    connection->server->stranger_count--;
}

static void connection_free(struct connection *connection) {
    leave_strangers(connection);
    call_break(connection->call);
    LIST_REMOVE(connection, entry);
    link_socket_close(&connection->link);
    free(connection);
}

static void pump(void *ctx);

static void open_call(struct connection *connection, struct slice body) {
    struct link_server *server = connection->server;
    struct err err;
    scoped(drop_message) Bothy__Internal__V1__CallOpen *open =
        message_unpack(&bothy__internal__v1__call_open__descriptor, body, &err);
    const struct method *method = open ? call_open_method(open, &err) : NULL;
    connection->receiving = true;
    leave_strangers(connection);
    if (!method) return frame_append_close(&connection->link.out, &err);
    CallHeader header = *open->header;
    header.from_peer = connection->link.ssl && link_tls_is_peer(connection->link.ssl);
    struct call *server_end;
    connection->call = call_open(server->loop, method->id, &header, &server_end);
    call_watch(connection->call, pump, connection);
    server->accept(server->ctx, server_end);
}

static int take_frame(struct connection *connection, struct frame frame, struct err *err) {
    if (frame.type == FRAME_OPEN && !connection->receiving && !connection->call) {
        open_call(connection, frame.body);
    } else if (frame.type == FRAME_MESSAGE && connection->receiving) {
        if (connection->call) call_send_bytes(connection->call, frame.body);
    } else if (frame.type == FRAME_FINISH && connection->receiving) {
        if (connection->call) call_finish(connection->call);
        connection->receiving = false;
    } else {
        return err_set(err, ERR_MALFORMED, 0, "a frame of type %d came out of turn", frame.type);
    }
    return 0;
}

static bool can_take(const struct connection *connection) {
    return !connection->call || call_has_room(connection->call);
}

static void pump(void *ctx) {
    struct connection *connection = ctx;
    struct link_socket *link = &connection->link;
    struct err err;
    enum call_event event = connection->call ? link_socket_drain(link, connection->call, &err) : CALL_WAIT;
    if (event != CALL_WAIT) {
        frame_append_close(&link->out, event == CALL_FAILED ? &err : NULL);
        call_close(take_ptr(&connection->call), NULL);
    }
    while (can_take(connection)) {
        struct frame frame;
        int found = frame_parse(buf_slice(&link->in), MESSAGE_BYTES_MAX, &frame, &err);
        if (!found) break;
        if (found < 0 || take_frame(connection, frame, &err) < 0) {
            log_warn("dropping a link: %s", err.text);
            return connection_free(connection);
        }
        buf_consume(&link->in, FRAME_HEAD_BYTES + frame.body.len);
    }
    link_socket_flush(link);
    if (link->unwritable) return connection_free(connection);
    if (!connection->call) link_socket_trim(link);
    link_socket_wait(link, WATCH_HANGUP | (can_take(connection) ? WATCH_READ : 0));
}

/* A client that cancels closes only its own direction. One that has died cannot help closing both. */
static void on_hangup(struct connection *connection) {
    struct pollfd state = { .fd = connection->link.fd };
    if (poll(&state, 1, 0) == 0) call_close(take_ptr(&connection->call), NULL);
    connection_free(connection);
}

static void on_ready(void *ctx, unsigned events) {
    struct connection *connection = ctx;
    if (events & WATCH_HANGUP || (events & WATCH_READ && !link_socket_read(&connection->link, NULL)))
        return on_hangup(connection);
    pump(connection);
}

static void resume_accepting(void *ctx) {
    struct link_server *server = ctx;
    watch_set(server->watch, WATCH_READ);
}

static void secure(struct connection *connection) {
    struct link_server *server = connection->server;
    if (server->stranger_count == STRANGERS_MAX) connection_free(TAILQ_FIRST(&server->strangers));
    link_socket_secure(&connection->link, server->tls, NULL);
    connection->is_stranger = true;
    TAILQ_INSERT_TAIL(&server->strangers, connection, stranger_entry);
    server->stranger_count++;
}

static void on_connection(void *ctx, unsigned events) {
    struct link_server *server = ctx;
    int fd = accept4(server->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0 && (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED)) return;
    struct err err;
    scoped(drop_mem) struct connection *connection = mem_new(struct connection);
    if (fd < 0) err_set(&err, ERR_INTERNAL, errno, "cannot accept a link");
    if (fd < 0 || link_socket_init(&connection->link, server->loop, fd, on_ready, connection, &err) < 0) {
        log_warn("%s", err.text); /* Out of descriptors, most likely; the listener would stay ready, and spin. */
        watch_set(server->watch, 0);
        return timer_start(server->resume, ACCEPT_PAUSE_MS);
    }
    connection->server = server;
    LIST_INSERT_HEAD(&server->connections, connection, entry);
    if (server->tls) secure(connection);
    on_ready(take_ptr(&connection), WATCH_READ);
}

static int listen_on(const char *text, bool remote, uid_t owner, struct err *err) {
    struct link_address address;
    if (link_address_parse(text, &address, err) < 0) return -1;
    assert(remote == link_is_remote(text));
    const char *path = address.local.sun_path;
    if (!remote) (void)unlink(path);
    scoped(drop_fd) int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (remote) (void)setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
    /* Nobody can connect before listen(), so the moment with the wrong mode is harmless. */
    if (fd < 0 || bind(fd, &address.any, address.len) < 0 ||
        (!remote && (chmod(path, 0600) < 0 || chown(path, owner, (gid_t)-1) < 0)) || listen(fd, SOMAXCONN) < 0)
        return err_set(err, ERR_INTERNAL, errno, "cannot listen on %s", text);
    return take_fd(&fd);
}

static struct link_server *serve(struct link_server draft, struct err *err) {
    struct link_server *server = mem_copy(&draft, sizeof draft);
    struct loop *loop = server->loop;
    TAILQ_INIT(&server->strangers);
    if (server->fd < 0 || !(server->watch = watch_new(loop, server->fd, on_connection, server, err))) {
        link_server_free(server);
        return NULL;
    }
    server->resume = timer_new(loop, resume_accepting, server);
    resume_accepting(server);
    return server;
}

struct link_server *link_server_new(struct loop *loop, const char *address, uid_t owner, link_accept_fn *accept,
                                    void *ctx, struct err *err) {
    int fd = listen_on(address, false, owner, err);
    return serve((struct link_server){ .loop = loop, .fd = fd, .accept = accept, .ctx = ctx }, err);
}

struct link_server *link_server_new_remote(struct loop *loop, const char *address, struct link_tls *tls,
                                           link_accept_fn *accept, void *ctx, struct err *err) {
    int fd = listen_on(address, true, 0, err);
    return serve((struct link_server){ .loop = loop, .fd = fd, .accept = accept, .ctx = ctx, .tls = tls }, err);
}

void link_server_free(struct link_server *server) {
    if (!server) return;
    for (struct connection *next = LIST_FIRST(&server->connections), *connection; (connection = next);) {
        next = LIST_NEXT(connection, entry);
        connection_free(connection);
    }
    timer_free(server->resume);
    watch_free(server->watch);
    drop_fd(&server->fd);
    free(server);
}

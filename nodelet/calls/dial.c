#include "nodelet/calls/dial.h"

#include "nodelet/calls/forward.h"
#include "nodelet/container/container.h"

#include <errno.h>
#include <netinet/in.h>
#include <sys/param.h>

/* Between tries at the port of a service that is starting. It grows by this part of the wait so far. */
#define PAUSE_DIVISOR 50
#define PAUSE_MS_MIN 2
#define PAUSE_MS_MAX 25

static const int families[] = { AF_INET, AF_INET6 };

union endpoint {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct dial {
    struct hold *hold;
    struct call *call;
    uint16_t port;  /* 0 until the request has come. */
    size_t attempt; /* Into `families`. */
    int fd;
    struct watch *watch;
    struct timer *timer, *pause;
    uint64_t paused_ms; /* In all. */
};

static void drop_socket(struct dial *dial) {
    watch_free(take_ptr(&dial->watch));
    drop_fd(&dial->fd);
}

static void end(struct dial *dial, const struct err *err) {
    drop_socket(dial);
    call_close(dial->call, err);
    if (dial->hold) hold_release(dial->hold);
    timer_free(dial->timer);
    timer_free(dial->pause);
    free(dial);
}

static bool forwards(const struct dial *dial) { return call_method(dial->call)->id == METHOD_PORT_FORWARD; }

/* It stays in the queue, since that of a Forward may hold the first bytes. */
static int read_request(struct dial *dial, struct err *err) {
    const void *request;
    enum call_event event = call_peek(dial->call, &request, err);
    if (event == CALL_DONE) return err_set(err, ERR_MALFORMED, 0, "the request has no message; send one");
    if (event != CALL_MESSAGE) return event == CALL_WAIT ? 0 : -1;
    uint32_t port = forwards(dial) ? ((const Bothy__V1__PortServiceForwardRequest *)request)->port
                                   : ((const Bothy__Internal__V1__ProxyServiceDialRequest *)request)->port;
    if (port == 0 || port > UINT16_MAX)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "%u is not a port; use one from 1 to 65535", port);
    dial->port = (uint16_t)port;
    scoped(drop_mem) char *detail = mem_printf("port %u", dial->port);
    hold_use(dial->hold, forwards(dial) && !call_header(dial->call)->for_route ? HOLD_CALL : HOLD_HTTP_REQUEST, detail);
    return 1;
}

/* Connecting again tells how a non-blocking connection stands. Returns 0 once it is made, else an errno. */
static int try_connect(const struct dial *dial) {
    union endpoint address = { .v6 = { .sin6_family = AF_INET6, .sin6_port = htons(dial->port) } };
    if (families[dial->attempt] == AF_INET6)
        address.v6.sin6_addr = in6addr_loopback;
    else
        address.v4 = (struct sockaddr_in){ AF_INET, htons(dial->port), { htonl(INADDR_LOOPBACK) }, { 0 } };
    int rc = connect(dial->fd, &address.any, sizeof address);
    /* On loopback the handshake is usually over by now. */
    if (rc < 0 && errno == EINPROGRESS) rc = connect(dial->fd, &address.any, sizeof address);
    if (rc < 0 && errno != EISCONN) return errno;
    /* A socket that was given this very port as its own has connected to itself. */
    socklen_t len = sizeof address;
    if (getsockname(dial->fd, &address.any, &len) < 0) return errno;
    return address.v4.sin_port == htons(dial->port) ? ECONNREFUSED : 0;
}

static void wake(void *ctx);

static void on_writable(void *ctx, unsigned events) { wake(ctx); }

static void on_timer(void *ctx) {
    struct dial *dial = ctx;
    struct err err;
    err_set(&err, ERR_UNAVAILABLE, 0, "the server on port %u is not accepting connections; see whether it is stuck",
            dial->port);
    end(dial, &err);
}

static int await_connection(struct dial *dial, struct err *err) {
    if (dial->watch) return 0;
    if (!(dial->watch = watch_new(call_loop(dial->call), dial->fd, on_writable, dial, err))) return -1;
    watch_set(dial->watch, WATCH_WRITE);
    if (!dial->timer) dial->timer = timer_new(call_loop(dial->call), on_timer, dial);
    timer_start(dial->timer, DIAL_MS_MAX);
    return 0;
}

static int await_service(struct dial *dial) {
    dial->attempt = 0;
    timer_free(take_ptr(&dial->timer));
    if (!dial->pause) dial->pause = timer_new(call_loop(dial->call), wake, dial);
    uint64_t pause_ms = MIN(PAUSE_MS_MIN + dial->paused_ms / PAUSE_DIVISOR, PAUSE_MS_MAX);
    dial->paused_ms += pause_ms;
    timer_start(dial->pause, pause_ms);
    return 0;
}

/* 1 when connected, 0 to wait, or -1. */
static int connect_inside(struct dial *dial, struct err *err) {
    int rc = dial->port ? 1 : read_request(dial, err);
    if (rc > 0) rc = hold_ready(dial->hold, err);
    if (rc <= 0) {
        drop_socket(dial);
        return rc;
    }
    for (; dial->attempt < COUNT_OF(families); dial->attempt++, drop_socket(dial)) {
        if (dial->fd < 0)
            dial->fd = container_socket(hold_container(dial->hold), families[dial->attempt], SOCK_STREAM, err);
        if (dial->fd < 0 && dial->attempt == 0) return -1;
        if (dial->fd < 0) break; /* A kernel without IPv6. */
        int cause = try_connect(dial);
        if (cause == 0) return 1;
        if (cause == EALREADY) return await_connection(dial, err);
        if (cause != ECONNREFUSED && dial->attempt == 0)
            return err_set(err, ERR_UNAVAILABLE, cause, "cannot connect to port %u", dial->port);
    }
    if (hold_expects_port(dial->hold, dial->port)) return await_service(dial);
    return err_set(err, ERR_NOTHING_LISTENS, 0,
                   "nothing listens on port %u in the workspace; start a server there, on localhost or any address",
                   dial->port);
}

static void wake(void *ctx) {
    struct dial *dial = ctx;
    struct err err = { ERR_CANCELED, "the caller went away" };
    int rc = call_peer_closed(dial->call) ? -1 : connect_inside(dial, &err);
    if (rc > 0) watch_free(take_ptr(&dial->watch));
    if (rc > 0 && forwards(dial)) {
        forward_start(take_ptr(&dial->hold), take_ptr(&dial->call), take_fd(&dial->fd), dial->port);
    } else if (rc > 0) {
        Bothy__Internal__V1__ProxyServiceDialResponse response = BOTHY__INTERNAL__V1__PROXY_SERVICE_DIAL_RESPONSE__INIT;
        call_attach_fd(dial->call, take_fd(&dial->fd));
        call_send(dial->call, &response);
    }
    if (rc != 0) end(dial, rc < 0 ? &err : NULL);
}

void dial_serve(struct hold *hold, struct call *call) {
    struct dial *dial = mem_new(struct dial);
    *dial = (struct dial){ .hold = hold, .call = call, .fd = -1 };
    hold_watch(hold, wake, dial);
    call_watch(call, wake, dial);
}

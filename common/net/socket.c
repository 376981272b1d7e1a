#include "common/net/socket.h"

#include "common/base/mem.h"
#include "common/base/text.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <strings.h>

#define KEEP_ALIVE_IDLE_S 60
#define KEEP_ALIVE_INTERVAL_S 10
#define KEEP_ALIVE_PROBES 6

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct addresses {
    union address items[SOCKET_ADDRESSES_MAX];
    size_t count;
};

static socklen_t address_len(const union address *address) {
    return address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
}

static in_port_t *address_port(union address *address) {
    return address->any.sa_family == AF_INET ? &address->v4.sin_port : &address->v6.sin6_port;
}

/* RFC 6761 reserves these names for loopback, which glibc's resolver does not know. */
static bool is_localhost(const char *host) {
    const char *dot = strrchr(host, '.');
    return strcasecmp(dot ? dot + 1 : host, "localhost") == 0;
}

static int resolve(const char *host, struct addresses *out, struct err *err) {
    if (is_localhost(host)) {
        out->items[0].v4 = (struct sockaddr_in){ .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
        out->items[1].v6 = (struct sockaddr_in6){ .sin6_family = AF_INET6, .sin6_addr = in6addr_loopback };
        out->count = 2;
        return 0;
    }
    struct addrinfo *found = NULL;
    int rc = getaddrinfo(host, NULL, &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &found);
    if (rc != 0)
        return err_set(err, ERR_UNAVAILABLE, 0, "cannot look up %s (%s); check the name", host, gai_strerror(rc));
    for (struct addrinfo *one = found; one && out->count < SOCKET_ADDRESSES_MAX; one = one->ai_next)
        if (one->ai_addrlen <= sizeof(union address)) memcpy(&out->items[out->count++], one->ai_addr, one->ai_addrlen);
    freeaddrinfo(found);
    return 0;
}

static int open_socket(const union address *address) {
    return socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static void set_option(int fd, int level, int name, int value) {
    (void)setsockopt(fd, level, name, &value, sizeof value);
}

static bool means_no_such_family(int errnum) { return errnum == EAFNOSUPPORT || errnum == EADDRNOTAVAIL; }

void socket_no_delay(int fd) { set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1); }

void socket_hold_acknowledgement(int fd) { set_option(fd, IPPROTO_TCP, TCP_QUICKACK, 0); }

void socket_acknowledge(int fd) { set_option(fd, IPPROTO_TCP, TCP_QUICKACK, 1); }

void socket_keep_alive(int fd) {
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEP_ALIVE_IDLE_S);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEP_ALIVE_INTERVAL_S);
    set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, KEEP_ALIVE_PROBES);
}

void socket_peer_address(int fd, char out[INET6_ADDRSTRLEN]) {
    union address peer = { .v6 = { 0 } };
    out[0] = '\0';
    if (getpeername(fd, &peer.any, &(socklen_t){ sizeof peer }) < 0) return;
    if (peer.any.sa_family == AF_INET) inet_ntop(AF_INET, &peer.v4.sin_addr, out, INET6_ADDRSTRLEN);
    if (peer.any.sa_family != AF_INET6) return;
    bool is_v4 = IN6_IS_ADDR_V4MAPPED(&peer.v6.sin6_addr); /* As a listener on [::] sees those. */
    inet_ntop(is_v4 ? AF_INET : AF_INET6, peer.v6.sin6_addr.s6_addr + (is_v4 ? 12 : 0), out, INET6_ADDRSTRLEN);
}

/* ---- Listening ---- */

static int parse_listen_address(const char *address, struct addresses *out, uint16_t *ret_port, struct err *err) {
    const char *colon = strrchr(address, ':');
    uint64_t port = 0;
    if (!colon || colon == address || !text_parse_u64(colon + 1, &port) || port > UINT16_MAX)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "cannot listen on \"%s\"; write HOST:PORT, as in localhost:8443",
                       address);
    size_t brackets = address[0] == '[' && colon[-1] == ']';
    scoped(drop_mem) char *host = mem_copy(address + brackets, (size_t)(colon - address) - 2 * brackets);
    *ret_port = (uint16_t)port;
    return resolve(host, out, err);
}

/* Returns -1 with errno set. A port of 0 becomes the one that the kernel chose. */
static int listen_at(union address address, bool shares_port, uint16_t *port) {
    scoped(drop_fd) int fd = open_socket(&address);
    if (fd < 0) return -1;
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    set_option(fd, SOL_SOCKET, SO_REUSEPORT, shares_port);
    if (address.any.sa_family == AF_INET6 && !IN6_IS_ADDR_UNSPECIFIED(&address.v6.sin6_addr))
        set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 1);
    *address_port(&address) = htons(*port);
    if (bind(fd, &address.any, address_len(&address)) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, &address.any, &(socklen_t){ sizeof address }) < 0)
        return -1;
    *port = ntohs(*address_port(&address));
    return take_fd(&fd);
}

int socket_listen(const char *address, bool shares_port, int ret_fds[SOCKET_ADDRESSES_MAX], struct err *err) {
    struct addresses addresses = { 0 };
    uint16_t port = 0;
    if (parse_listen_address(address, &addresses, &port, err) < 0) return -1;
    size_t count = 0;
    int errnum = 0;
    for (size_t i = 0; i < SOCKET_ADDRESSES_MAX; i++) ret_fds[i] = -1;
    for (size_t i = 0; i < addresses.count && !errnum; i++) {
        ret_fds[count] = listen_at(addresses.items[i], shares_port, &port);
        if (ret_fds[count] >= 0)
            count++;
        else if (!means_no_such_family(errno))
            errnum = errno;
    }
    if (count && !errnum) return port;
    while (count) drop_fd(&ret_fds[--count]);
    if (errnum == EADDRINUSE)
        return err_set(err, ERR_ADDRESS_IN_USE, 0,
                       "port %u is already in use; stop the program that listens on it, or choose another port", port);
    if (errnum == EACCES)
        return err_set(err, ERR_PERMISSION_DENIED, 0,
                       "listening on port %u needs CAP_NET_BIND_SERVICE; grant it, or choose a port from 1024 up",
                       port);
    if (errnum) return err_set(err, ERR_INTERNAL, errnum, "cannot listen on %s", address);
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "%s is not an address of this machine; listen on one that is",
                   address);
}

/* ---- Dialling ---- */

struct dial {
    struct loop *loop;
    dial_fn *done;
    void *ctx;
    char *host;
    uint16_t port;
    struct addresses addresses;
    size_t tried;
    uint64_t share_ms;
    int fd;
    struct watch *watch;
    struct timer *timer;
    struct err err; /* The first failure: a later one may only say that this machine has no IPv6. */
};

static void give_up_address(struct dial *dial, int errnum) {
    watch_free(take_ptr(&dial->watch));
    drop_fd(&dial->fd);
    if (dial->err.reason) return;
    if (errnum == ECONNREFUSED)
        err_set(&dial->err, ERR_UNAVAILABLE, 0, "nothing listens on port %u of %s", dial->port, dial->host);
    else
        err_set(&dial->err, errnum == ETIMEDOUT ? ERR_DEADLINE_EXCEEDED : ERR_UNAVAILABLE, errnum,
                "cannot connect to port %u of %s", dial->port, dial->host);
}

static void on_dial_ready(void *ctx, unsigned events);

static void try_next_address(struct dial *dial) {
    while (!dial->watch && dial->tried < dial->addresses.count) {
        union address *address = &dial->addresses.items[dial->tried++];
        *address_port(address) = htons(dial->port);
        dial->fd = open_socket(address);
        if (dial->fd >= 0 && (connect(dial->fd, &address->any, address_len(address)) == 0 || errno == EINPROGRESS))
            dial->watch = watch_new(dial->loop, dial->fd, on_dial_ready, dial, &dial->err);
        if (!dial->watch) give_up_address(dial, errno);
    }
    if (dial->watch) watch_set(dial->watch, WATCH_WRITE);
    timer_start(dial->timer, dial->watch ? dial->share_ms : 0);
}

static void on_dial_ready(void *ctx, unsigned events) {
    struct dial *dial = ctx;
    int errnum = 0;
    if (getsockopt(dial->fd, SOL_SOCKET, SO_ERROR, &errnum, &(socklen_t){ sizeof errnum }) < 0) errnum = errno;
    if (errnum) {
        give_up_address(dial, errnum);
        try_next_address(dial);
        return;
    }
    watch_free(take_ptr(&dial->watch));
    timer_stop(dial->timer);
    dial->done(dial->ctx, take_fd(&dial->fd), NULL);
}

static void on_dial_timer(void *ctx) {
    struct dial *dial = ctx;
    if (dial->watch) {
        give_up_address(dial, ETIMEDOUT);
        try_next_address(dial);
        return;
    }
    struct err err = dial->err;
    dial->done(dial->ctx, -1, &err);
}

struct dial *dial_start(struct loop *loop, const char *host, uint16_t port, uint64_t timeout_ms, dial_fn *done,
                        void *ctx) {
    struct dial *dial = mem_new(struct dial);
    *dial = (struct dial){ .loop = loop, .done = done, .ctx = ctx, .host = mem_strdup(host), .port = port, .fd = -1 };
    dial->timer = timer_new(loop, on_dial_timer, dial);
    if (resolve(host, &dial->addresses, &dial->err) == 0 && dial->addresses.count)
        dial->share_ms = timeout_ms / dial->addresses.count;
    try_next_address(dial);
    return dial;
}

void dial_free(struct dial *dial) {
    if (!dial) return;
    watch_free(dial->watch);
    drop_fd(&dial->fd);
    timer_free(dial->timer);
    free(dial->host);
    free(dial);
}

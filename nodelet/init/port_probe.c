#include "common/base/clock.h"
#include "common/base/fs.h"
#include "nodelet/init/probe.h"

#include <errno.h>
#include <netinet/in.h>
#include <sys/param.h>
#include <sys/socket.h>

#define PAUSE_MS_MIN 2
#define PAUSE_MS_MAX 50
/* On loopback, only a listener whose queue is full leaves a connection without an answer. */
#define CONNECT_MS_MAX 1000

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct port_probe {
    uint16_t port;
    struct port attempts[2]; /* IPv4 and IPv6. */
    uint64_t began_ms[2];
    uint64_t next_ms, pause_ms;
};

struct port_probe *port_probe_new(uint32_t port, struct err *err) {
    if (port == 0 || port > UINT16_MAX) {
        err_set(err, ERR_INVALID_ARGUMENT, 0, "there is no port %u; give one from 1 to %d", port, UINT16_MAX);
        return NULL;
    }
    struct port_probe *probe = mem_new(struct port_probe);
    *probe =
        (struct port_probe){ (uint16_t)port, { { .fd = -1 }, { .fd = -1 } }, .next_ms = 1, .pause_ms = PAUSE_MS_MIN };
    return probe;
}

void port_probe_free(struct port_probe *probe) {
    if (!probe) return;
    for (size_t i = 0; i < COUNT_OF(probe->attempts); i++) drop_fd(&probe->attempts[i].fd);
    free(probe);
}

static int begin_attempt(uint16_t port, bool v6) {
    union address address = { .v6 = { AF_INET6, htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT } };
    if (!v6) address.v4 = (struct sockaddr_in){ AF_INET, htons(port), { htonl(INADDR_LOOPBACK) } };
    scoped(drop_fd) int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || (connect(fd, &address.any, sizeof address) < 0 && errno != EINPROGRESS)) return -1;
    return take_fd(&fd);
}

/* The kernel may choose the very port as our own, and the socket then connects to itself. */
static bool reached_another(int fd, uint16_t port) {
    union address own = { 0 };
    socklen_t len = sizeof own;
    if (getsockname(fd, &own.any, &len) == 0 && own.v4.sin_port != htons(port)) return true;
    /* A reset leaves the port free at once, for the server that we are waiting for. */
    fs_reset_at_close(fd, true);
    return false;
}

int port_probe_step(struct port_probe *probe) {
    uint64_t now_ms = clock_monotonic_ms();
    bool is_due = now_ms >= probe->next_ms;
    if (is_due) {
        probe->next_ms = now_ms + probe->pause_ms;
        probe->pause_ms = MIN(2 * probe->pause_ms, PAUSE_MS_MAX);
    }
    for (size_t i = 0; i < COUNT_OF(probe->attempts); i++) {
        int *fd = &probe->attempts[i].fd;
        if (*fd >= 0 && now_ms >= probe->began_ms[i] + CONNECT_MS_MAX) drop_fd(fd);
        if (*fd < 0 && is_due) {
            *fd = begin_attempt(probe->port, i == 1);
            probe->began_ms[i] = now_ms;
        }
        struct pollfd state = { .fd = *fd, .events = POLLOUT };
        if (*fd < 0 || poll(&state, 1, 0) <= 0) continue;
        int errnum = 0;
        (void)getsockopt(*fd, SOL_SOCKET, SO_ERROR, &errnum, &(socklen_t){ sizeof errnum });
        /* One that hangs up at once has accepted all the same. */
        bool accepted = errnum == 0 || errnum == ECONNRESET || errnum == EPIPE;
        if (accepted && reached_another(*fd, probe->port)) return take_fd(fd);
        drop_fd(fd);
    }
    return -1;
}

void port_probe_watch(struct port_probe *probe, struct poller *poller) {
    for (size_t i = 0; i < COUNT_OF(probe->attempts); i++) poller_watch(poller, &probe->attempts[i], POLLOUT);
    poller_wake_at(poller, probe->next_ms);
}

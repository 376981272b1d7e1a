#include "nodelet/egress/sockets.h"

#include "common/base/mem.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

static int turn_on(int fd, int level, int option) { return setsockopt(fd, level, option, &(int){ 1 }, sizeof(int)); }

static int cannot_bind(struct err *err) {
    return err_set(err, ERR_ADDRESS_IN_USE, errno, "cannot take port %d in the container", CONTAINER_GATEWAY_PORT);
}

static int open_dns(struct container *container, struct err *err) {
    struct sockaddr_in address = { AF_INET, htons(CONTAINER_GATEWAY_PORT), { inet_addr(CONTAINER_GATEWAY_ADDRESS) } };
    scoped(drop_fd) int fd = container_socket(container, AF_INET, SOCK_DGRAM, err);
    if (fd < 0) return -1;
    return bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ? cannot_bind(err) : take_fd(&fd);
}

/* One of IPv6 takes both families. What it accepts inherits its options. */
static int open_listener(struct container *container, int family, struct err *err) {
    /* The any-address of IPv4 has the same bytes. */
    struct sockaddr_in6 address = { .sin6_family = (sa_family_t)family, .sin6_port = htons(CONTAINER_GATEWAY_PORT) };
    scoped(drop_fd) int fd = container_socket(container, family, SOCK_STREAM, err);
    if (fd < 0) return -1;
    if (turn_on(fd, SOL_IP, IP_TRANSPARENT) < 0 || turn_on(fd, SOL_SOCKET, SO_REUSEADDR) < 0 ||
        turn_on(fd, SOL_TCP, TCP_NODELAY) < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return cannot_bind(err);
    return take_fd(&fd);
}

int sockets_open(struct container *container, struct channel_fds *ret_fds, struct err *err) {
    scoped(drop_fd) int dns_fd = open_dns(container, err);
    if (dns_fd < 0) return -1;
    int listener_fd = open_listener(container, AF_INET6, err);
    if (listener_fd < 0 && err->reason != ERR_ADDRESS_IN_USE) listener_fd = open_listener(container, AF_INET, err);
    if (listener_fd < 0) return -1;
    *ret_fds = (struct channel_fds){ { take_fd(&dns_fd), listener_fd } };
    return 0;
}

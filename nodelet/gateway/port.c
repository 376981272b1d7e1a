#include "nodelet/gateway/port.h"

#include "common/base/mem.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>

#define BATCH_MAX 128

struct ports {
    int fd;
    struct watch *watch;
    loop_fn *first;
    void *ctx;
    struct epoll_event batch[BATCH_MAX];
    int count;
};

static void on_ready(void *ctx, unsigned unused) {
    struct ports *ports = ctx;
    ports->count = epoll_wait(ports->fd, ports->batch, BATCH_MAX, 0);
    bool has_entrance = false;
    for (int i = 0; i < ports->count; i++) has_entrance |= ((struct port *)ports->batch[i].data.ptr)->is_entrance;
    if (has_entrance) ports->first(ports->ctx);
    for (int i = 0; i < ports->count; i++) {
        struct port *port = ports->batch[i].data.ptr;
        uint32_t events = ports->batch[i].events;
        if (!port) continue;
        port->failed |= (events & EPOLLERR) != 0;
        port->hung_up |= (events & (EPOLLRDHUP | EPOLLHUP)) != 0;
        port->readable |= (events & EPOLLIN) || port->hung_up || port->failed;
        port->writable |= (events & (EPOLLOUT | EPOLLHUP)) || port->failed;
        port->wake(port->ctx);
    }
    ports->count = 0;
}

struct ports *ports_new(struct loop *loop, loop_fn *first, void *ctx, struct err *err) {
    scoped(drop_fd) int fd = epoll_create1(EPOLL_CLOEXEC);
    if (fd < 0) {
        err_set(err, ERR_INTERNAL, errno, "cannot watch sockets");
        return NULL;
    }
    scoped(drop_mem) struct ports *ports = mem_new(struct ports);
    if (!(ports->watch = watch_new(loop, fd, on_ready, ports, err))) return NULL;
    watch_set(ports->watch, WATCH_READ);
    ports->fd = take_fd(&fd);
    ports->first = first;
    ports->ctx = ctx;
    return take_ptr(&ports);
}

void ports_free(struct ports *ports) {
    if (!ports) return;
    watch_free(ports->watch);
    drop_fd(&ports->fd);
    free(ports);
}

static int control(struct port *port, int operation) {
    struct epoll_event event = { EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, { .ptr = port } };
    return epoll_ctl(port->ports->fd, operation, port->fd, &event);
}

struct port *port_new(struct ports *ports, int fd, loop_fn *wake, void *ctx) {
    scoped(drop_mem) struct port *port = mem_new(struct port);
    *port = (struct port){ .fd = fd, .wake = wake, .ctx = ctx, .ports = ports };
    if (control(port, EPOLL_CTL_ADD) == 0) return take_ptr(&port);
    drop_fd(&fd);
    return NULL;
}

static int forget(struct port *port) {
    struct ports *ports = port->ports;
    if (port->is_shared) (void)control(port, EPOLL_CTL_DEL);
    for (int i = 0; i < ports->count; i++)
        if (ports->batch[i].data.ptr == port) ports->batch[i].data.ptr = NULL;
    int fd = port->fd;
    free(port);
    return fd;
}

int port_release(struct port *port) {
    port->is_shared = true;
    return forget(port);
}

void port_free(struct port *port) {
    if (port) drop_fd(&(int){ forget(port) });
}

void port_wake_again(struct port *port) { (void)control(port, EPOLL_CTL_MOD); }

#include "tools/sdk/c/calls/descriptor.h"

#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#define READ_BYTES (64 * KIB)

static void on_readable(void *ctx, unsigned events) {
    struct source *source = ctx;
    source->ready = true;
    watch_set(source->watch, 0); /* Until it is read, which may have to wait for room. */
}

int source_open(struct source *source, struct loop *loop, int fd, const char *name, struct err *err) {
    scoped(drop_fd) int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (epoll_fd < 0) return err_set(err, ERR_RESOURCE_EXHAUSTED, errno, "cannot watch %s", name);
    struct watch *watch = NULL;
    if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN }) == 0) {
        if (!(watch = watch_new(loop, epoll_fd, on_readable, source, err))) return -1;
        watch_set(watch, WATCH_READ);
    } else if (errno != EPERM) {
        return err_set(err, ERR_INVALID_ARGUMENT, errno, "cannot read %s", name);
    }
    *source = (struct source){
        .open = true, .fd = fd, .name = name, .epoll_fd = take_fd(&epoll_fd), .watch = watch, .ready = !watch
    };
    return 0;
}

int source_read(struct source *source, struct buf *out, struct err *err) {
    if (!source->ready) return 0;
    if (source->watch) {
        source->ready = false;
        watch_set(source->watch, WATCH_READ);
        /* Another reader may have taken the bytes since, and then a read would block. */
        if (poll(&(struct pollfd){ .fd = source->fd, .events = POLLIN }, 1, 0) <= 0) return 0;
    }
    ssize_t n = read(source->fd, buf_reserve(out, READ_BYTES), READ_BYTES);
    if (n < 0)
        return errno == EINTR || errno == EAGAIN
                   ? 0
                   : err_set(err, ERR_INVALID_ARGUMENT, errno, "cannot read %s", source->name);
    if (n == 0) source_close(source);
    out->len += (size_t)n;
    return 0;
}

void source_close(struct source *source) {
    if (!source->open) return;
    watch_free(source->watch);
    drop_fd(&source->epoll_fd);
    *source = (struct source){ 0 };
}

int descriptor_write(struct bothy *client, int fd, const char *failure, struct slice bytes, struct err *err) {
    while (bytes.len > 0) {
        if (client_check_cancel(client, err) < 0) return -1;
        ssize_t n = write(fd, bytes.ptr, bytes.len);
        if (n >= 0) {
            slice_take(&bytes, (size_t)n, &(struct slice){ 0 });
        } else if (errno == EAGAIN) {
            struct pollfd fds[] = { { .fd = fd, .events = POLLOUT },
                                    { .fd = client_cancel_fd(client), .events = POLLIN } };
            if (poll(fds, COUNT_OF(fds), -1) > 0) (void)eventfd_read(fds[1].fd, &(eventfd_t){ 0 });
        } else if (errno != EINTR) {
            enum err_reason reason = errno == EPIPE ? ERR_CANCELED : errno == ENOSPC ? ERR_DISK_FULL : ERR_INTERNAL;
            return err_set(err, reason, errno, "%s", failure);
        }
    }
    return 0;
}

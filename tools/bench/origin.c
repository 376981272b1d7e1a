/* The app behind each proxy: 1 KiB for "GET /", and 64 MiB for "GET /bulk". It takes one request at a time on each
 * connection, and as little CPU as it can. Usage: bothy-bench-origin PORT */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#define SMALL_BYTES 1024
#define BULK_BYTES (64 << 20)
#define HEAD_BYTES_MAX 128
#define FDS_MAX 20000
#define EVENTS_MAX 256

struct rest {
    const char *next, *end;
};

static struct rest make_reply(int bytes) {
    char *text = calloc(1, HEAD_BYTES_MAX + (size_t)bytes);
    if (!text) abort();
    int len = snprintf(text, HEAD_BYTES_MAX,
                       "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: %d\r\n\r\n", bytes);
    return (struct rest){ text, text + len + bytes };
}

static struct rest small, bulk, rests[FDS_MAX];

/* On loopback a request comes in one piece. Returns -1 if the connection is over. */
static int serve(int fd) {
    struct rest *rest = &rests[fd];
    if (rest->next == rest->end) {
        char request[8192];
        ssize_t len = read(fd, request, sizeof request);
        if (len <= 0) return len < 0 && errno == EAGAIN ? 0 : -1;
        *rest = len > 5 && request[5] == 'b' ? bulk : small;
    }
    while (rest->next < rest->end) {
        ssize_t len = send(fd, rest->next, (size_t)(rest->end - rest->next), MSG_NOSIGNAL);
        if (len < 0) return errno == EAGAIN ? 0 : -1;
        rest->next += len;
    }
    return 0;
}

int main(int argc, char **argv) {
    small = make_reply(SMALL_BYTES);
    bulk = make_reply(BULK_BYTES);
    struct sockaddr_in address = {
        AF_INET, htons((uint16_t)strtoul(argv[argc - 1], NULL, 10)), { htonl(INADDR_LOOPBACK) }, { 0 }
    };
    int listener = socket(AF_INET, SOCK_STREAM, 0), poller = epoll_create1(0);
    if (listener < 0 || setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) < 0 ||
        bind(listener, (struct sockaddr *)&address, sizeof address) < 0 || listen(listener, SOMAXCONN) < 0 ||
        epoll_ctl(poller, EPOLL_CTL_ADD, listener, &(struct epoll_event){ EPOLLIN, { .fd = listener } }) < 0) {
        perror("bothy-bench-origin");
        return 1;
    }
    for (struct epoll_event events[EVENTS_MAX];;) {
        for (int i = 0, count = epoll_wait(poller, events, EVENTS_MAX, -1); i < count; i++) {
            int fd = events[i].data.fd;
            if (fd != listener) {
                if (serve(fd) < 0 || events[i].events & EPOLLRDHUP) close(fd);
            } else if ((fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK)) >= FDS_MAX) {
                close(fd);
            } else if (fd >= 0) {
                rests[fd] = (struct rest){ 0 };
                (void)epoll_ctl(poller, EPOLL_CTL_ADD, fd,
                                &(struct epoll_event){ EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, { .fd = fd } });
            }
        }
    }
}

#include "proto/link_socket.h"

#include "common/base/text.h"
#include "proto/link.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <sys/socket.h>

#define CHUNK_BYTES (64 * KIB)
#define READ_BYTES_MAX (256 * KIB)
#define REMOTE_SCHEME "tls://"
#define TLS_RECORD_BYTES (16 * KIB)
/* A machine that has vanished is noticed after about this long. */
#define KEEP_ALIVE_S 5
#define KEEP_ALIVE_PROBES 3
#define CONNECT_TRIES 2

union fd_control {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

bool link_is_remote(const char *address) { return text_after(address, REMOTE_SCHEME); }

/* No host name, whose look-up would block the loop. */
static bool parse_remote(const char *text, struct link_address *address) {
    size_t len = strcspn(text, "/");
    address->key = text + len + (text[len] == '/');
    scoped(drop_mem) char *host = mem_copy(text, len);
    char *colon = strrchr(host, ':');
    uint64_t port;
    if (!colon || !text_parse_u64(colon + 1, &port) || port == 0 || port > UINT16_MAX) return false;
    *colon = '\0';
    if (host[0] != '[' || colon[-1] != ']') {
        address->v4 = (struct sockaddr_in){ AF_INET, htons((uint16_t)port) };
        address->len = sizeof address->v4;
        return inet_pton(AF_INET, host, &address->v4.sin_addr) == 1;
    }
    colon[-1] = '\0';
    address->v6 = (struct sockaddr_in6){ AF_INET6, htons((uint16_t)port) };
    address->len = sizeof address->v6;
    return inet_pton(AF_INET6, host + 1, &address->v6.sin6_addr) == 1;
}

int link_address_parse(const char *text, struct link_address *ret_address, struct err *err) {
    *ret_address = (struct link_address){ .local.sun_family = AF_UNIX, .len = sizeof ret_address->local, .key = "" };
    if (link_is_remote(text) && parse_remote(text + strlen(REMOTE_SCHEME), ret_address)) return 0;
    const char *path = text_after(text, "unix:");
    if (!path || !path[0] || strlen(path) >= sizeof ret_address->local.sun_path)
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "\"%s\" is not unix:PATH with a path under %zu bytes, nor tls://IP:PORT", text,
                       sizeof ret_address->local.sun_path);
    text_copy(ret_address->local.sun_path, path);
    return 0;
}

int link_socket_init(struct link_socket *link, struct loop *loop, int fd, watch_fn *ready, void *ctx, struct err *err) {
    *link = (struct link_socket){ .fd = fd, .fd_to_send = -1, .watch = watch_new(loop, fd, ready, ctx, err) };
    if (link->watch) return 0;
    drop_fd(&link->fd);
    return -1;
}

void link_socket_secure(struct link_socket *link, struct link_tls *tls, const char *server_key) {
    static const struct {
        int level, name, value;
    } options[] = {
        { IPPROTO_TCP, TCP_NODELAY, 1 },
        { SOL_SOCKET, SO_KEEPALIVE, 1 },
        { IPPROTO_TCP, TCP_KEEPIDLE, KEEP_ALIVE_S },
        { IPPROTO_TCP, TCP_KEEPINTVL, KEEP_ALIVE_S },
        { IPPROTO_TCP, TCP_KEEPCNT, KEEP_ALIVE_PROBES },
        { IPPROTO_TCP, TCP_SYNCNT, CONNECT_TRIES },
    };
    for (size_t i = 0; i < COUNT_OF(options); i++)
        (void)setsockopt(link->fd, options[i].level, options[i].name, &options[i].value, sizeof(int));
    link->ssl = link_tls_start(tls, link->fd, server_key);
}

/* After a read or write that moved nothing: whether it may do so later. */
static bool tls_may_go_on(struct link_socket *link, int rc) {
    int why = SSL_get_error(link->ssl, rc);
    ERR_clear_error();
    link->tls_awaits_input = why == SSL_ERROR_WANT_READ && !SSL_is_init_finished(link->ssl);
    return why == SSL_ERROR_WANT_READ || why == SSL_ERROR_WANT_WRITE;
}

/* OpenSSL takes one record at a time from the socket, and each fits, so it keeps back nothing that epoll cannot see. */
static bool read_tls(struct link_socket *link) {
    for (size_t taken = 0; taken < CHUNK_BYTES;) {
        int len = SSL_read(link->ssl, buf_reserve(&link->in, TLS_RECORD_BYTES), TLS_RECORD_BYTES);
        if (len <= 0) return tls_may_go_on(link, len) || taken > 0;
        link->tls_awaits_input = false;
        link->in.len += (size_t)len;
        taken += (size_t)len;
        if ((size_t)len < TLS_RECORD_BYTES) break;
    }
    return true;
}

static void write_tls(struct link_socket *link) {
    while (link->out.len && !link->unwritable) {
        int len = SSL_write(link->ssl, link->out.ptr, (int)(link->out.len < CHUNK_BYTES ? link->out.len : CHUNK_BYTES));
        if (len <= 0) {
            link->unwritable = !tls_may_go_on(link, len);
            return;
        }
        buf_consume(&link->out, (size_t)len);
    }
}

void link_socket_close(struct link_socket *link) {
    SSL_free(take_ptr(&link->ssl));
    watch_free(take_ptr(&link->watch));
    drop_fd(&link->fd);
    drop_fd(&link->fd_to_send);
    buf_free(&link->in);
    buf_free(&link->out);
}

bool link_socket_read(struct link_socket *link, int *ret_fd) {
    if (link->ssl) return read_tls(link);
    buf_reserve(&link->in, CHUNK_BYTES);
    /* A buffer that large messages have grown is used in full. */
    size_t spare = link->in.cap - (size_t)(link->in.ptr - link->in.base) - link->in.len;
    struct iovec room = { link->in.ptr + link->in.len, spare < READ_BYTES_MAX ? spare : READ_BYTES_MAX };
    union fd_control control = { 0 };
    struct msghdr message = { .msg_iov = &room, .msg_iovlen = 1 };
    if (ret_fd) { /* CMSG_LEN, not CMSG_SPACE, whose padding has room for a second descriptor. */
        message.msg_control = &control;
        message.msg_controllen = CMSG_LEN(sizeof(int));
    }
    ssize_t n = recvmsg(link->fd, &message, MSG_CMSG_CLOEXEC);
    if (n <= 0) return n < 0 && (errno == EAGAIN || errno == EINTR);
    link->in.len += (size_t)n;
    if (ret_fd && control.header.cmsg_type == SCM_RIGHTS && control.header.cmsg_len == CMSG_LEN(sizeof(int)))
        memcpy(ret_fd, CMSG_DATA(&control.header), sizeof(int));
    return true;
}

void link_socket_flush(struct link_socket *link) {
    if (link->ssl) {
        write_tls(link);
    } else if (link->out.len && !link->unwritable) {
        struct iovec bytes = { link->out.ptr, link->out.len };
        union fd_control control = { .header = { CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
        struct msghdr message = { .msg_iov = &bytes, .msg_iovlen = 1 };
        if (link->fd_to_send >= 0) {
            memcpy(CMSG_DATA(&control.header), &link->fd_to_send, sizeof(int));
            message.msg_control = &control;
            message.msg_controllen = sizeof control;
        }
        ssize_t n = sendmsg(link->fd, &message, MSG_NOSIGNAL);
        link->unwritable = n < 0 && errno != EAGAIN && errno != EINTR;
        if (n > 0) {
            buf_consume(&link->out, (size_t)n);
            drop_fd(&link->fd_to_send);
        }
    }
    if (link->unwritable) buf_consume(&link->out, link->out.len);
}

enum call_event link_socket_drain(struct link_socket *link, struct call *call, struct err *err) {
    for (;;) {
        if (link->out.len >= CHUNK_BYTES) link_socket_flush(link);
        link->backlogged = link->out.len >= CHUNK_BYTES;
        if (link->backlogged || link->unwritable) return CALL_WAIT;
        struct slice message;
        enum call_event event = call_receive_bytes(call, &message, err);
        if (event != CALL_MESSAGE) return event;
        if (link->fd_to_send < 0) link->fd_to_send = call_take_fd(call);
        frame_append(&link->out, FRAME_MESSAGE, message);
    }
}

void link_socket_wait(struct link_socket *link, unsigned events) {
    if (link->out.len || link->backlogged) events |= link->tls_awaits_input ? WATCH_READ : WATCH_WRITE;
    watch_set(link->watch, events);
}

void link_socket_trim(struct link_socket *link) {
    if (!link->in.len && link->in.cap > 2 * CHUNK_BYTES) buf_free(&link->in);
    if (!link->out.len && link->out.cap > 2 * CHUNK_BYTES) buf_free(&link->out);
}

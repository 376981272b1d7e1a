/* A link's socket with its two buffers: what the client and server sides share. */
#pragma once

#include "common/loop.h"
#include "proto/call.h"
#include "proto/link_tls.h"
#include "proto/wire/frame.h"

#include <netinet/in.h>
#include <sys/un.h>

struct link_socket {
    int fd;
    SSL *ssl; /* NULL on a Unix socket. */
    struct watch *watch;
    struct buf in, out;
    int fd_to_send;        /* Goes with the next bytes written. */
    bool backlogged;       /* The last drain stopped at a full socket, so the call may hold more. */
    bool unwritable;       /* A write failed. What the peer sent before it closed can still be read. */
    bool tls_awaits_input; /* So room to write is of no use. */
};

struct link_address {
    union {
        struct sockaddr any;
        struct sockaddr_un local;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    };
    socklen_t len;
    const char *key; /* Points into the text. "" if it names none. */
};
int link_address_parse(const char *text, struct link_address *ret_address, struct err *err);

/* Takes the descriptor, also on failure. */
int link_socket_init(struct link_socket *link, struct loop *loop, int fd, watch_fn *ready, void *ctx, struct err *err);
/* Makes a TCP socket speak TLS. `server_key` is as for link_tls_start. */
void link_socket_secure(struct link_socket *link, struct link_tls *tls, const char *server_key);
void link_socket_close(struct link_socket *link);
/* Reads once into `in`. False at the end of the stream. A descriptor that came is discarded if ret_fd is NULL. */
bool link_socket_read(struct link_socket *link, int *ret_fd);
/* Frames and writes the call's messages until it has none or the socket is full. Returns what ended the call's
 * messages, or CALL_WAIT. */
enum call_event link_socket_drain(struct link_socket *link, struct call *call, struct err *err);
void link_socket_flush(struct link_socket *link);
/* Waits for those events, and for room to write if anything is left to write. */
void link_socket_wait(struct link_socket *link, unsigned events);
/* Between calls: gives back the memory of large buffers. */
void link_socket_trim(struct link_socket *link);

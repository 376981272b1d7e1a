/* An HTTP server: HTTP/2 or HTTP/1.1 by ALPN. It answers malformed and oversized requests by itself. */
#pragma once

#include "common/net/exchange.h"
#include "common/net/tls.h"

/* A zero means the default. */
struct http_limits {
    unsigned connections;  /* 8192. A further one displaces the longest at rest, or waits in the kernel's queue. */
    unsigned streams;      /* 128 on one HTTP/2 connection. A reset one counts until its holder closes it. */
    uint64_t rest_ms;      /* 2 s for which a connection with no request in hand is safe from being displaced. */
    uint64_t handshake_ms; /* 10 s for TLS. */
    uint64_t head_ms;      /* 20 s from a head's first byte to its last. */
    uint64_t idle_ms;      /* 120 s for a connection without a request. */
    uint64_t drain_ms;     /* 10 min for a client to take the rest of responses that their holders have closed. */
    uint64_t linger_ms;    /* 5 s of discarding input before a close or reset, which could destroy a response. */
};

/* The handler now holds the exchange. It runs from a task of the loop, as `wake` does. */
typedef void http_request_fn(void *ctx, struct http_exchange *exchange);

struct http_server_options {
    struct tls *tls; /* NULL: plain HTTP/1.1. */
    http_request_fn *handle;
    /* Both may be NULL. A connection that is not admitted is closed at once; for each other, `ended` runs once. */
    bool (*admit)(void *ctx, const char *address);
    void (*ended)(void *ctx, const char *address, void *tag);
    void *ctx;
    struct http_limits limits;
    bool shares_port; /* With this user's other such servers. The kernel deals the connections out among them. */
};

struct http_server;
struct http_server *http_server_new(struct loop *loop, const struct http_server_options *options);
/* Ends its connections. Exchanges that are still held fail, and must still be closed. Accepts NULL. */
void http_server_free(struct http_server *server);

/* "HOST:PORT" or "[IPv6]:PORT"; "localhost" is both loopback addresses. Returns the port, which the kernel chooses if
 * PORT is 0. ERR_ADDRESS_IN_USE if it is taken. */
int http_server_listen(struct http_server *server, const char *address, struct err *err);
/* Stops listening, and retires every connection. */
void http_server_drain(struct http_server *server);
bool http_server_has_backlog(const struct http_server *server); /* Some response has yet to reach the kernel. */
/* Serves a socket that is already connected, and takes it. */
void http_server_adopt(struct http_server *server, int fd);

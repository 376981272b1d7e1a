/* One connection to an HTTP server. Making it never fails: its requests do, with the reason.
 * It raises no SIGPIPE, keeps no global state, and has no timer running once it is connected. */
#pragma once

#include "common/net/exchange.h"
#include "common/net/tls.h"

struct http_client;

/* HTTP/2 over TLS. The host is a name or an IP address without brackets, and the certificate must be for it. Looking
 * up a name blocks, except for "localhost" and the names under it. Each address is tried in turn, all within
 * timeout_ms, which includes the handshake. Requests may be made at once. */
struct http_client *http_client_dial(struct loop *loop, struct tls *tls, const char *host, uint16_t port,
                                     uint64_t timeout_ms);
/* Without TLS, over a connected socket, which it takes. `version` is 11, for one request at a time, or 20. */
struct http_client *http_client_adopt(struct loop *loop, int fd, int version);
/* The same with TLS, whose handshake may take timeout_ms. The certificate must be for `host`. */
struct http_client *http_client_secure(struct loop *loop, int fd, int version, struct tls *tls, const char *host,
                                       uint64_t timeout_ms);

/* Closes it now, after one try at sending what is queued. Exchanges that are still held fail, and must still be closed.
 * Accepts NULL. */
void http_client_free(struct http_client *client);

/* Whether it can take a request, as far as is known. HTTP/1.1 can again once the last exchange is closed, if both
 * messages were complete and the server keeps the connection. */
bool http_client_ready(const struct http_client *client);
/* `wake` runs from the loop when the connection has ended, so that a pool can drop it. NULL stops that. */
void http_client_watch(struct http_client *client, loop_fn *wake, void *ctx);
/* For a holder whose loop rests between calls: reads and writes what it can, without waiting. Call it before
 * http_client_ready, to learn of a connection that died meanwhile, and after http_close, to send the cancellation. */
void http_client_poll(struct http_client *client);

/* Sends the head, which is copied; the caller holds the exchange. If the client is not ready, the exchange fails. */
struct http_exchange *http_request(struct http_client *client, const struct http_head *head);

/* Bytes written to and read from the socket since it was made, framing included. They outlast the connection's end. */
struct http_traffic {
    uint64_t sent_bytes, received_bytes;
};
struct http_traffic http_client_traffic(const struct http_client *client);

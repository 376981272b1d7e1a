/* TCP sockets: listening and dialling. Every descriptor is non-blocking and closed on exec. */
#pragma once

#include "common/loop.h"

#include <netinet/in.h>

#define SOCKET_ADDRESSES_MAX 8

/* See http_server_listen. Fills ret_fds with a socket for each address, then -1s, and returns the port. */
int socket_listen(const char *address, bool shares_port, int ret_fds[SOCKET_ADDRESSES_MAX], struct err *err);
/* These four do nothing to a socket that is not TCP. */
void socket_no_delay(int fd);
/* Before connecting: the handshake's last packet waits to go with the first bytes, or for socket_acknowledge. */
void socket_hold_acknowledgement(int fd);
void socket_acknowledge(int fd); /* At once, rather than with the next bytes sent. */
void socket_keep_alive(int fd);  /* A peer that has vanished is noticed after two minutes of silence. */
void socket_peer_address(int fd, char out[INET6_ADDRSTRLEN]); /* "" if it has none. */

/* Runs once, from the loop: with a connected socket, which it takes, or with -1 and the reason. It may free the dial.
 */
typedef void dial_fn(void *ctx, int fd, const struct err *err);
struct dial;
/* See http_client_dial. Each address gets an equal share of the time. */
struct dial *dial_start(struct loop *loop, const char *host, uint16_t port, uint64_t timeout_ms, dial_fn *done,
                        void *ctx);
void dial_free(struct dial *dial); /* Accepts NULL. */

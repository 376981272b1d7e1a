/* Links carry calls over byte streams, in frames (proto/wire/frame.h): from the edge to a nodelet, and from a nodelet
 * to an init. Each call has a connection to itself, so back-pressure is the socket's.
 *
 * An address is "unix:PATH", or between machines "tls://IP:PORT"; a client adds "/KEY", the server's public key. Only
 * the first can carry a descriptor. A program that uses the second ignores SIGPIPE. */
#pragma once

#include "proto/call.h"

/* A server's end of a new call, which the callee now holds. */
typedef void link_accept_fn(void *ctx, struct call *call);

bool link_is_remote(const char *address);

struct link_tls;
struct link_server;
/* Replaces any old socket file. Whoever can open the socket is trusted, so it gets mode 0600 and that owner. */
struct link_server *link_server_new(struct loop *loop, const char *address, uid_t owner, link_accept_fn *accept,
                                    void *ctx, struct err *err);
/* The same at a remote address, for the clients that `tls` admits. That is borrowed. */
struct link_server *link_server_new_remote(struct loop *loop, const char *address, struct link_tls *tls,
                                           link_accept_fn *accept, void *ctx, struct err *err);
void link_server_free(struct link_server *server); /* Breaks its calls. Accepts NULL. */

struct link_client_options {
    const char *address;
    const char *peer_name; /* For errors: "node n1". */
    unsigned idle_max;     /* Connections kept for reuse. */
    size_t response_bytes_max;
    bool accept_fds;      /* Never for a peer that is not trusted. */
    struct link_tls *tls; /* For a remote address. Borrowed. */
};

struct link_client;
struct link_client *link_client_new(struct loop *loop, const struct link_client_options *options); /* Copies them. */
void link_client_free(struct link_client *client); /* Fails its calls with UNAVAILABLE. Accepts NULL. */
bool link_client_is_remote(const struct link_client *client);
/* For a program that is stopping: from now on, the peer takes a call that is cancelled here as broken. */
void link_client_begin_leaving(struct link_client *client);
/* Takes the server's end of a call, and has the peer answer it. A peer that is away gives UNAVAILABLE at once. */
void link_client_carry(struct link_client *client, struct call *server);
/* Opens a call, has it carried, and returns the client's end. */
struct call *link_client_call(struct link_client *client, enum method_id method, const CallHeader *header);

/* The bus carries calls over ZeroMQ with CURVE, from edges, nodelets and billing to the scheduler and billing.
 * ZeroMQ may lose messages when a connection breaks, so the bus numbers them: within a session nothing is lost or
 * reordered, and a gap or five seconds of silence fails every call of that session with UNAVAILABLE. State is kept in
 * step by a long stream that starts with the whole of it, and is opened again when it fails (see bus_stream).
 * An address is ZeroMQ's: "ipc://PATH" or "tcp://HOST:PORT". */
#pragma once

#include "common/base/map.h"
#include "proto/bus/key.h"
#include "proto/call.h"

/* Who is calling, as proved by their key. */
struct bus_peer {
    enum role role;
    const char *name, *key; /* They last as long as the server. */
};

/* A server's end of a new call, which the callee now holds. The method table admits this peer to this method. */
typedef void bus_accept_fn(void *ctx, struct call *call, struct bus_peer peer);

struct bus_server_options {
    const char *address;
    const char *secret_key_file;
    const struct map *edges;              /* Name to public key, in hex. */
    const char *billing_key, *worker_key; /* The same for billing and the workers, where they call. May be NULL. */
    uint32_t epoch;                       /* Of several servers, clients take the one with the highest. */
    bus_accept_fn *accept;
    void *ctx;
};

struct bus_server;
struct bus_server *bus_server_new(struct loop *loop, const struct bus_server_options *options, struct err *err);
void bus_server_free(struct bus_server *server); /* Cancels its calls. Accepts NULL. */

/* These nodes get in from now on, and the sessions of any other end. The map is from public key, in hex, to name. */
void bus_server_set_nodes(struct bus_server *server, const struct map *names);

#define BUS_SERVERS_MAX 5

struct bus_client_options {
    const char *address;     /* With commas between, if there are several servers, of which one leads. */
    const char *server_name; /* For errors: "the scheduler". */
    const char *server_key;  /* Public, in hex. */
    const char *secret_key_file;
    const char *epoch_file; /* Keeps the highest epoch seen, below which no server is heeded. May be NULL. */
};

/* Connects in the background, and again after any break. */
struct bus_client;
struct bus_client *bus_client_new(struct loop *loop, const struct bus_client_options *options, struct err *err);
void bus_client_free(struct bus_client *client); /* Fails its calls with UNAVAILABLE. Accepts NULL. */
/* Takes the server's end of a call, and has the peer answer it. Waits up to two seconds for a peer that is away. */
void bus_client_carry(struct bus_client *client, struct call *server);
/* Opens a call, has it carried, and returns the client's end. */
struct call *bus_client_call(struct bus_client *client, enum method_id method, const CallHeader *header);

/* A stream that is kept open: whenever it ends it is opened again, and the break is logged once. */
struct bus_stream_events {
    void (*opened)(void *ctx, struct call *call); /* Send the opening messages. `call` is borrowed until `closed`. */
    void (*received)(void *ctx, const void *response);
    void (*has_room)(void *ctx); /* May be NULL. Also runs after each batch of responses. */
    void (*closed)(void *ctx);
};
struct bus_stream;
/* `events` is borrowed; none runs before this returns, and none may free the stream. */
struct bus_stream *bus_stream_new(struct bus_client *client, enum method_id method,
                                  const struct bus_stream_events *events, void *ctx);
void bus_stream_restart(struct bus_stream *stream); /* Ends the present call, from the loop, and opens another. */
void bus_stream_free(struct bus_stream *stream);    /* Without events. Before its client. Accepts NULL. */

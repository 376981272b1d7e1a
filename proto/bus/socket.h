/* A ZeroMQ socket on the loop. It never blocks. */
#pragma once

#include "common/base/buf.h"
#include "common/loop.h"

#include <zmq.h>

#define BUS_PARTS_MAX 8

/* One whole message, borrowed. Parts past BUS_PARTS_MAX are dropped. The callback must not free the socket. */
typedef void bus_socket_fn(void *ctx, zmq_msg_t *parts, size_t count);

struct bus_socket;
struct bus_socket *bus_socket_new(struct loop *loop, void *context, int type, bus_socket_fn *received, void *ctx,
                                  struct err *err);
void bus_socket_free(struct bus_socket *socket); /* Accepts NULL. */
void *bus_socket_raw(struct bus_socket *socket);

/* These return false with errno set. */
bool bus_socket_set(struct bus_socket *socket, int option, struct slice value);
bool bus_socket_set_int(struct bus_socket *socket, int option, int value);
bool bus_socket_send(struct bus_socket *socket, const struct slice *parts, size_t count);

static inline struct slice bus_part(zmq_msg_t *part) { return slice_of(zmq_msg_data(part), zmq_msg_size(part)); }

void bus_context_free(void *context); /* After its sockets. Accepts NULL. */

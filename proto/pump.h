/* A pump joins a connected socket to either end of a PortService/Forward call, with back-pressure both ways. Each
 * direction ends by itself, as TCP's do. */
#pragma once

#include "proto/call.h"

struct pump_events {
    /* Bytes have passed: to the socket, or from it. May be NULL. It must not free the pump. */
    void (*moved)(void *ctx, bool to_socket, size_t bytes);
    /* Once, from the loop; `err` is NULL if all was delivered. It may free the pump. */
    void (*ended)(void *ctx, const struct err *err);
    void *ctx;
};

enum pump_side { PUMP_CLIENT, PUMP_SERVER };

struct pump;
/* Borrows the socket and the call, whose `wake` it replaces. */
struct pump *pump_new(struct call *call, enum pump_side side, int fd, struct pump_events events, struct err *err);
void pump_free(struct pump *pump); /* Accepts NULL. */

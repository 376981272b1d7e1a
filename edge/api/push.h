/* A git host's webhook, on its way to a trigger. It has no token: the scheduler checks its signature. */
#pragma once

#include "common/net/exchange.h"
#include "proto/bus/bus.h"

#define PUSH_BYTES_MAX MIB
/* At once, for each of the edge's workers. */
#define PUSHES_MAX 64
#define PUSHES_PER_ADDRESS_MAX 8
#define PUSH_MS_MAX 10000

struct pushes;
struct pushes *pushes_new(struct loop *loop, struct bus_client *scheduler);
void pushes_free(struct pushes *pushes);
/* Takes the exchange and returns true, if the path is a trigger's. */
bool pushes_serve(struct pushes *pushes, struct http_exchange *exchange, const char *path);

/* The requests that come with no token, and that the scheduler judges: a git host's push to a trigger, and the two
 * steps of signing in. Anyone can send them, so few are under way at once. */
#pragma once

#include "common/net/exchange.h"
#include "edge/gate/gate.h"
#include "proto/bus/bus.h"

#define PUSH_BYTES_MAX MIB
#define TOKENLESS_MS_MAX 30000
/* For each worker. */
#define TOKENLESS_MAX 64
#define TOKENLESS_PER_ADDRESS_MAX 8

struct tokenless;
struct tokenless *tokenless_new(struct loop *loop, struct bus_client *scheduler, struct gate *gate); /* Borrows them. */
void tokenless_free(struct tokenless *tokenless);
/* Takes the exchange and returns true if the path is one of theirs. */
bool tokenless_serve(struct tokenless *tokenless, struct http_exchange *exchange, const char *path);

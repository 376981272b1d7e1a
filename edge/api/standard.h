/* gRPC's standard services, reflection and health, which the edge answers itself. They tell nothing of any tenant, and
 * so need no token; since anyone may call them, they have bounds of their own. */
#pragma once

#include "common/net/exchange.h"
#include "edge/api/reflection.h"

#define STANDARD_CALLS_MAX 256
#define STANDARD_CALLS_PER_ADDRESS_MAX 32
#define STANDARD_REQUEST_BYTES_MAX (4 * KIB)
#define STANDARD_CALL_MINUTES_MAX 10

struct standard;
struct standard *standard_new(struct loop *loop, const struct reflection *reflection); /* Borrows. Not yet serving. */
void standard_free(struct standard *standard);                                         /* Ends its calls. */
void standard_set_serving(struct standard *standard, bool serving);

/* Takes the exchange and returns true if it is a gRPC call of one of them, or asks for /healthz. */
bool standard_serve(struct standard *standard, struct http_exchange *exchange, const char *path);

/* API: serves each HTTP request as a call, in the protocol that its content type names. */
#pragma once

#include "common/net/exchange.h"
#include "edge/api/forward.h"

struct api;
struct api *api_new(struct loop *loop, const struct forward_targets *targets);
void api_free(struct api *api); /* Cancels its calls. Accepts NULL. */

void api_serve(struct api *api, struct http_exchange *exchange); /* Takes the exchange. */

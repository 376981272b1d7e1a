/* API: serves each HTTP request as a call, in the protocol that its content type names. */
#pragma once

#include "common/net/exchange.h"
#include "edge/api/forward.h"
#include "edge/api/reflection.h"
#include "edge/console/console.h"
#include "edge/proxy/host.h"

/* All borrowed. */
struct api_options {
    struct forward_targets targets;
    const struct reflection *reflection;
    const struct map *origins; /* As cors.h has them. */
    const struct console *console;
};

struct api;
struct api *api_new(struct loop *loop, const struct api_options *options);
void api_free(struct api *api); /* Cancels its calls. Accepts NULL. */

void api_serve(struct api *api, struct http_exchange *exchange); /* Takes the exchange. */
/* The same, if the request is one of E2B's protocol. `host` is NULL on the API's own. */
bool api_serve_e2b(struct api *api, struct http_exchange *exchange, const struct route_host *host);
void api_set_serving(struct api *api, bool serving); /* What health checks say; false at first. */
/* Whether a call is open that is worth holding up a stop for: one with an end, which its client cannot just resume. */
bool api_is_busy(const struct api *api);

/* Proxy: passes requests for a route to the app behind it, and its responses back, as they flow. */
#pragma once

#include "common/net/exchange.h"
#include "edge/directory/nodes.h"
#include "edge/gate/gate.h"

struct proxy;
struct proxy *proxy_new(struct loop *loop, const struct directory *directory, struct gate *gate, struct nodes *nodes);
void proxy_free(struct proxy *proxy); /* Aborts its requests, and turns the loop briefly. Accepts NULL. */

/* Takes the exchange. `label` is what comes before the workspace domain in its authority. */
void proxy_serve(struct proxy *proxy, struct http_exchange *exchange, struct slice label);
/* Ends the connections, busy ones too, of that workspace's routes (NULL: anyone's) that have gone or moved. */
void proxy_routes_changed(struct proxy *proxy, const char *workspace_id);

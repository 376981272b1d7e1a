/* Proxy: passes requests for a route to the app behind it, and its responses back, as they flow. */
#pragma once

#include "common/net/exchange.h"
#include "edge/audit/visits.h"
#include "edge/directory/nodes.h"
#include "edge/gate/gate.h"
#include "edge/proxy/host.h"
#include "edge/proxy/policy.h"

/* All borrowed. */
struct proxy_options {
    const struct directory *directory;
    struct gate *gate;
    struct nodes *nodes;
    struct visits *visits;
    const char *page_template;
    struct patience patience;
};

struct proxy;
struct proxy *proxy_new(struct loop *loop, const struct proxy_options *options);
void proxy_free(struct proxy *proxy); /* Aborts its requests, and turns the loop briefly. Accepts NULL. */

void proxy_serve(struct proxy *proxy, struct http_exchange *exchange, const struct route_host *host); /* Takes it. */
/* Ends the connections, busy ones too, of that workspace (NULL: of any) if it has gone or moved. */
void proxy_workspace_changed(struct proxy *proxy, const char *workspace_id);
/* Whether a request is open that is worth holding up a stop for: no WebSocket or event stream, which has no end. */
bool proxy_is_busy(const struct proxy *proxy);

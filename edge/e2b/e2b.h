/* E2B's protocols, as errands: its control plane, its volumes, and what it serves inside each sandbox, which is a
 * daemon for processes and files and a code interpreter. A sandbox is a workspace that has the label `e2b`. The edge
 * keeps no state for any of it. docs/e2b.md says what differs. */
#pragma once

#include "common/net/exchange.h"
#include "edge/api/forward.h"
#include "edge/proxy/host.h"

/* Takes the exchange, if the request is E2B's. `host` is NULL on the API's own. */
bool e2b_serve(const struct forward_targets *targets, struct http_exchange *exchange, const struct route_host *host);

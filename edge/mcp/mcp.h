/* The Model Context Protocol, over streamable HTTP. It keeps no session, so any edge takes any message. */
#pragma once

#include "common/base/map.h"
#include "edge/errand/errand.h"

#define MCP_MESSAGE_BYTES_MAX (8 * MIB)

/* Takes the exchange and returns true, if the path is its own. `origins` are as for cors_serve. */
bool mcp_serve(struct errands *errands, const struct map *origins, struct http_exchange *exchange, const char *path);

/* The responses that the proxy makes itself. Each closes the exchange. */
#pragma once

#include "common/net/exchange.h"
#include "edge/proxy/credential.h"

/* As a page, as gRPC's status or as JSON, whichever the request reads. `template` is as page.h has it. */
void answer_failure(struct http_exchange *exchange, const char *template, const struct err *err);
/* Takes a share link's secret out of the address bar, and keeps it in a cookie if it has that long to live. */
void answer_link(struct http_exchange *exchange, enum link_use use, int64_t lifetime_s);
static inline int answer_link_status(enum link_use use) { return use == LINK_BOUNCES ? 200 : 303; }

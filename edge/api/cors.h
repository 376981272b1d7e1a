/* CORS for the API: which other sites' pages may call it. A call is admitted by its token and never by a cookie, so
 * this is no defence for tenants. It keeps pages on the Internet from reading an API that only a private network has.
 */
#pragma once

#include "common/base/map.h"
#include "common/net/exchange.h"

/* The keys of `origins` are like "https://app.example.com", or "*". */
int cors_check_origins(const struct map *origins, struct err *err);
/* Answers a preflight, closes the exchange and returns true; or adds what the coming response needs. */
bool cors_serve(const struct map *origins, struct http_exchange *exchange);

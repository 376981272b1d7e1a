/* The keys with which anyone can verify a workspace's signed identity. The scheduler sends them, and the edge keeps the
 * last that it got. */
#pragma once

#include "common/net/exchange.h"
#include "proto/bus/bus.h"

struct published;
struct published *published_new(struct bus_client *scheduler); /* Borrows it. */
void published_free(struct published *published);

/* Takes the exchange and returns true if it asks for one of the two documents. */
bool published_serve(const struct published *published, struct http_exchange *exchange, const char *path);

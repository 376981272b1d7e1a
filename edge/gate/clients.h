/* Clients: how many connections each has open at this edge. A client is an IPv4 address, or an IPv6 /64, since whoever
 * has one address of that has them all. Threads: any. */
#pragma once

#include "common/base/map.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* Set the bound, and leave the rest zeroed. It holds nothing once all have left. */
struct clients {
    uint64_t connections_max;
    pthread_mutex_t lock;
    struct map by_network;
};

bool clients_enter(struct clients *clients, const char *address); /* False if it has too many. */
void clients_leave(struct clients *clients, const char *address);

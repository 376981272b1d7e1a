/* Shares: how much of the edge each tenant is using, so that none can use up what all need. No I/O.
 * The tenant "" is the operator, whom only the edge's total of bytes limits. Threads: any, but a seat is one thread's.
 */
#pragma once

#include "common/base/err.h"
#include "common/base/map.h"
#include "common/base/mem.h"

#include <pthread.h>
#include <stdint.h>

/* Of the bytes for large messages that are on their way through, a tenant may hold one part in this many. A small
 * message is let in regardless. */
#define SHARE_BYTES_PARTS 4
#define SHARE_SMALL_BYTES (128 * KIB)
/* What a refusal suggests where only the end of other requests makes room. */
#define SHARE_RETRY_MS 1000

/* Counted apart, so that visitors to a tenant's routes cannot lock it out of the API. */
enum share_kind { SHARE_CALLS, SHARE_ROUTE_REQUESTS, SHARE_CONNECTIONS, SHARE_KIND_COUNT };

/* Set the limits, and leave the rest zeroed. */
struct shares {
    uint64_t open_max[SHARE_KIND_COUNT]; /* For each tenant. */
    size_t held_bytes_max;
    pthread_mutex_t lock; /* Guards the rest. */
    struct map by_tenant;
    size_t held_bytes;
};

/* One request's part of a share. Set `kind`, and leave the rest zeroed. */
struct seat {
    enum share_kind kind;
    struct share *share; /* NULL until it is taken. */
    size_t held_bytes;
};

/* Counts the request as that tenant's, unless it is already; what it holds moves with it. `per_second` may be 0. */
int share_take_seat(struct shares *shares, struct seat *seat, const char *tenant, uint32_t per_second, uint64_t now_us,
                    struct err *err);
/* The seat, which is taken, now holds this much. Only growth is refused. */
int share_hold(struct shares *shares, struct seat *seat, size_t bytes, struct err *err);
void share_leave_seat(struct shares *shares, struct seat *seat); /* Accepts one that is not taken. */

/* Forgets the tenants that have nothing open and nothing left of their last second. UINT64_MAX ignores the latter. */
void shares_sweep(struct shares *shares, uint64_t now_us);

/* Requests that wait for room. Tenants take turns, one request each, however many they have; a tenant's own go in
 * order. A request that does not fit lets the next go ahead. So that small ones cannot starve it, the first in turn
 * keeps a node free for itself while that node's sandboxes end: for a few seconds at a time, so that it starves nobody
 * either. A zeroed queue is empty and ready. */
#pragma once

#include "scheduler/state/place.h"

#include <sys/queue.h>

#define QUEUE_PER_TENANT_MAX 1000
#define QUEUE_MAX 20000
#define QUEUE_WAIT_MS_MAX (600 * 1000)
#define QUEUE_WAIT_MS_DEFAULT (60 * 1000)
#define QUEUE_RESERVE_MS 5000

/* Embed it. The queue borrows it from queue_join to queue_leave. */
struct ticket {
    const Placement *draft; /* Completed. */
    const struct node *only;
    struct queue_line *line;
    TAILQ_ENTRY(ticket) link;
};

/* One tenant's. */
struct queue_line {
    TAILQ_HEAD(, ticket) tickets;
    size_t count;
    TAILQ_ENTRY(queue_line) link;
};

struct queue {
    struct map lines;              /* By tenant. */
    TAILQ_HEAD(, queue_line) turn; /* Whoever was served longest ago is first. */
    size_t count;
    const struct ticket *reserver;
    uint64_t reserved_until_ms;
};

int queue_join(struct queue *queue, struct ticket *ticket, struct err *err);
void queue_leave(struct queue *queue, struct state *state, struct ticket *ticket);
struct demand queue_demand(const struct ticket *ticket);

/* Is given a ticket that has left the queue, and that place_demand has just found room for. */
typedef void queue_admit_fn(void *ctx, struct ticket *ticket);
/* After anything that may have made room, and about once a second. */
void queue_serve(struct queue *queue, struct state *state, uint64_t now_ms, queue_admit_fn *admit, void *ctx);

#include "scheduler/state/queue.h"

#include <stdlib.h>

/* How many of a tenant's requests may go ahead of one of its own that does not fit. It bounds the work of a pass. */
#define LOOK_AHEAD 16

int queue_join(struct queue *queue, struct ticket *ticket, struct err *err) {
    struct queue_line *line = map_get(&queue->lines, ticket->draft->tenant);
    if (queue->count >= QUEUE_MAX || (line && line->count >= QUEUE_PER_TENANT_MAX)) {
        err_set(err, ERR_NO_CAPACITY, 0, "the cluster is full, and %zu requests wait already; try again",
                queue->count >= QUEUE_MAX ? queue->count : line->count);
        err->retry_after_ms = ROOM_RETRY_MS;
        return -1;
    }
    if (!queue->count++) TAILQ_INIT(&queue->turn);
    if (!line) {
        map_put(&queue->lines, ticket->draft->tenant, line = mem_new(struct queue_line));
        TAILQ_INIT(&line->tickets);
        TAILQ_INSERT_TAIL(&queue->turn, line, link);
    }
    TAILQ_INSERT_TAIL(&line->tickets, ticket, link);
    line->count++;
    ticket->line = line;
    return 0;
}

static void end_reservation(struct queue *queue, struct state *state) {
    queue->reserver = NULL;
    state->reserved = NULL;
}

void queue_leave(struct queue *queue, struct state *state, struct ticket *ticket) {
    struct queue_line *line = take_ptr(&ticket->line);
    if (queue->reserver == ticket) {
        end_reservation(queue, state);
        queue->reserved_until_ms = 0;
    }
    TAILQ_REMOVE(&line->tickets, ticket, link);
    queue->count--;
    if (--line->count) return;
    TAILQ_REMOVE(&queue->turn, line, link);
    free(map_remove(&queue->lines, ticket->draft->tenant));
}

struct demand queue_demand(const struct ticket *ticket) {
    return (struct demand){ &ticket->draft, 1, ticket->draft->tenant, ticket->only };
}

static bool fits(const struct queue *queue, struct state *state, const struct ticket *ticket) {
    const struct node *reserved = state->reserved;
    struct demand demand = queue_demand(ticket);
    struct err err;
    if (ticket == queue->reserver) state->reserved = NULL;
    bool found = place_demand(state, &demand, &err);
    state->reserved = reserved;
    return found;
}

static struct ticket *first_that_fits(const struct queue *queue, struct state *state, const struct queue_line *line) {
    struct ticket *ticket = TAILQ_FIRST(&line->tickets);
    for (int i = 0; ticket && i < LOOK_AHEAD; i++, ticket = TAILQ_NEXT(ticket, link))
        if (fits(queue, state, ticket)) return ticket;
    return NULL;
}

static void send_to_back(struct queue *queue, struct queue_line *line) {
    TAILQ_REMOVE(&queue->turn, line, link);
    TAILQ_INSERT_TAIL(&queue->turn, line, link);
}

/* After a reservation that came to nothing there is none for as long again. */
static void reserve(struct queue *queue, struct state *state, const struct ticket *ticket, uint64_t now_ms) {
    if (queue->reserver || (queue->reserved_until_ms && now_ms < queue->reserved_until_ms + QUEUE_RESERVE_MS)) return;
    struct demand demand = queue_demand(ticket);
    if (!(state->reserved = place_find_reservable(state, &demand))) return;
    queue->reserver = ticket;
    queue->reserved_until_ms = now_ms + QUEUE_RESERVE_MS;
}

void queue_serve(struct queue *queue, struct state *state, uint64_t now_ms, queue_admit_fn *admit, void *ctx) {
    if (queue->reserver && now_ms >= queue->reserved_until_ms) {
        send_to_back(queue, queue->reserver->line);
        end_reservation(queue, state);
    }
    /* Room only shrinks during a pass, so a tenant that has nothing that fits keeps its place and is passed over. */
    struct queue_line *passed = NULL, *line;
    while (queue->count && (line = passed ? TAILQ_NEXT(passed, link) : TAILQ_FIRST(&queue->turn))) {
        struct ticket *ticket = first_that_fits(queue, state, line);
        if (!ticket) {
            reserve(queue, state, TAILQ_FIRST(&line->tickets), now_ms);
            passed = line;
            continue;
        }
        if (ticket == queue->reserver) passed = NULL; /* That frees a node. */
        send_to_back(queue, line);
        queue_leave(queue, state, ticket);
        admit(ctx, ticket);
    }
}

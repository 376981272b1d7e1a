/* Moving workspaces and volumes off nodes that are lost, draining or refusing. Those that share a volume move together.
 * A move raises the generation and names the old node as a former, whose copy no longer counts. */
#pragma once

#include "scheduler/state/place.h"

#define MOVES_PER_NODE_MAX 4 /* Workspaces that leave a draining node at once. */
/* For a nodelet that has said that it is restarting, and for any node while the whole cluster starts. */
#define MOVE_PATIENCE_MS 120000

struct moment {
    uint64_t monotonic_ms;
    int64_t wall_us;
};

void moves_tick(struct state *state, struct moment now);                       /* About once a second. */
void moves_advance(struct state *state, struct node *node, struct moment now); /* Sooner, after its hand-over. */
/* Of one that its node has refused before it ran there. False if no other takes it. */
bool moves_try_another(struct state *state, struct workspace *workspace);

/* A workspace or volume that is to leave its node and has not. `demand` is NULL unless it waits for room. */
struct delay {
    const char *tenant, *name;
    const Bothy__V1__Resources *resources;
    const struct node *node;
    bool is_drain;
    const char *message;
    const struct demand *demand;
};
typedef void delay_fn(void *ctx, const struct delay *delay);
void moves_explain(const struct state *state, struct moment now, delay_fn *found, void *ctx);

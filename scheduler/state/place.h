/* Where a new workspace or sandbox goes. */
#pragma once

#include "scheduler/state/state.h"

/* How long a grant holds its room before its node has reported the sandbox. */
#define GRANT_LIFETIME_MS 10000

/* The Retry-After of a refusal for want of room, which comes when something else ends. */
#define ROOM_RETRY_MS 5000

/* What is to go to one node together. */
struct demand {
    const Placement *const *placements; /* Completed. None for a volume that nothing uses. */
    size_t count;
    const char *tenant;
    const struct node *only;      /* No other is considered, and a cordon does not bar this one. */
    const struct node *preferred; /* It has a cache of theirs. */
    /* Of a move: the ids of the workspaces and volumes, each with the node that it cannot stay on as its
     * value; and when its target must have been ready by, unless that is 0. */
    const struct map *moving;
    uint64_t ready_by_ms;
};

/* Of the nodes that may take it and have the room: those with the fewest of its spread; of these, the preferred one; or
 * else the one left with the largest share free of its scarcer resource, CPU or memory, where having the image already
 * counts for a quarter. */
struct node *place_demand(const struct state *state, const struct demand *demand, struct err *err);
/* Why it does not go to that node, in a few words; "" if it could. */
const char *place_explain(const struct state *state, const struct demand *demand, const struct node *node);
/* Whether that failure of place_demand is one that waiting may cure. */
static inline bool place_is_full(const struct err *err) {
    return err->reason == ERR_NO_CAPACITY && err->retry_after_ms == ROOM_RETRY_MS;
}
/* A node that would have the room if its sandboxes ended, or NULL. */
const struct node *place_find_reservable(const struct state *state, const struct demand *demand);

/* For a new one. Sets the completed draft's node, generation and, unless it has one, image digest, which borrow from
 * the state. */
struct node *place(const struct state *state, Placement *draft, const struct node *only, const struct node *preferred,
                   struct err *err);
/* For so many forks, which share their origin's node and image digest. Sets the draft's generation. */
int place_forks(const struct state *state, Placement *draft, const struct node *node, uint32_t count, struct err *err);

/* Whether the workspace's node has room for it with these limits instead of its own. */
int place_check_resize(const struct state *state, const struct workspace *workspace, Bothy__V1__Resources *resources,
                       struct err *err);

void place_hold_sandbox(struct state *state, struct node *node, const Placement *placement, uint64_t expiry_ms);
/* Counts it against its tenant and among its volumes' users (sign +1), or stops (-1). Not once it has finished. */
void place_count_sandbox(const struct sandbox *sandbox, int sign);
/* It has ended for its tenant, though its node may still be clearing it away. */
void place_finish_sandbox(struct node *node, const char *id);
void place_release_sandbox(struct node *node, const char *id); /* An unknown id is ignored. */
void place_expire_grants(struct state *state, uint64_t now_ms);

bool place_has_digest(const Bothy__Internal__V1__NodeInfo *info, const char *digest);

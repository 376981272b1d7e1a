/* Where a new workspace or sandbox goes. */
#pragma once

#include "scheduler/state/state.h"

/* How long a grant holds its room before its node has reported the sandbox. */
#define GRANT_LIFETIME_MS 10000

/* The Retry-After of a refusal for want of room, which comes when something else ends. */
#define ROOM_RETRY_MS 5000

/* Of the ready nodes that have the image and the room, picks the one left with the largest share free of its scarcer
 * resource, CPU or memory; and sets the completed draft's node, image digest and generation, which borrow from the
 * state. If `only` is not NULL, no other node is considered. */
struct node *place(const struct state *state, Placement *draft, const struct node *only, struct err *err);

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

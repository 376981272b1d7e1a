/* A new workspace or sandbox, from its request to its place on a node. */
#pragma once

#include "proto/call.h"
#include "scheduler/scheduler.h"
#include "scheduler/state/egress.h"
#include "scheduler/state/mounting.h"
#include "scheduler/state/policy.h"

/* A placement, and the parts of it that are not borrowed from a request or from the state. */
struct draft {
    Placement placement;
    char id[ID_CHARS + 1];
    Bothy__V1__Resources resources;
    struct policies policies;
    struct mounting mounting;
    Scheduling scheduling;
    uint64_t patience_ms;    /* How long it may wait in the queue. */
    bool awaits_room;        /* That is all that draft_admit refused it for, */
    const struct node *only; /* on this node, or on any. */
};

/* With a new id, who asks, and when. It borrows from the state and the call's header, and is for free(). */
struct draft *draft_new(const struct state *state, const struct call *call);
/* Checks the policy, which may be NULL, and gives it a copy. That is left in *ret_copy, for message_free. */
int draft_set_egress(struct draft *draft, const EgressPolicy *given, EgressPolicy **ret_copy, struct err *err);
int draft_add_mount(struct draft *draft, const struct state *state, const Mount *mount, struct err *err);
/* Completes it, gives it those mounts, places it, and counts it against its tenant's quota; or changes no state.
 * See spec_complete and place. */
struct node *draft_admit(struct draft *draft, struct state *state, Mount *const *mounts, size_t mount_count,
                         const struct node *only, struct err *err);

/* These are in queue.c. */
int draft_set_scheduling(struct draft *draft, const struct call *call, const void *request, struct err *err);
/* After draft_admit has failed: closes the call, or puts it into the queue. */
void draft_refuse(struct draft *draft, struct scheduler *scheduler, struct call *call, const void *request,
                  const struct err *why);

/* Reconciles what should exist with what nodes report. A workspace that a node does not mention is never deleted or
 * made afresh for that reason, and one that only the node knows is taken back in. */
#pragma once

#include "scheduler/state/state.h"

typedef Bothy__Internal__V1__PlacementStatus PlacementStatus;

void lifecycle_attach(struct node *node, const Bothy__Internal__V1__NodeInfo *info);   /* Its opening list follows. */
void lifecycle_describe(struct node *node, const Bothy__Internal__V1__NodeInfo *info); /* Anew. */
void lifecycle_listed(struct node *node);                                              /* That list is complete. */
void lifecycle_detach(struct node *node);
/* Fails, changing nothing, if the node speaks of what is not its own. */
int lifecycle_report(struct state *state, struct node *node, const PlacementStatus *status, struct err *err);

void lifecycle_create(struct state *state, Placement *placement);
void lifecycle_set_leaving(struct state *state, struct workspace *workspace, bool leaving);
bool lifecycle_waits_for_node(const Placement *placement);
/* Takes a copy of its placement with other limits, policies or attachments. Its node may refuse them. */
void lifecycle_revise(struct state *state, struct workspace *workspace, Placement revised);
/* The same for a change that its node cannot refuse, and need not have heard of. */
void lifecycle_amend(struct state *state, struct workspace *workspace, Placement amended);
/* Has it run, stop or go, as its tenant is active, suspended or deleted. */
void lifecycle_follow_tenant(struct state *state, struct workspace *workspace);
void lifecycle_delete(struct state *state, struct workspace *workspace);
/* Whether its node has dealt with all that is wanted of it. */
bool lifecycle_is_settled(const struct workspace *workspace);

Event lifecycle_event(const Placement *placement, const char *type); /* Borrows both. */
/* Emits an event if its state is not the one last told. */
void lifecycle_announce(struct state *state, struct workspace *workspace);

enum order { ORDER_NONE, ORDER_RUN, ORDER_DELETE };
/* The order that the workspace's node must now be sent; each is given once for each attachment. A wish becomes an
 * order only once it is durable, so that a node never holds the effect of something that Redis could forget. */
enum order lifecycle_take_order(const struct state *state, struct workspace *workspace);

/* A workspace's state as users see it. The strings borrow from the workspace. */
struct standing {
    Bothy__V1__WorkspaceState state;
    const char *reason, *message;
};
struct standing lifecycle_standing(const struct workspace *workspace);

/* Each node's stream of reports and orders: PlacementService/Attach. */
#pragma once

#include "scheduler/scheduler.h"
#include "scheduler/state/errand.h"

void attachment_accept(struct scheduler *scheduler, struct call *call, struct bus_peer peer);
/* After a change to the nodes' records: lets in those keys, and no others. */
void attachments_follow_members(struct scheduler *scheduler);
void attachments_renew(struct scheduler *scheduler); /* Has every node list all that it holds again. */
void attachment_send_order(struct scheduler *scheduler, struct workspace *workspace); /* If one is due. */
void attachments_free(struct scheduler *scheduler);
void attachment_send_errands(struct scheduler *scheduler); /* All that are due, to every node. */
void attachment_send_image_errands(struct scheduler *scheduler);

/* Asks the workspace's node, which must be ready, how it stands. Returns the number that its answer will bear. */
uint64_t attachment_enquire(struct scheduler *scheduler, const struct workspace *workspace);

void attachment_send(struct scheduler *scheduler, const char *node_name, const Order *order); /* It is attached. */
